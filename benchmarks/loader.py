"""How fast the loader gives batches and seeks, with and without filters, on a prepared folder.

python benchmarks/loader.py DIR [DIR ...]
"""

import argparse
import resource
import time
from itertools import islice
from pathlib import Path

import numpy as np

from chessexp.datamodules.loading.batch_fields import NO_COLUMNS, BatchColumns
from chessexp.datamodules.loading.filters import Filter
from chessexp.datamodules.loading.loader import ShuffledBatches
from chessexp.datamodules.loading.row_groups import list_row_groups
from chessexp.datamodules.loading.selection import Selection, select
from chessexp.datamodules.manifest import read_manifest

WINDOW = 1 << 20
FILTERS = {
    "none": Filter(),
    "winner_only": Filter(winner_only=True),
    "not_lost": Filter(min_material=-2),
    "random_control": Filter(same_size_as="winner_only"),
    "endgame_only": Filter.of({"where": {"phase": ["endgame"]}}),
    "deduplicated": Filter(max_duplicates=1),
}
DERIVED = BatchColumns(inputs=("phase", "material"), targets=("think_time",))


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def positions_per_second(
    selection: Selection, batch_size: int, columns: BatchColumns = NO_COLUMNS
) -> float:
    """Time one epoch from a cold start, in CPU seconds of both threads together."""
    batches = ShuffledBatches(
        selection, batch_size=batch_size, window=WINDOW, seed=0, columns=columns
    )
    start = time.process_time()
    positions = sum(len(b.targets.move) for b in islice(batches.stream(), batches.steps_per_epoch))
    return positions / (time.process_time() - start)


def seek_and_waits(selection: Selection, batch_size: int, pace: float) -> tuple[float, np.ndarray]:
    """Seek far ahead, then cross windows and an epoch's end as a device at `pace` would."""
    batches = ShuffledBatches(selection, batch_size=batch_size, window=WINDOW, seed=0)
    steps = 4 * WINDOW // batch_size
    stream = batches.stream(1000 * batches.steps_per_epoch - steps // 2)
    waits = []
    for _ in range(steps):
        start = time.perf_counter()
        next(stream)
        waits.append(time.perf_counter() - start)
        time.sleep(batch_size / pace)
    # A seek may land near a window's end and wait for the next one too, so it is charged both.
    settled = WINDOW // batch_size
    return sum(sorted(waits[:settled])[-2:]), np.array(waits[settled:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--pace", type=float, default=500_000, help="the device's positions/s")
    options = parser.parse_args()
    groups = list_row_groups([read_manifest(folder) for folder in options.folders], "train")
    everything, imported = Selection(groups), peak_megabytes()

    print(f"batch 256: {positions_per_second(everything, 256) / 1e6:.1f}M positions/s")
    for size in (256, 2048):
        speed = positions_per_second(everything, size, DERIVED) / 1e6
        print(f"batch {size} with three derived columns: {speed:.1f}M positions/s")
    seek, waits = seek_and_waits(everything, 2048, options.pace)
    print(f"waiting caused by a seek: {seek:.2f} s")
    print(
        f"wait for a batch of 2048, paced at {options.pace:,.0f} positions/s: "
        f"mean {waits.mean() * 1e3:.2f} ms, longest {waits.max() * 1e3:.1f} ms"
    )
    print(f"peak memory above the imports: {peak_megabytes() - imported:.0f} MB")
    print("\n| filter | positions kept | positions/s, batch 2048 |")
    print("|---|---:|---:|")
    for name, row_filter in FILTERS.items():
        selection = select(groups, row_filter, seed=0)
        speed = positions_per_second(selection, 2048) / 1e6
        print(f"| {name} | {len(selection):,} | {speed:.1f}M |", flush=True)
    print(
        f"\npeak memory above the imports, filters included: {peak_megabytes() - imported:.0f} MB"
    )


if __name__ == "__main__":
    main()
