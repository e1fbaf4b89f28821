"""Reading Lichess's puzzle CSV, as downloaded or as a spreadsheet saved it, and EPD suites."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import chess

from chessexp.errors import ChessexpError
from chessexp.evaluation.epd import PLACEMENT, is_epd, read_epd
from chessexp.evaluation.text_lines import MAX_LINE_LENGTH as MAX_LINE_LENGTH
from chessexp.evaluation.text_lines import read_lines
from chessexp.notation.parsing import parse_fen, play_moves
from chessexp.notation.ratings import MAX_RATING

OFFICIAL_COLUMNS = ("puzzleid", "fen", "moves", "rating")  # older dumps have no header
HEADER_LINES = 20
_DELIMITERS = ",;\t|"


class Puzzle(NamedTuple):
    """Either Lichess's kind, with `moves`, or an EPD's, with `answers` and no rating."""

    puzzle_id: str
    start: chess.Board
    moves: list[chess.Move]  # the opponent's first; the solver has the second, fourth, ...
    rating: int | None
    answers: tuple[chess.Move, ...] = ()  # the solver moves first, and any of these solves it


def read_puzzles(path: str | os.PathLike[str]) -> Iterator[Puzzle]:
    """Yield the puzzles of a CSV or EPD file, plain or compressed. A bad row is an error."""
    if not os.path.isfile(path := os.path.expanduser(path)):
        raise ChessexpError(f"{path} is not a file. Give Lichess's puzzle CSV or an EPD suite.")
    lines = read_lines(path)
    head = list(islice(lines, HEADER_LINES))
    if (layout := _layout(head, path)) is None:
        yield from read_epd(chain(head, lines), path, _test_position)
        return
    start, delimiter, columns = layout
    rows = csv.reader(chain(head[start:], lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            if any(cell.strip() for cell in row) and _names(row) != columns:
                yield _puzzle(dict(zip(columns, row, strict=False)))
    except (ChessexpError, csv.Error) as error:
        raise ChessexpError(f"{path}, line {start + rows.line_num}: {error}") from error


def _names(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(re.sub(r"[\W_]", "", cell).lower() for cell in cells)


def _layout(head: list[str], path: str) -> tuple[int, str, tuple[str, ...]] | None:
    """Return the index of the first row, the delimiter and the columns' names; None for EPD."""
    for index, line in enumerate(head):
        if is_epd([line]):
            return None
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if set(OFFICIAL_COLUMNS[1:]) <= set(names := _names(cells)):
                return index + 1, delimiter, names
            if "fen" in names and len(names) > 1:  # a header, so positions mean nothing
                missing = next(name for name in OFFICIAL_COLUMNS[1:] if name not in names)
                raise ChessexpError(f"{path} has no column named {missing.title()}. Add it.")
            if len(cells) >= len(OFFICIAL_COLUMNS) and PLACEMENT.match(cells[1]):
                return index, delimiter, OFFICIAL_COLUMNS
    if ".epd" in os.path.basename(path).lower():
        return None
    raise ChessexpError(
        f"{path} has no header with the columns FEN, Moves and Rating. "
        "Give Lichess's puzzle CSV or an EPD suite."
    )


def _test_position(board: chess.Board, operations: dict[str, str]) -> Puzzle:
    best, avoided = (_alternatives(board, operations.get(name, "")) for name in ("bm", "am"))
    if not (best or avoided):
        raise ChessexpError("The position has no move to find (bm) or avoid (am). Add one.")
    answers = tuple(move for move in best or board.legal_moves if move not in avoided)
    if not answers:
        raise ChessexpError("The moves to avoid (am) leave no answer. Correct them.")
    return Puzzle(operations.get("id", ""), board, [], None, answers)


def _alternatives(board: chess.Board, text: str) -> list[chess.Move]:
    words = text.replace(",", " ").split()
    return [move for word in words for move in play_moves(board.copy(), word).move_stack]


def _puzzle(row: dict[str, str]) -> Puzzle:
    if missing := [name for name in OFFICIAL_COLUMNS[1:] if not row.get(name, "").strip()]:
        raise ChessexpError(f"The row has no {missing[0]!r} value. Complete or remove it.")
    start = parse_fen(row["fen"])
    moves = play_moves(start.copy(), row["moves"]).move_stack
    if len(moves) < 2 or len(moves) % 2:
        raise ChessexpError(
            f"{row['moves']!r} is not whole pairs of moves. "
            "Start with the opponent's move and end with the solver's."
        )
    return Puzzle(row.get("puzzleid", "").strip(), start, moves, _rating(row["rating"]))


def _rating(cell: str) -> int:
    # A rating is whole and has four digits at most, so 1,500 and 1.500 can only mean 1500.
    found = re.fullmatch(r"(\d[\s,.'’]?\d{3}|\d{1,3})([.,]0{1,2})?", cell.strip())
    if not found or (rating := int(re.sub(r"\D", "", found[1]))) > MAX_RATING:
        raise ChessexpError(
            f"The rating {cell[:20]!r} is not a whole number up to {MAX_RATING}. Correct it."
        )
    return rating
