"""Time a textbook set-up, our bare step and `chessexp train`, at one size on one device.

python benchmarks/training.py size=base data.batch_size=2048 data.dir=DIR --seconds 15
"""

import argparse
import csv
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import torch
from lightning.pytorch.utilities import move_data_to_device
from textbook import Rows, TextbookEncoder
from torch import Tensor, nn
from torch.utils.data import DataLoader

from chessexp.config.compose import load_config
from chessexp.config.run_config import RunConfig
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.models.interface import compile_network, loss_parts
from chessexp.models.optimizers import build_optimizer
from chessexp.models.registry import build_model, count_parameters
from chessexp.training.doctor.trials import (
    calls_per_second,
    first_batch,
    flops_per_position,
    peak_flops,
)
from chessexp.training.hardware import device_arguments, keep_freed_memory, on_this_machine
from chessexp.training.lightning_module import data_dirs
from chessexp.training.processes import threads_for

OURS = ["trainer.compile=true", "logger.mode=offline"]


class Bench:
    def __init__(self, config: RunConfig, seconds: float) -> None:
        self.config, self.seconds = config, seconds
        self.batch_size, self.micro_batches = (
            config.data.batch_size,
            config.trainer.accumulate_grad_batches,
        )
        self.folders = data_dirs(config.data)
        hardware = device_arguments(config.trainer)
        self.device = torch.device(hardware["accelerator"])
        self.bf16 = hardware["precision"] == "bf16-mixed"

    def speed(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: Callable[[], Tensor],
        bf16: bool,
    ) -> float:
        """Return positions a second, where `loss` takes one micro-batch."""

        def step() -> None:
            optimizer.zero_grad()
            for _ in range(self.micro_batches):
                with torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
                    value = loss()
                value.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()

        # Emulated bf16 can take a minute a step, and has nothing to warm up.
        warm_up = 0 if bf16 and not self.bf16 else 3
        return self.batch_size * calls_per_second(step, self.device, self.seconds, warm_up)

    def textbook(self) -> tuple[int, float, float]:
        """Return parameters, and positions a second in fp32 and in bf16 on a resident batch."""
        size = self.config.size.to_dict()
        network = TextbookEncoder(size["width"], size["layers"], size["heads"]).to(self.device)
        rows = Rows(pq.read_table(read_manifest(self.folders[0]).shard_paths("train")[0]))
        loader = DataLoader(
            rows, self.batch_size // self.micro_batches, shuffle=True, drop_last=True
        )
        batches: Iterator[Any] = (
            move_data_to_device(batch, self.device) for _ in itertools.count() for batch in loader
        )
        resident = next(batches)
        optimizer = torch.optim.AdamW(network.parameters(), 3e-4)
        fp32 = self.speed(network, optimizer, lambda: network(*next(batches)), bf16=False)
        bf16 = self.speed(network, optimizer, lambda: network(*resident), bf16=True)
        return count_parameters(network), fp32, bf16

    def bare_step(self) -> tuple[int, float]:
        """Return parameters, and positions a second on a resident batch."""
        network = build_model(self.config.model.to_dict()).to(self.device)
        micro_batch = first_batch(self.config.data, self.batch_size // self.micro_batches, network)
        micro_batch = move_data_to_device(micro_batch, self.device)
        if self.config.trainer.compile:
            compile_network(network)
        optimizer = build_optimizer(network, self.config.optim)
        speed = self.speed(
            network, optimizer, lambda: loss_parts(network, micro_batch)["loss"], self.bf16
        )
        return count_parameters(network), speed

    def end_to_end(self, overrides: list[str], steps: int) -> tuple[float, float]:
        """Return positions a second after the first tenth, and the whole command's seconds."""
        with tempfile.TemporaryDirectory() as run:
            length = [f"trainer.max_steps={steps}", f"trainer.log_every_n_steps={steps // 10}"]
            command = [sys.executable, "-m", "chessexp", "train", *overrides, *length]
            start = time.perf_counter()
            subprocess.run([*command, f"hydra.run.dir={run}"], check=True, stdout=sys.stderr)
            seconds = time.perf_counter() - start
            with open(Path(run, "metrics.csv")) as file:
                rows = [row for row in csv.DictReader(file) if row["train/positions_per_second"]]
        seen = [int(row["positions_seen"]) for row in rows]
        speeds = [float(row["train/positions_per_second"]) for row in rows[1:]]
        spent = sum((b - a) / s for (a, b), s in zip(itertools.pairwise(seen), speeds, strict=True))
        return (seen[-1] - seen[0]) / spent, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="as for `chessexp train`")
    parser.add_argument("--seconds", type=float, default=10, help="of each timing")
    options = parser.parse_intermixed_args()
    overrides = [*OURS, *options.overrides]
    config = load_config(overrides)
    config = config.but(trainer=on_this_machine(config.trainer))
    config = config.with_data(ensure_prepared(config.data))
    torch.set_num_threads(threads_for(config.trainer))
    bench = Bench(config, options.seconds)

    textbook_parameters, textbook_fp32, baseline = bench.textbook()
    keep_freed_memory()  # part of our set-up, so not before the textbook's
    parameters, bare = bench.bare_step()
    steps = max(50, round(3 * options.seconds * bare / bench.batch_size))
    whole, seconds = bench.end_to_end(overrides, steps)
    results = {
        "textbook: fp32, per-row `Dataset`": (textbook_parameters, textbook_fp32),
        "textbook: bf16, resident batch": (textbook_parameters, baseline),
        "our bare step": (parameters, bare),
        "`chessexp train`": (parameters, whole),
    }

    print("| set-up | parameters | positions/s |\n|---|--:|--:|")
    for name, (count, speed) in results.items():
        print(f"| {name} | {count:,} | {speed:,.0f} |")
    flops, precision = flops_per_position(config), "bf16-mixed" if bench.bf16 else "32-true"
    peak, peak_source = peak_flops(bench.device, precision, options.seconds)
    overhead = seconds - steps * bench.batch_size / whole
    print(f"\nOurs ran in {'bf16' if bench.bf16 else 'fp32'} on {bench.device}.")
    print(
        f"End to end: {whole / bare:.0%} of the bare step, {whole / baseline:.1f}x textbook bf16."
    )
    print(f"FLOPs: {whole * flops / peak:.0%} of {peak_source} ({peak / 1e12:.3g} TFLOP/s).")
    print(f"Start-up (with a warm compile cache) and validation took {overhead:.0f} s more.")


if __name__ == "__main__":
    main()
