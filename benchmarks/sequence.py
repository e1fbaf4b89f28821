"""Time training steps of `sequence` and `squares` in turn, with the loader and the optimiser.

python benchmarks/sequence.py size=tiny data.dir=DIR --batch-sizes 256 1024
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from lightning.pytorch.utilities import move_data_to_device

from chessexp.config.compose import compose_config, resolve
from chessexp.config.training import OptimSettings, TrainerSettings
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.models.interface import (
    compile_network,
    input_columns,
    loss_parts,
    needs_history,
    target_columns,
)
from chessexp.models.optimizers import build_optimizer
from chessexp.models.registry import build_model
from chessexp.training.hardware import device_arguments, keep_freed_memory
from chessexp.training.processes import threads_for


def speedometer(overrides: list[str], clock: Callable[[], float]) -> Callable[[float], float]:
    """Return a function that trains for some seconds, and gives the positions a second."""
    config = resolve(compose_config(overrides))
    torch.set_num_threads(threads_for(TrainerSettings.of(config["trainer"])))
    hardware = device_arguments(TrainerSettings.of(config["trainer"]))
    device = torch.device(hardware["accelerator"])
    network = build_model(config["model"]).to(device)
    data = PositionsDataModule(
        ensure_prepared(config["data"]),
        config["data"],
        seed=1,
        input_columns=input_columns(network),
        target_columns=target_columns(network),
        history=needs_history(network),
    )
    optimizer = build_optimizer(network, OptimSettings.of(config["optim"]))
    batches = data.batches.stream()
    if config["trainer"]["compile"]:
        compile_network(network)

    def speed(seconds: float) -> float:
        steps, start = 0, clock()
        while not steps or clock() - start < seconds:
            with torch.autocast(device.type, torch.bfloat16, hardware["precision"] == "bf16-mixed"):
                loss = loss_parts(network, move_data_to_device(next(batches), device))["loss"]
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            steps += 1
        loss.item()  # waits for the device
        return steps * data.batch_size / (clock() - start)

    speed(0), speed(0)
    return speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="as for `chessexp train`")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[256, 1024])
    parser.add_argument("--seconds", type=float, default=2, help="of each of three turns")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    options = parser.parse_intermixed_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    keep_freed_memory()
    print("| `data.batch_size` | `squares`, positions/s | `sequence` | ratio |\n|--:|--:|--:|--:|")
    for size in options.batch_sizes:
        meters = [
            speedometer([*options.overrides, f"model={name}", f"data.batch_size={size}"], clock)
            for name in ("squares", "sequence")
        ]
        turns = [[meter(options.seconds) for meter in meters] for _ in range(3)]
        squares, sequence = map(statistics.median, zip(*turns, strict=True))
        print(f"| {size} | {squares:,.0f} | {sequence:,.0f} | {sequence / squares:.0f} |")


if __name__ == "__main__":
    main()
