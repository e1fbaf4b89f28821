"""CPU time and peak memory from opening a set to its first batch, for each filter.

    python benchmarks/start_up.py DIR --copies 1 10

A larger set is made of links to DIR's shards. Each start is a process of its own: the first with an
empty cache, the second with what the first left. Memory is counted above the imports. Linux only.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import yaml

from chessexp.config.data import shipped_presets
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.manifest import read_manifest
from chessexp.errors import ChessexpError

CASES: dict[str, dict[str, Any]] = {
    name: {
        "filter": {k: v for k, v in yaml.safe_load(file.read_bytes()).items() if k != "defaults"}
    }
    for name, file in sorted(shipped_presets().items())
} | {
    "subset_size=100000": {"filter": {"subset_size": 100_000}},
    "holdout.after": {"holdout": {"after": "2024-06-30"}},
    "holdout.players": {"holdout": {"players": 0.05}},
    "balance=elo": {"balance": "elo"},
}


def link_copies(source: Path, folder: Path, copies: int) -> int:
    """Make a set that holds each of the source's shards `copies` times. Return its positions."""
    original = read_manifest(source)
    linked = replace(original, folder=folder, shards=[], positions=original.positions * copies)
    folder.mkdir()
    for shard in original.shards * copies:
        name = f"{shard.split}-{len(linked.shards):05d}.parquet"
        (folder / name).symlink_to((source / shard.file).resolve())
        linked.shards.append(replace(shard, file=name))
    linked.finish()
    return linked.positions


def start(folder: Path, settings: dict[str, Any], scratch: str) -> tuple[float, float]:
    """Return the CPU seconds and the megabytes that it takes to get the first batch."""
    os.environ["XDG_CACHE_HOME"], tempfile.tempdir = f"{scratch}/cache", scratch
    imported = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    began = time.process_time()
    stream = iter(PositionsDataModule([folder], settings, seed=0).train_dataloader())
    next(stream)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - began, (peak - imported) / 1024


def measure(folder: Path, settings: dict[str, Any]) -> str:
    """Return the cells for a first and a second start, and the most disk that they used."""
    cells, most_bytes = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(2):
            with ProcessPoolExecutor(1, get_context("fork")) as process:
                running, is_done = process.submit(start, folder, settings, scratch), False
                while not is_done:
                    is_done = bool(wait([running], timeout=0.3).done)
                    with suppress(FileNotFoundError):
                        files = Path(scratch).rglob("*")
                        most_bytes = max(most_bytes, sum(file.stat().st_size for file in files))
            seconds, megabytes = running.result()
            cells.append(f"{seconds:.1f} s, {megabytes:.0f} MB")
    return " | ".join([*cells, f"{most_bytes / 1e6:.0f} MB"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as scratch:
            positions = link_copies(options.folder, folder := Path(scratch, "set"), copies)
            print(f"\n| {positions:,} positions | first start | later start | disk |")
            for name in options.only:
                try:
                    print(f"| {name} | {measure(folder, CASES[name])} |", flush=True)
                except ChessexpError as error:
                    print(f"| {name} | {error} |", flush=True)


if __name__ == "__main__":
    main()
