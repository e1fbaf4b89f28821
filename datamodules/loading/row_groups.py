"""Reading prepared shards one row group at a time, as NumPy arrays."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from chessexp.caching import Arrays, cached_arrays, user_cache
from chessexp.datamodules.manifest import Manifest
from chessexp.datamodules.schema import ADDED_COLUMNS, SCHEMA
from chessexp.errors import ChessexpError, one_line
from chessexp.notation.columns import STORED, Rows, Values
from chessexp.notation.moves import HISTORY, NO_MOVE
from chessexp.notation.probing import columns_read
from chessexp.notation.tokens import MAX_TOKENS

Mask = NDArray[np.bool_]

CACHE_NAME = "selections"


class RowGroup(NamedTuple):
    """Whole games, in order, inside one shard."""

    path: Path
    number: int
    rows: int
    digest: str  # of its shard


def read_row_groups(groups: Iterable[RowGroup], columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yield each group's columns. Neighbours from one shard share the cost of opening it."""
    for path, neighbours in groupby(groups, lambda group: group.path):
        with _open_shard(path) as shard:
            for group in neighbours:
                # Arrow's pool of threads would compete with the training step for cores.
                table = shard.read_row_group(group.number, list(columns), use_threads=False)
                for name in ADDED_COLUMNS:
                    if name in columns and name not in table.column_names:  # an older shard
                        table = table.append_column(
                            name, pa.nulls(len(table), SCHEMA.field(name).type)
                        )
                yield table


def list_row_groups(manifests: Sequence[Manifest], split: str) -> list[RowGroup]:
    """Return a split's row groups in stored order."""
    return [group for manifest in manifests for group in _row_groups(manifest, split)]


def _row_groups(manifest: Manifest, split: str) -> Iterator[RowGroup]:
    """The sizes are in the shards' footers, which are read once and then cached."""
    if not (shards := [shard for shard in manifest.shards if shard.split == split]):
        return
    paths = manifest.shard_paths(split)
    digests = [f"{shard.digest} {shard.added_digest} {shard.bytes}" for shard in shards]

    def read_footers() -> Arrays:
        found = []
        for place, path in enumerate(paths):
            with _open_shard(path) as shard:
                footer = shard.metadata
            found += [
                (place, i, footer.row_group(i).num_rows) for i in range(footer.num_row_groups)
            ]
        return {"groups": np.array(found, np.int32)}

    footers = cached_arrays(user_cache(CACHE_NAME), ["row groups", digests], read_footers)
    for place, number, rows in footers["groups"].tolist():
        if rows:
            yield RowGroup(paths[place], number, rows, digests[place])


@contextmanager
def _open_shard(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as shard:
            yield shard
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ChessexpError(
            f"The shard {path} is damaged or missing ({one_line(error)}). "
            "Copy it again, or prepare the games into a new data.dir."
        ) from error


def group_rows(group: RowGroup, table: pa.Table) -> Rows:
    """Return a row group as columns. One that `table` lacks is read when it is asked for."""

    def read(name: str) -> Values:
        [source] = [table] if name in table.column_names else read_row_groups([group], [name])
        if name == "tokens":
            return tokens_of(source)
        column = source[name].fill_null("") if STORED[name] is np.object_ else source[name]
        return np.asarray(column.to_numpy(), STORED[name])  # a null number becomes NaN

    return Rows(group.rows, read)


def stored_sources(names: Iterable[str]) -> list[str]:
    """Return the stored columns to read along with a row group, for computing `names`."""
    names = list(names)
    return names if STORED.keys() >= set(names) else [*STORED.keys() & columns_read(names)]


def numbers(table: pa.Table, column: str, unknown: float = 0) -> NDArray[Any]:
    """Return a numeric column, with `unknown` for null."""
    values = table[column]
    return (values.fill_null(unknown) if values.null_count else values).to_numpy()


def tokens_of(table: pa.Table) -> NDArray[np.uint8]:
    """Return the tokens as (rows, 76), without a copy."""
    column = table["tokens"].combine_chunks()
    stored = np.frombuffer(
        column.buffers()[1], np.uint8, (column.offset + len(column)) * MAX_TOKENS
    )
    return stored.reshape(-1, MAX_TOKENS)[column.offset :]


def last_moves_of(table: pa.Table) -> NDArray[np.int16]:
    """Return the moves before each row, the latest first. The table must hold whole games."""
    moves, ply = numbers(table, "move"), numbers(table, "ply")
    before = np.full((len(moves), HISTORY), NO_MOVE, np.int16)
    for back in range(1, HISTORY + 1):
        before[back:, back - 1] = np.where(ply[back:] >= back, moves[:-back], NO_MOVE)
    return before


def legal_moves_of(table: pa.Table) -> NDArray[np.int16]:
    """Return the legal moves of held-out rows as (rows, most moves), padded with `NO_MOVE`."""
    lists = table["legal_moves"].combine_chunks()
    lengths = lists.value_lengths().to_numpy()
    padded = np.full((len(lists), lengths.max()), NO_MOVE, np.int16)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = lists.flatten().to_numpy()
    return padded
