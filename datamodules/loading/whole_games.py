"""Rows that carry their game, for a network that `needs_history`.

A batch is still a fixed number of positions to learn from. They come game by game, and with them
the moves that lead to them, whether or not a filter kept those. A game that one batch, rank or
piece leaves unfinished goes on in the next, which reads its first moves again.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chessexp.datamodules.loading.row_groups import Mask, numbers, tokens_of
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS, START_TOKENS, pack_games

GAME, GAME_NUMBER, PLY = "game", "game_number", "ply"


def from_the_start(table: pa.Table) -> Mask:
    """Tell which rows' games begin at the start position."""
    first_rows = np.arange(len(table)) - numbers(table, "ply")
    at_start: Mask = (tokens_of(table) == np.frombuffer(START_TOKENS, np.uint8)).all(axis=1)
    return at_start[first_rows]


def game_fields(group: int, table: pa.Table) -> dict[str, NDArray[Any]]:
    """Return each row's ply, its game's moves, and a number that no other game has."""
    ply = numbers(table, "ply").astype(np.int64)
    games = np.split(numbers(table, "move"), np.flatnonzero(ply == 0)[1:])
    number = np.cumsum(ply == 0) - 1
    shared = np.fromiter(games, object, len(games))  # a game's rows point to one array
    return {GAME: shared[number], GAME_NUMBER: (group << 32) + number, PLY: ply}


def history_of(rows: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[np.int64]]:
    """Return the arrays of `chessexp.notation.histories`, for rows that are in their games' order."""
    number, ply = rows[GAME_NUMBER], rows[PLY]
    last_rows = np.flatnonzero(np.diff(number, append=-1))
    moves, starts = pack_games([rows[GAME][row][: ply[row]] for row in last_rows])
    return {GAME_MOVES: moves, GAME_SLOTS: starts.repeat(np.diff(last_rows, prepend=-1)) + ply}
