"""Checks that really train: a few steps compared with another run of the same, and the speed."""

import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from chessexp.config.compose import compose_config, load_config
from chessexp.config.data import DataSettings
from chessexp.config.ignored import ignored_settings
from chessexp.config.run_config import RunConfig
from chessexp.config.stored import read_versioned
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError
from chessexp.models.interface import loader_arguments, loss_parts
from chessexp.models.model_file import load_model
from chessexp.models.registry import build_model
from chessexp.notation.batches import Batch
from chessexp.training.doctor.checks import Finding
from chessexp.training.launch import train
from chessexp.training.lightning_module import data_dirs
from chessexp.training.processes import child_environment
from chessexp.training.run_folder import SUMMARY_FILE, read_metrics
from chessexp.training.starting_model import starting_model

GAMES, STEPS, CHECKPOINT_STEP = 600, 12, 6
# Rounding, and each device's own random numbers, stay well within these. A wrong kernel does not.
LEAST_COSINE, MOST_LOSS_GAP = 0.5, 0.1
ON_THE_CPU = ("trainer.accelerator=cpu", "trainer.precision=32-true")
_QUIET = ("logger=csv", "trainer.enable_progress_bar=false")
_BRIEF = (
    *("size.layers=1", "data.batch_size=32", "data.max_validation_positions=256"),
    *(f"trainer.max_steps={STEPS}", f"checkpoint.every_steps={CHECKPOINT_STEP}"),
    *("optim.warmup_steps=2", "trainer.threads=1"),
)

HOPPER_PEAK_TFLOPS = 989  # dense, in 16 bits: H100 SXM and H200
SECONDS_TO_TRAIN = 8
COUNTED_POSITIONS = 8
_TYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Kill(Callback):
    """Ends the process between two checkpoints, as a failing node would."""

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step > CHECKPOINT_STEP + 1:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


@dataclass(frozen=True)
class Trials:
    """The runs of one examination. Each has a folder in `scratch`, where later ones find it."""

    scratch: Path
    overrides: tuple[str, ...]  # the user's
    config_dir: Path | None
    accelerator: str = "cpu"
    precision: str = "32-true"
    gpus: int = 0

    def prepare(self) -> Finding:
        data = {"source": SAMPLE_PATH, "dir": self.scratch / "data"}
        manifest = read_manifest(*ensure_prepared(data | {"max_games": GAMES}))
        return Finding(f"{manifest.games_kept} games gave {manifest.positions:,} positions")

    def train_eagerly(self, model: str) -> Finding:
        summary = self.train(f"{model}-eager", *self._brief(model))
        done = f"{STEPS} steps on {summary['accelerator']} in {summary['precision']}"
        if (self.accelerator, self.precision) == ("cpu", "32-true"):
            return Finding(f"{done}, to a loss of {summary['metrics']['val/loss']:.3f}")
        self.train(f"{model}-cpu", *self._brief(model), *ON_THE_CPU)
        remedy = "Try trainer.precision=32-true, and then another build of torch."
        return self._compare(model, "eager", "cpu", f"{done}, against the CPU in fp32", remedy)

    def train_compiled(self, model: str) -> Finding:
        if torch._dynamo.config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
            return Finding("A TORCH variable turns compiling off. Unset it to try.", "skipped")
        self.train(f"{model}-compiled", *self._brief(model), "trainer.compile=true")
        remedy = "Leave trainer.compile=false."
        return self._compare(model, "compiled", "eager", "compiled, against eager", remedy)

    def resume(self, model: str) -> Finding:
        name, brief = f"{model}-resumed", self._brief(model)
        kill = f"+callbacks.kill={{_target_:{__name__}.{Kill.__name__},watches_only:true}}"
        ended = self._command(name, *brief, kill)
        if not any((self.scratch / name).glob("checkpoints/*.ckpt")):
            raise RuntimeError(f"the run left no checkpoint: {_last_line(ended)}")
        step = self.train(name, *brief)["resumed_from_step"]
        if step != CHECKPOINT_STEP:
            raise RuntimeError(f"the run resumed from step {step}, and not {CHECKPOINT_STEP}")
        what = f"killed, and resumed from step {step}, against an uninterrupted run"
        remedy = "Check the disk that holds the runs."
        is_exact = self.accelerator == "cpu"  # a GPU sums in no fixed order
        return self._compare(model, "resumed", "eager", what, remedy, is_exact)

    def two_ranks(self, model: str) -> Finding:
        place = () if self.gpus > 1 or self.accelerator == "cpu" else ON_THE_CPU
        ended = self._command(f"{model}-ranks", *self._brief(model), *place, "trainer.devices=2")
        if ended.returncode:
            raise RuntimeError(_last_line(ended))
        what = f"{'two GPUs' if self.gpus > 1 else 'two CPU processes'}, against one device"
        return self._compare(model, "ranks", "eager", what, "Leave trainer.devices=1.")

    def train(self, name: str, *overrides: str) -> dict[str, Any]:
        return train(compose_config(self.lines(name, *overrides), config_dir=self.config_dir))

    def lines(self, name: str, *overrides: str) -> list[str]:
        """Return a run's overrides. Of two for one key, the later holds."""
        place = f"trainer.accelerator={self.accelerator}", f"trainer.precision={self.precision}"
        data = f"data.dir={self.scratch / 'data'}", "data.source=null"
        lines = [*_QUIET, *self.overrides, "trainer.devices=1", *place, *overrides, *data]
        lines.append(f"hydra.run.dir={self.scratch / name}")
        by_key = {line.partition("=")[0]: line for line in lines}
        # One set of overrides serves every architecture, and not all have a size.
        ignored = ignored_settings(load_config(list(by_key.values()), config_dir=self.config_dir))
        return [line for key, line in by_key.items() if key not in ignored]

    def choice_of(self, model: str) -> str:
        """Unless the user chose a model, `squares` is tried as `train` runs it by default."""
        is_default = model == "squares" and "model=squares" not in self.overrides
        return "model=squares_lookahead" if is_default else f"model={model}"

    def _brief(self, model: str) -> tuple[str, ...]:
        return self.choice_of(model), *_BRIEF, "trainer.compile=false"

    def _command(self, name: str, *overrides: str) -> "subprocess.CompletedProcess[str]":
        own = ["--config-dir", str(self.config_dir)] if self.config_dir else []
        command = [sys.executable, "-P", "-m", "chessexp", "train", *own]
        command += self.lines(name, *overrides)
        variables = child_environment()
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    def _compare(
        self, model: str, run: str, other: str, what: str, remedy: str, is_exact: bool = False
    ) -> Finding:
        """Compare what two runs learnt: the direction in which the weights moved, and the loss."""
        config = load_config(self.lines(run, *self._brief(model)), config_dir=self.config_dir)
        start = _weights(starting_model(config).network)
        folders = [self.scratch / f"{model}-{name}" for name in (run, other)]
        first, second = (_weights(load_model(folder).network) - start for folder in folders)
        losses = [(read_versioned(x / SUMMARY_FILE) or {})["metrics"]["val/loss"] for x in folders]
        if first.any() and torch.equal(first, second):
            return Finding(f"{what}: the same weights")
        cosine = torch.cosine_similarity(first, second, dim=0).item()
        detail = (
            f"{what}: updates agree to {cosine:.3f}, losses {losses[0]:.3f} and {losses[1]:.3f}"
        )
        if is_exact or not (cosine >= LEAST_COSINE and abs(losses[0] - losses[1]) <= MOST_LOSS_GAP):
            raise ChessexpError(f"The runs differ ({detail}). {remedy}")
        return Finding(detail)


def _weights(network: torch.nn.Module) -> torch.Tensor:
    return torch.cat([weight.detach().double().flatten() for weight in network.parameters()])


def _last_line(ended: "subprocess.CompletedProcess[str]") -> str:
    """Return the last error that a command printed, from a rank if its parent only points there."""
    lines = ended.stderr.splitlines() or [f"status {ended.returncode}"]
    return next((line for line in reversed(lines) if "Error: " in line), lines[-1])


def examine_speed(trials: Trials, model: str) -> Finding:
    on_cpu = trials.accelerator == "cpu"
    size = ("size=tiny", "data.batch_size=128") if on_cpu else ("size=base", "data.batch_size=256")
    chosen = [line for line in trials.overrides if line.startswith(("size", "data.batch_size"))]
    overrides = (
        *(trials.choice_of(model), *size, *chosen),
        *("trainer.max_steps=100000", f"trainer.max_time={{seconds:{SECONDS_TO_TRAIN}}}"),
        *("trainer.log_every_n_steps=5", "trainer.limit_val_batches=0", "trainer.compile=false"),
    )
    summary = trials.train("speed", *overrides)
    memory = _peak_memory(trials.accelerator)
    column, rows = "train/positions_per_second", read_metrics(trials.scratch / "speed")
    speeds = [row[column] for row in rows if column in row] or [summary["positions_per_second"]]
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
    wanted = loader_arguments(network)
    module = PositionsDataModule(data_dirs(data), data.but(batch_size=size), seed=1, **wanted)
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
