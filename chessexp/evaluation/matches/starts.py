"""The openings that a match starts from, taken from the embedded master games."""

import os
import random
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice

import chess

from chessexp.datamodules.preparing.games import read_game_texts
from chessexp.datamodules.preparing.sifting import skip_game
from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.openings.books import position_key
from chessexp.notation.parsing import Fault, parse_fen
from chessexp.notation.tables import Table, read_table

OPENING_PLIES = (6, 8, 10, 12, 14)  # longer ones only when the shorter ones are too few
POOL = 100  # a short match draws from this many of the most played

Opening = tuple[chess.Move, ...]


def choose_openings(count: int, seed: int) -> list[Opening]:
    """Return `count` openings that all end in different positions."""
    for plies in OPENING_PLIES:
        if len(openings := _distinct_openings(plies)) >= count:
            pool = openings[: max(count, POOL)]
            random.Random(seed).shuffle(pool)
            return pool[:count]
    raise ChessexpError(f"There are only {len(openings)} different openings. Play fewer games.")


@cache
def _distinct_openings(plies: int) -> list[Opening]:
    lines = Counter(line[:plies] for line in _sample_lines() if len(line) >= plies)
    by_position: dict[int, Opening] = {}
    for line, _ in lines.most_common():
        board = chess.Board()
        for move in line:
            board.push(move)
        by_position.setdefault(position_key(board), line)
    return list(by_position.values())


@cache
def _sample_lines() -> list[Opening]:
    start = chess.Board()
    games = (game for game in load_games(SAMPLE_PATH) if game.start == start)
    return [tuple(game.moves[: OPENING_PLIES[-1]]) for game in games]


def read_starts(
    path: str | os.PathLike[str], most: int | None = None, *, plies: int | None = None
) -> list[chess.Board]:
    """Return the first `most` openings, each with the moves that lead to it. A bad one is an error.

    Of a PGN game, the first `plies` count, or all.
    """
    if not os.path.isfile(path := os.path.expanduser(path)):
        raise ChessexpError(f"{path} is not a file. Give openings as EPD or PGN.")
    boards = _read_positions(table) if (table := read_table(path)) else _read_pgn(path, plies)
    if not (starts := list(islice(boards, most))):
        raise ChessexpError(f"{path} holds no opening. Give positions as EPD, or games as PGN.")
    return starts


def _read_positions(table: Table) -> Iterator[chess.Board]:
    for row in table.rows:
        try:
            yield _unfinished(parse_fen(row.cells["fen"]), "Remove it.")
        except ChessexpError as error:
            raise ChessexpError(table.describe(row, error)) from error


def _read_pgn(path: str, plies: int | None) -> Iterator[chess.Board]:
    for place, game in read_game_texts(path):
        try:
            board, moves, _ = game.read_main_line()  # an opening may be its FEN tag alone
        except Fault as fault:
            where, reason = skip_game(place, fault).describe(), fault.reason.replace("_", " ")
            raise ChessexpError(
                f"{where} is no opening ({reason}). Correct or remove it."
            ) from None
        for move in moves[:plies]:
            board.push(move)
        try:
            yield _unfinished(board, "Play from its first moves with --opening-plies.")
        except ChessexpError as error:
            raise ChessexpError(f"{path}, line {place.line}: {error}") from error


def _unfinished(board: chess.Board, remedy: str) -> chess.Board:
    if board.is_game_over():
        raise ChessexpError(f"The game is already over in {board.fen()}. {remedy}")
    return board
