"""Writing rows to Parquet or CSV in bounded memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from chessexp.errors import ChessexpError
from chessexp.files import atomic_path

GROUP_ROWS = 16_384
_WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise ChessexpError(f"Cannot tell the format of {path}. End its name in .parquet or .csv.")


@contextmanager
def table_writer(
    path: Path, schema: pa.Schema
) -> Iterator[Callable[[list[tuple[Any, ...]]], None]]:
    """Yield a function that adds rows. The file replaces `path` only if the block succeeds."""
    held: list[tuple[Any, ...]] = []

    def flush() -> None:
        if held:
            writer.write_table(pa.table([*zip(*held, strict=True)], schema=schema))
            held.clear()

    def add(rows: list[tuple[Any, ...]]) -> None:
        held.extend(rows)
        if len(held) >= GROUP_ROWS:
            flush()

    with (
        atomic_path(path) as partial,
        _WRITERS[path.suffix.lower()](str(partial), schema) as writer,
    ):
        yield add
        flush()
