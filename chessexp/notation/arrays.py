"""What a network is given about boards, as NumPy arrays. B: batch, L: most legal moves."""

from collections.abc import Sequence

import chess
import numpy as np

from chessexp.notation.clocks import Clocks
from chessexp.notation.columns.boards import play_columns
from chessexp.notation.columns.rows import Values
from chessexp.notation.histories import history_columns
from chessexp.notation.moves import HISTORY, NO_MOVE, encode_move
from chessexp.notation.outcomes import Outcome
from chessexp.notation.tokens import MAX_TOKENS, encode_board

UNKNOWN_RATING = 0
COLUMN_PREFIX = "column_"  # keeps a column's name apart from the fields of `Positions`

Ratings = tuple[int | None, int | None]  # the mover's, then the opponent's
Arrays = dict[str, Values]


def encode_arrays(
    boards: Sequence[chess.Board],
    ratings: Sequence[Ratings] | None = None,
    play_for: Outcome = Outcome.UNKNOWN,
    *,
    columns: Sequence[str] = (),
    clocks: Sequence[Clocks | None] | None = None,
    history: bool = False,
) -> Arrays:
    """Return the fields of `Positions` by name, then the columns. History is `board.move_stack`."""
    tokens = np.frombuffer(bytearray().join(map(encode_board, boards)), np.uint8)
    last_moves = np.full((len(boards), HISTORY), NO_MOVE, np.int16)
    for row, board in zip(last_moves, boards, strict=True):
        latest = board.move_stack[: -HISTORY - 1 : -1]
        row[: len(latest)] = [encode_move(move) if move else NO_MOVE for move in latest]
    known = [
        [rating or UNKNOWN_RATING for rating in pair]
        for pair in ratings or [(None, None)] * len(boards)
    ]
    values = play_columns(columns, boards, ratings, clocks) if columns else {}
    if history:
        values |= history_columns(boards)
    fields: Arrays = {
        "tokens": tokens.reshape(-1, MAX_TOKENS),
        "last_moves": last_moves,
        "ratings": np.array(known, np.int16).reshape(-1, 2),
        "outcome": np.full(len(boards), play_for, np.int8),
    }
    return fields | {COLUMN_PREFIX + name: values[name] for name in values}


def columns_in(names: Sequence[str] | Arrays) -> dict[str, str]:
    """Return the column that each of these names stands for, leaving out the other inputs."""
    return {n.removeprefix(COLUMN_PREFIX): n for n in names if n.startswith(COLUMN_PREFIX)}


def move_indices(move_lists: Sequence[Sequence[chess.Move]]) -> Values:
    """Return one row of move indices per list, (B, L), padded with `NO_MOVE`."""
    padded = np.full((len(move_lists), max(map(len, move_lists))), NO_MOVE, np.int16)
    for row, moves in zip(padded, move_lists, strict=True):
        row[: len(moves)] = [encode_move(move) for move in moves]
    return padded
