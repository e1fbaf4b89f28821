"""Rows shaped like the Hub's Lichess/standard-chess-games, streamed by `datasets` as PGN."""

import glob
import os
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from chessexp.errors import ChessexpError, one_line

HUB_PREFIX = "hf://"

_ROWS_AT_ONCE = 512


def read_rows_as_pgn(location: str) -> Iterator[bytes]:
    """Yield PGN for a local Parquet file, or for hf://datasets/OWNER/NAME[/PATTERN]."""
    try:
        for rows in _open_stream(location).with_format("arrow").iter(_ROWS_AT_ONCE):
            if "movetext" not in rows.column_names:
                raise ChessexpError(
                    f"{location} has no movetext column, only {', '.join(rows.column_names)}. "
                    "Give one row a game; a prepared set belongs in data.dir."
                )
            yield _as_pgn(rows)
    except ChessexpError:
        raise
    except Exception as error:  # datasets, the Hub's client and Arrow share no base class
        raise ChessexpError(
            f"Could not read {location} ({one_line(error)}). "
            "Check the name, the file and the network, then repeat the command to continue."
        ) from None


def _open_stream(location: str) -> Any:
    datasets = _import_datasets()
    if not location.startswith(HUB_PREFIX):
        files = glob.escape(location)
    elif location.endswith(".parquet"):
        files = location
    else:
        files = f"{location.rstrip('/')}/**/*.parquet"
    return datasets.load_dataset("parquet", data_files=files, split="train", streaming=True)


def _import_datasets() -> Any:
    """Import `datasets` without torch, which it would load merely because it is installed."""
    hide_torch = "torch" not in sys.modules and "USE_TORCH" not in os.environ
    if hide_torch:
        os.environ["USE_TORCH"] = "0"
    try:
        import datasets
    finally:
        if hide_torch:
            del os.environ["USE_TORCH"]
    return datasets


def _as_pgn(rows: pa.Table) -> bytes:
    """Write every column but the moves as a tag, so that rows take the same path as files."""
    lines = [pa.repeat('[Event "?"]\n', len(rows))] if "Event" not in rows.column_names else []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if name != "movetext" and name.isidentifier() and not pa.types.is_nested(column.type):
            value = pc.replace_substring_regex(column.cast(pa.string()), r'["\\]', r"\\\0")
            value = pc.replace_substring_regex(value, r"[\r\n]", " ")
            tag = pc.binary_join_element_wise(f'[{name} "', value, '"]\n', "")
            lines.append(tag.fill_null('[Event "?"]\n' if name == "Event" else ""))
    moves = rows["movetext"].cast(pa.string()).fill_null("*")
    return "".join(
        pc.binary_join_element_wise(*lines, "\n", moves, "\n\n", "").to_pylist()
    ).encode()
