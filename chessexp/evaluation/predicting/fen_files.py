"""The FENs of a Parquet, CSV, EPD or text file, each with the number of its row or line."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from chessexp.errors import ChessexpError, one_line
from chessexp.evaluation.text_lines import MAX_LINE_LENGTH

HEAD_LINES = 100  # in which a header or a first position must come
CELL_LINES = 100  # the most that a quoted cell may span
_DELIMITERS = ",;\t|"
_COMMENT = ("#", "%", "//", ";")
_RANKS = re.compile(r"/(\w{1,9}/){6}")  # bounded, so that searching a long line takes linear time
_PGN = re.compile(r'\[\w+\s+"|1\.\s*[a-hN][a-h1-8]')


class Fens(NamedTuple):
    unit: str  # what the numbers count, from 1
    numbered: Iterator[tuple[int, str]]
    total: int | None = None


def open_fens(path: str) -> Fens | None:
    """Return a file's FENs as they are written, or None if it holds games."""
    with open(path, "rb") as file:
        if file.read(4) == b"PAR1":
            return _parquet_fens(path)
    lines = _lines(path)
    head = list(islice(lines, HEAD_LINES))
    if head and "\0" in head[0]:
        raise ChessexpError(f"{path} is not UTF-8 text. Save it as UTF-8, in CSV for a table.")
    numbered = enumerate(chain(head, lines), 1)
    for number, line in enumerate(head, 1):
        if _PGN.match(line.lstrip()):
            return None
        if _RANKS.search(line) and not line.lstrip().startswith(_COMMENT):
            break
        for delimiter in _DELIMITERS:
            names = [name.strip("# ") for name in _cells([line], delimiter)]
            if (column := _fen_column(names, path)) is not None:
                if len(names) == 1:  # no delimiter to go by yet
                    continue
                rows = _records(islice(numbered, number, None), delimiter)
                return Fens("line", _column(rows, column))
    return Fens("line", _loose_fens(numbered))


def _fen_column(names: list[str], path: str) -> int | None:
    found = [index for index, name in enumerate(names) if name.strip().lower() == "fen"]
    if len(found) > 1:
        raise ChessexpError(f"{path} has {len(found)} columns named fen. Rename all but one.")
    return found[0] if found else None


def _parquet_fens(path: str) -> Fens | None:
    def values(name: str) -> Iterator[str]:
        try:
            for batch in table.iter_batches(4096, columns=[name], use_threads=False):
                yield from (fen or "" for fen in batch[0].cast(pa.string()).to_pylist())
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, error) from error

    try:
        table = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, error) from error
    names = table.schema_arrow.names
    if "movetext" in names:  # Lichess's games, as the Hub has them
        return None
    if (column := _fen_column(names, path)) is None:
        raise ChessexpError(f"{path} has no column named fen, only {names}. Rename the FENs' one.")
    return Fens("row", enumerate(values(names[column]), 1), table.metadata.num_rows)


def _lines(path: str) -> Iterator[str]:
    """Yield every line, cutting a very long one short, so that it is just one more bad line."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", errors="replace") as text:
        try:
            while line := text.readline(MAX_LINE_LENGTH):
                yield line.lstrip("\ufeff")
                while len(line) == MAX_LINE_LENGTH and not line.endswith("\n"):
                    line = text.readline(MAX_LINE_LENGTH)
        except OSError as error:
            raise _damaged(path, error) from error


def _cells(lines: Iterable[str], delimiter: str) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])


def _records(lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield a table's rows. A quote that is never closed costs one line, not those after it."""
    ahead = deque(islice(lines, CELL_LINES))
    while ahead:
        texts = (text for _, text in ahead)
        reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = _cells([ahead[0][1]], delimiter), 1
        yield ahead[0][0], cells
        for _ in range(used):
            ahead.popleft()
        ahead.extend(islice(lines, used))


def _column(rows: Iterable[tuple[int, list[str]]], column: int) -> Iterator[tuple[int, str]]:
    for number, cells in rows:
        fen = "".join(cells[column : column + 1]).strip()
        is_remark = cells and cells[0].startswith("#") and not any(map(_RANKS.search, cells))
        if "".join(cells).strip() and fen.lower() != "fen" and not is_remark:
            yield number, fen


def _loose_fens(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Without a header, a line's FEN is its first cell that opens like one."""
    for number, line in lines:
        text = line.strip()
        cells = [cell.strip().strip('"') for cell in re.split("[,;|]", text)]
        if text.startswith(_COMMENT) or "".join(cells).lower() in ("", "fen"):
            continue
        found = next((cell for cell in cells if _RANKS.search(cell)), text)
        yield number, _between_tabs(found)


def _between_tabs(text: str) -> str:
    """A tab parts a table's cells, unless it parts the fields of the FEN itself."""
    cells = (cell for cell in text.split("\t") if _RANKS.search(cell) and len(cell.split()) > 3)
    return next(cells, text)


def _damaged(path: str, error: Exception) -> ChessexpError:
    return ChessexpError(f"{path} is damaged or cut off ({one_line(error)[:200]}). Copy it again.")
