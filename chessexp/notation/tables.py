"""Tables of positions: CSV with any usual delimiter, Parquet, EPD, or one FEN a line."""

import csv
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, repeat
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from chessexp.errors import ChessexpError, one_line
from chessexp.notation.text import decode_lines, line_chunks

HEAD_LINES = 100  # in which a header or a first position must come
CELL_LINES = 100  # the most that a quoted cell may span
MAX_LINE_BYTES = 100_000  # a longer line is cut short, and is then one more bad line
# Where a table of games has its moves, in order of preference. Lichess's on the Hub has the first.
MOVE_COLUMNS = ("movetext", "pgn", "an", "san", "movessan", "movelist", "notation", "moves")

_GAMES_NAME = re.compile(r"\.(pgn|zip)(\.(gz|bz2|zst|xz))?$", re.IGNORECASE)
_TABLE_NAME = re.compile(r"\.(csv|tsv|epd|fen)(\.(gz|bz2|zst))?$", re.IGNORECASE)
_DELIMITERS = ",;\t|"
_COMMENT = ("#", "%", "//", ";")
_PGN = re.compile(r'\[\w+\s+"|\b1\.\s*(N[acfh]3|[a-h][34])')
# Bounded, so that searching a long line takes linear time.
_PLACEMENT = re.compile(r"\w{0,9}/(\w{1,9}/){6}")
_FEN_FIELDS = re.compile(r"(\S+\s+){3}\S+(\s+[^A-Za-z\s]\S*)*")  # a word opens an EPD operation
_OPERATION = re.compile(r'([A-Za-z]\w*)((?:"[^"]*"|[^;])*)')

Numbered = Iterator[tuple[int, str]]


class Row(NamedTuple):
    number: int  # of its line in a text file or its row in Parquet, from 1
    cells: dict[str, str]  # by column or EPD operation; "fen" is always there, and not yet checked


class Table(NamedTuple):
    path: str
    unit: str  # what the rows' numbers count: "line" or "row"
    rows: Iterator[Row]
    header: Sequence[str] = ()  # in lower case, without spaces or punctuation
    total: int | None = None  # rows, where that is known beforehand

    def describe(self, row: Row, error: Exception) -> str:
        """Return what is wrong with a row, after its place."""
        return f"{self.path}, {self.unit} {row.number}: {one_line(error)}"


def read_table(path: str | os.PathLike[str], columns: Sequence[str] = ("fen",)) -> Table | None:
    """Open a table, plain or compressed. Return None for anything else, which may be games.

    `columns` are those that the caller reads, in the order that they have without a header.
    """
    if not os.path.isfile(path := os.path.expanduser(path)) or _GAMES_NAME.search(path):
        return None
    with open(path, "rb") as file:
        if file.read(4) == b"PAR1":
            return _read_parquet(path, columns)
    lines = _read_lines(path)
    head = list(islice(lines, HEAD_LINES))
    numbered = enumerate(chain(head, lines), 1)
    for number, line in enumerate(map(str.strip, head), 1):
        if _PGN.match(line):
            return None
        if _PLACEMENT.search(line) and not line.startswith(_COMMENT):
            return Table(path, "line", _rows_without_header(numbered, columns))
        for delimiter in _DELIMITERS:
            names = _names(_cells(head[number - 1], delimiter))
            if len(names) > 1 and _holds_games(names):
                return None
            if "fen" in names and len(names) > 1:
                records = _records(islice(numbered, number, None), delimiter)
                return Table(path, "line", _rows(records, names), _checked(names, path))
    if _TABLE_NAME.search(path) and not any(map(_PGN.search, head)):
        raise ChessexpError(
            f"{path} has no position, and no header with a column named fen, in its first "
            f"{HEAD_LINES} lines. Give one FEN a line, or name the column that holds them."
        )
    return None


def column_key(name: str) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def _names(cells: Iterable[str]) -> list[str]:
    return [column_key(cell) for cell in cells]


def _holds_games(header: Sequence[str]) -> bool:
    """Beside a FEN, moves are a puzzle's solution, except in Lichess's and chess.com's games."""
    if "fen" in header:
        return "movetext" in header or {"pgn", "whiterating"} <= set(header)
    return not set(header).isdisjoint(MOVE_COLUMNS)


def _checked(header: list[str], path: str) -> list[str]:
    if (count := header.count("fen")) > 1:
        raise ChessexpError(f"{path} has {count} columns named fen. Rename all but one.")
    if not count:
        raise ChessexpError(f"{path} has no column named fen, only {header}. Rename the FENs' one.")
    return header


def _read_parquet(path: str, columns: Sequence[str]) -> Table | None:
    with _reading(path):
        file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    header = _names(stored := file.schema_arrow.names)
    if _holds_games(header):
        return None
    wanted = {name: own for name, own in zip(header, stored, strict=True) if name in columns}

    def cells() -> Iterator[dict[str, str]]:
        with _reading(path):
            for batch in file.iter_batches(4096, columns=[*wanted.values()], use_threads=False):
                texts = [batch[own].cast(pa.string()).fill_null("") for own in wanted.values()]
                yield from pa.table(texts, names=list(wanted)).to_pylist()

    rows = (Row(*each) for each in enumerate(cells(), 1))
    return Table(path, "row", rows, _checked(header, path), file.metadata.num_rows)


def _read_lines(path: str) -> Iterator[str]:
    with _reading(path), pa.input_stream(path) as stream:
        rest = b""
        for chunk in line_chunks(iter(partial(stream.read, 1 << 16), b"")):
            *lines, rest = (rest[:MAX_LINE_BYTES] + chunk).split(b"\n")
            yield from (decode_lines(line[:MAX_LINE_BYTES] + b"\n") for line in lines)
        yield decode_lines(rest[:MAX_LINE_BYTES])


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ChessexpError(
            f"{path} is damaged or cut off ({one_line(error)[:200]}). Copy it again."
        ) from error


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _records(lines: Numbered, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield a table's rows. A quote that is never closed costs one line, not those after it."""
    ahead = deque(islice(lines, CELL_LINES))
    while ahead:
        texts = (text for _, text in ahead)
        reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = _cells(ahead[0][1], delimiter), 1
        yield ahead[0][0], cells
        for _ in range(used):
            ahead.popleft()
        ahead.extend(islice(lines, used))


def _rows(records: Iterable[tuple[int, list[str]]], header: Sequence[str]) -> Iterator[Row]:
    """Pass over empty rows, comments and repeated headers."""
    for number, cells in records:
        named = _named(header, cells)
        is_comment = cells and cells[0].startswith("#") and not any(map(_PLACEMENT.search, cells))
        if "".join(cells).strip() and named["fen"].lower() != "fen" and not is_comment:
            yield Row(number, named)


def _named(names: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    return dict(zip(names, chain(map(str.strip, cells), repeat("")), strict=False))


def _rows_without_header(lines: Numbered, columns: Sequence[str]) -> Iterator[Row]:
    for number, line in lines:
        text = line.strip()
        is_blank_or_header = text.strip(_DELIMITERS + ' "').lower() in ("", "fen")
        if not (is_blank_or_header or text.startswith(_COMMENT)):
            yield Row(number, _read_line(text, columns))


def _read_line(text: str, columns: Sequence[str]) -> dict[str, str]:
    """A line's FEN is its first cell that opens like one. If that comes first, it may be EPD.

    >>> _read_line('4k3/8/8/8/8/8/8/4K2R w K - bm O-O Rh8+; id "a; b";', ["fen"])
    {'bm': 'O-O Rh8+', 'id': 'a; b', 'fen': '4k3/8/8/8/8/8/8/4K2R w K -'}
    """
    if not (placement := _PLACEMENT.search(text)):
        return {"fen": text}
    start = placement.start()
    delimiter = text[:start].rstrip(' "')[-1:]
    if not delimiter or delimiter not in _DELIMITERS:
        start, delimiter = 0, ""
    cell = re.split("[,;|]", text[start:])[0]
    # A tab parts a table's cells, unless it parts the fields of the FEN itself.
    if len((before_tab := cell.partition("\t")[0]).split()) > 3:
        cell = before_tab
    fen = fields[0] if (fields := _FEN_FIELDS.match(cell)) else cell
    if delimiter:
        others = _named(columns, _cells(text, delimiter))
        others = others if _PLACEMENT.search(others["fen"]) else {}
    else:
        operations = _OPERATION.findall(text[len(fen) :])
        others = {name.lower(): value.strip().strip('"') for name, value in operations}
    return others | {"fen": fen.strip(' "')}
