"""How fast a device trains, and what share that is of what it can compute."""

import csv
import re
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from chessexp.config.compose import load_config
from chessexp.config.data import DataSettings
from chessexp.config.run_config import RunConfig
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.models.network_columns import input_columns, target_columns
from chessexp.models.registry import build_model
from chessexp.notation.batches import Batch
from chessexp.training.batch_metrics import loss_parts
from chessexp.training.doctor.checks import Finding
from chessexp.training.doctor.trials import Trials
from chessexp.training.feeding import data_dirs

HOPPER_PEAK_TFLOPS = 989  # dense, in 16 bits: H100 SXM and H200
SECONDS_TO_TRAIN = 8
COUNTED_POSITIONS = 8
_TYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def examine_speed(trials: Trials, model: str) -> Finding:
    on_cpu = trials.accelerator == "cpu"
    size = ("size=tiny", "data.batch_size=128") if on_cpu else ("size=base", "data.batch_size=256")
    chosen = [line for line in trials.overrides if line.startswith(("size", "data.batch_size"))]
    overrides = (
        *(f"model={model}", *size, *chosen),
        *("trainer.max_steps=100000", f"trainer.max_time={{seconds:{SECONDS_TO_TRAIN}}}"),
        *("trainer.log_every_n_steps=5", "trainer.limit_val_batches=0", "trainer.compile=false"),
    )
    summary = trials.train("speed", *overrides)
    memory = _peak_memory(trials.accelerator)
    with (trials.scratch / "speed" / "metrics.csv").open() as lines:
        logged = [row["train/positions_per_second"] for row in csv.DictReader(lines)]
    speeds = [float(speed) for speed in logged if speed] or [summary["positions_per_second"]]
    speed = statistics.median(speeds[1:] or speeds)  # the first includes warming up

    config = load_config(trials.lines("speed", *overrides), config_dir=trials.config_dir)
    peak, source = peak_flops(torch.device(trials.accelerator), trials.precision, seconds=1)
    share = speed * flops_per_position(config) / peak
    return Finding(
        f"{model} ({summary['parameters']:,} parameters, batches of {config.data.batch_size}): "
        f"{speed:,.0f} positions/s, "
        + (f"{memory / 2**30:.2f} GiB at most, " if memory else "")
        + f"{share:.0%} of {source} ({peak / 1e12:.3g} TFLOP/s)",
        facts={"positions_per_second": speed, "peak_bytes": memory, "share_of_peak_flops": share},
    )


def flops_per_position(config: RunConfig) -> float:
    """Count the matrix products of a position's forward and backward pass, in a prepared set.

    A few rows on the CPU give the same count as a whole batch, in none of the device's memory.
    """
    network = build_model(config.model.to_dict())
    batch = first_batch(config.data, COUNTED_POSITIONS, network)
    # The counter does not know the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        loss_parts(network, batch)["loss"].backward()
    return counter.get_total_flops() / COUNTED_POSITIONS


def first_batch(data: DataSettings, size: int, network: torch.nn.Module) -> Batch:
    inputs, targets = input_columns(network), target_columns(network)
    module = PositionsDataModule(
        data_dirs(data), data.but(batch_size=size), 1, input_columns=inputs, target_columns=targets
    )
    return next(iter(module.train_dataloader()))


def peak_flops(device: torch.device, precision: str, seconds: float) -> tuple[float, str]:
    """Return what the device can compute in a second, and where that figure comes from."""
    if device.type == "cuda" and precision != "32-true":
        name = torch.cuda.get_device_name(device)
        if re.search(r"\bH[12]00", name) and not re.search("PCIe|NVL|MIG", name):
            return HOPPER_PEAK_TFLOPS * 1e12, f"the rated peak of {name}"
    side = 1024 if device.type == "cpu" else 4096
    matrix = torch.randn(side, side, device=device).to(_TYPES[precision])
    rate = calls_per_second(lambda: matrix @ matrix, device, seconds, warm_up=1)
    return 2 * side**3 * rate, "the FLOPs of one large product"


def calls_per_second(
    call: Callable[[], object], device: torch.device, seconds: float, warm_up: int
) -> float:
    def now() -> float:
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    for _ in range(warm_up):
        call()
    calls, start = 0, now()
    while not calls or time.perf_counter() - start < seconds:
        call()
        calls += 1
    return calls / (now() - start)


def _peak_memory(accelerator: str) -> int | None:
    """Return the bytes that this process has held of the GPU, or else of the machine."""
    if accelerator == "cuda":
        return torch.cuda.max_memory_reserved()
    if accelerator == "mps":
        return torch.mps.driver_allocated_memory()
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
