"""Writing rows to Parquet shards, in row groups of whole games."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from chessexp.datamodules.manifest import Shard
from chessexp.datamodules.schema import SCHEMA, SPLITS
from chessexp.files import atomic_path

ROW_GROUP_POSITIONS = 16_384  # the unit of shuffling: a group ends with the game that fills it
SHARD_NAME = re.compile(rf"({'|'.join(SPLITS)})-\d{{5,}}\.parquet")

_PARQUET_OPTIONS = {
    "compression": "zstd",
    "compression_level": 1,  # level 3 is no smaller here; 5 saves 14% and takes three times as long
    "use_dictionary": ["player"],
    "write_statistics": False,
    "write_page_checksum": True,
    "data_page_size": 1 << 22,  # one page a group: the next position is the best match
    "write_batch_size": 1 << 15,
}


class ShardWriter:
    """One shard, which appears under its name only when `finish` has succeeded."""

    def __init__(self, folder: Path, split: str, number: int) -> None:
        self._path, self._split = folder / f"{split}-{number:05d}.parquet", split
        self._waiting: list[pa.Table] = []
        self._games = self._positions = 0
        self._digest = xxhash.xxh3_64()
        with ExitStack() as stack:
            partial = stack.enter_context(atomic_path(self._path))
            file = stack.enter_context(partial.open("wb"))
            self._writer = stack.enter_context(pq.ParquetWriter(file, SCHEMA, **_PARQUET_OPTIONS))
            self._open_files = stack.pop_all()

    def add(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) < ROW_GROUP_POSITIONS:
            return
        rows = pa.concat_tables(self._waiting)
        game_ends = np.append(np.flatnonzero(rows["ply"].to_numpy() == 0), len(rows))
        start = 0
        while len(rows) - start >= ROW_GROUP_POSITIONS:
            end = int(game_ends[np.searchsorted(game_ends, start + ROW_GROUP_POSITIONS)])
            self._write_group(rows.slice(start, end - start))
            start = end
        self._waiting = [rows.slice(start)]

    def finish(self) -> Shard:
        if sum(map(len, self._waiting)):
            self._write_group(pa.concat_tables(self._waiting))
        self._open_files.close()
        size, digest = self._path.stat().st_size, self._digest.hexdigest()
        return Shard(self._path.name, self._split, self._games, self._positions, size, digest)

    def discard(self, error: BaseException) -> None:
        """Remove the unfinished file. Closing it may fail again, as on a full disk."""
        with suppress(OSError):
            self._open_files.__exit__(type(error), error, error.__traceback__)

    def _write_group(self, rows: pa.Table) -> None:
        self._writer.write_table(rows, row_group_size=len(rows))
        firsts = np.flatnonzero(rows["ply"].to_numpy() == 0)
        self._games += len(firsts)
        self._positions += len(rows)
        # `game_id` stands for the tokens and moves, and a game's first two rows hold its tags.
        tagged = np.minimum(np.concatenate([firsts, firsts + 1]), len(rows) - 1)
        tags = rows.drop_columns(["tokens", "move", "clock", "legal_moves"]).take(tagged)
        self._digest.update(repr(tags.to_pydict()).encode())
        self._digest.update(rows["clock"].fill_null(-1).to_numpy().astype("<f4"))
