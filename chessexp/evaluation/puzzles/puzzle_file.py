"""Reading Lichess's puzzle CSV, as downloaded or as a spreadsheet saved it, and EPD suites."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import parse_fen, parse_moves
from chessexp.notation.ratings import MAX_RATING
from chessexp.notation.tables import read_table

OFFICIAL_COLUMNS = ("puzzleid", "fen", "moves", "rating")  # older dumps have no header


class Puzzle(NamedTuple):
    """Either Lichess's kind, with `moves`, or an EPD's, with `answers` and no rating."""

    puzzle_id: str
    start: chess.Board
    moves: list[chess.Move]  # the opponent's first; the solver has the second, fourth, ...
    rating: int | None
    answers: tuple[chess.Move, ...] = ()  # the solver moves first, and any of these solves it


def read_puzzles(path: str | os.PathLike[str]) -> Iterator[Puzzle]:
    """Yield the puzzles of a CSV, Parquet or EPD file. A bad row is an error."""
    if (table := read_table(path, OFFICIAL_COLUMNS)) is None:
        fault = (
            "holds no positions" if os.path.isfile(os.path.expanduser(path)) else "is not a file"
        )
        raise ChessexpError(f"{path} {fault}. Give Lichess's puzzle CSV or an EPD suite.")
    for name in OFFICIAL_COLUMNS[1:]:
        if table.header and name not in table.header:
            raise ChessexpError(f"{path} has no column named {name.title()}. Add it.")
    for row in table.rows:
        try:
            yield _puzzle(row.cells) if "moves" in row.cells else _test_position(row.cells)
        except ChessexpError as error:
            raise ChessexpError(table.describe(row, error)) from error


def _test_position(operations: dict[str, str]) -> Puzzle:
    board = parse_fen(operations["fen"])
    best, avoided = (_alternatives(board, operations.get(name, "")) for name in ("bm", "am"))
    if not (best or avoided):
        raise ChessexpError("The position has no move to find (bm) or avoid (am). Add one.")
    answers = tuple(move for move in best or board.legal_moves if move not in avoided)
    if not answers:
        raise ChessexpError("The moves to avoid (am) leave no answer. Correct them.")
    return Puzzle(operations.get("id", ""), board, [], None, answers)


def _alternatives(board: chess.Board, text: str) -> list[chess.Move]:
    words = text.replace(",", " ").split()
    return [move for word in words for move in parse_moves(board, word)]


def _puzzle(row: dict[str, str]) -> Puzzle:
    if missing := [name for name in OFFICIAL_COLUMNS[1:] if not row.get(name, "").strip()]:
        raise ChessexpError(f"The row has no {missing[0]!r} value. Complete or remove it.")
    start = parse_fen(row["fen"])
    moves = parse_moves(start, row["moves"])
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
