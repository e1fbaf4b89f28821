"""Whole games as a model that `needs_history` reads them: two arrays among a batch's columns.

`game_moves` (R, T) holds games end to end. A game opens with a slot of `NO_MOVE`, which stands
for the start position, and each move then stands for the position that it leads to. The padding
is `NO_MOVE` too. `game_slots` (B,) says which slot of the flattened array each position is.
"""

from collections.abc import Sequence
from typing import Any

import chess
import numpy as np
from numpy.typing import NDArray

from chessexp.errors import ChessexpError
from chessexp.notation.moves import NO_MOVE, encode_move
from chessexp.notation.tokens import encode_board

GAME_MOVES, GAME_SLOTS = "game_moves", "game_slots"
START_TOKENS = encode_board(chess.Board())


def has_history(board: chess.Board) -> bool:
    """Tell whether the board's moves go back to the start position, with no null move."""
    return encode_board(board.root()) == START_TOKENS and all(board.move_stack)


def history_columns(boards: Sequence[chess.Board]) -> dict[str, NDArray[np.int64]]:
    """Return the two arrays, with a row for each board."""
    for board in boards:
        if not has_history(board):
            raise ChessexpError(
                f"This model reads a game's moves, and {board.fen()} comes without them. "
                "Give every move from the start position instead of a FEN, or use another model."
            )
    plies = np.array([len(board.move_stack) for board in boards], np.int64)
    moves = np.full((len(boards), 1 + plies.max(initial=0)), NO_MOVE, np.int64)
    for row, board in zip(moves, boards, strict=True):
        row[1 : 1 + len(board.move_stack)] = [encode_move(move) for move in board.move_stack]
    return {GAME_MOVES: moves, GAME_SLOTS: moves.shape[1] * np.arange(len(boards)) + plies}


def pack_games(games: Sequence[NDArray[Any]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return `game_moves`, with short games sharing a row, and the slot that opens each game.

    >>> moves, starts = pack_games([np.array([7]), np.array([1, 2, 3]), np.array([8])])
    >>> moves.tolist(), starts.tolist()
    ([[-1, 1, 2, 3], [-1, 7, -1, 8]], [4, 0, 6])
    """
    sizes = np.array([1 + len(game) for game in games])
    length, starts = sizes.max(), np.zeros(len(games), np.int64)
    filled, moves = np.zeros_like(starts), np.full(len(games) * length, NO_MOVE, np.int64)
    for number in np.argsort(-sizes, kind="stable"):
        row = (filled + sizes[number] <= length).argmax()
        starts[number] = start = row * length + filled[row]
        moves[start + 1 : start + sizes[number]] = games[number]
        filled[row] += sizes[number]
    return moves.reshape(-1, length)[filled > 0], starts
