"""Rows that carry their game, for a network that `needs_history`.

A batch is still a fixed number of positions to learn from. They come game by game, and with them
the moves that lead to them, whether or not a filter kept those. A game that one batch, rank or
piece leaves unfinished goes on in the next, which reads its first moves again.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chessexp.datamodules.loading.row_groups import numbers, tokens_of
from chessexp.datamodules.loading.selection import Selection
from chessexp.notation.batches import NOISE_COLUMNS
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS, START_TOKENS, pack_games

GAME, GAME_NUMBER, PLY = "game", "game_number", "ply"


def drop_games_without_history(selection: Selection) -> int:
    """Drop the games that begin at another position than the start. Return how many rows went."""
    before = len(selection)
    for index, table in selection.scan("tokens", "ply"):
        ply = numbers(table, "ply")
        is_usual = (tokens_of(table)[ply == 0] == np.frombuffer(START_TOKENS, np.uint8)).all(axis=1)
        selection.narrow(index, is_usual[np.cumsum(ply == 0) - 1])
    return before - len(selection)


def game_fields(group: int, table: pa.Table) -> dict[str, NDArray[Any]]:
    """Return each row's ply, its game's moves, and a number that no other game has."""
    ply = numbers(table, "ply").astype(np.int64)
    games = np.split(numbers(table, "move"), np.flatnonzero(ply == 0)[1:])
    number = np.cumsum(ply == 0) - 1
    shared = np.fromiter(games, object, len(games))  # a game's rows point to one array
    return {GAME: shared[number], GAME_NUMBER: (group << 32) + number, PLY: ply}


def shuffle_games(
    game_numbers: Sequence[NDArray[np.int64]], random: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return a new place for each row, and each place's noise, which is one for a whole game."""
    game = np.unique(np.concatenate(game_numbers), return_inverse=True)[1]
    games = int(game.max()) + 1
    turn = random.permutation(games)[game]
    order = np.argsort(turn, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places, random.random((games, NOISE_COLUMNS), np.float32)[turn[order]]


def history_of(rows: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[np.int64]]:
    """Return the arrays of `chessexp.notation.histories`, for rows that come game by game."""
    number, ply = rows[GAME_NUMBER], rows[PLY]
    last_rows = np.flatnonzero(np.diff(number, append=-1))
    moves, starts = pack_games([rows[GAME][row][: ply[row]] for row in last_rows])
    return {GAME_MOVES: moves, GAME_SLOTS: starts.repeat(np.diff(last_rows, prepend=-1)) + ply}
