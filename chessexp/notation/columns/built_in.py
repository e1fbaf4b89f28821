"""The derived columns that ship. They are written as a user's would be."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from chessexp.notation.columns.rows import Rows, Values
from chessexp.notation.phases import PHASES, phase_places
from chessexp.notation.time_controls import SPEEDS
from chessexp.notation.tokens import (
    BLACK_TO_MOVE,
    FIRST_PIECE,
    MAX_PIECES,
    PIECE_SYMBOLS,
    TOKEN_IDS,
)

PAWNS_BY_TOKEN = (0, 9, 5, 3, 3, 1)  # in the order of the piece tokens
_QUEEN = max(PAWNS_BY_TOKEN)
_WHITE_WORTH = (*[0] * FIRST_PIECE, *PAWNS_BY_TOKEN, *(-pawns for pawns in PAWNS_BY_TOKEN))
# For every byte, and never negative, so that `_row_sums` can add it up.
_WORTH_PLUS_QUEEN = bytes(_QUEEN + pawns for pawns in _WHITE_WORTH).ljust(256, bytes([_QUEEN]))
_EVEN_BYTES, _ADD_QUARTERS = np.uint64(0x00FF00FF00FF00FF), np.uint64(0x0001000100010001)
_ROUNDING_SECONDS = 1  # PGN clocks are often cut to whole seconds


def _every_other(tokens: NDArray[np.uint8], first: int) -> NDArray[np.uint8]:
    """Return 32 tokens a row, two apart. After [BOS] tokens come in pairs, so from 1 on: pieces."""
    # Keeping each word's low byte is faster than a stride.
    return tokens[:, first : first + 2 * MAX_PIECES].view("<u2").astype(np.uint8)


def _row_sums(values: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Sum (N, 32) values under 64, eight to a word: NumPy is slow to reduce a short axis."""
    words = values.view(np.uint64)
    eights = words[:, 0] + words[:, 1] + words[:, 2] + words[:, 3]
    fours = (eights & _EVEN_BYTES) + (eights >> 8 & _EVEN_BYTES)
    return (fours * _ADD_QUARTERS >> 48).view(np.int64)


def _count(tokens: NDArray[np.uint8], *runs: str) -> NDArray[np.int64]:
    """Count the pieces in runs of consecutive piece tokens, such as "QRBN"."""
    listed = _every_other(tokens, 1)
    found = (listed - np.uint8(TOKEN_IDS[run[0]]) < len(run) for run in runs)
    return _row_sums(reduce(np.logical_or, found).view(np.uint8))


def material_balance(tokens: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return how many pawns the mover is ahead, for tokens of (rows, 76)."""
    worth = np.frombuffer(_every_other(tokens, 1).tobytes().translate(_WORTH_PLUS_QUEEN), np.uint8)
    white = _row_sums(worth.reshape(-1, MAX_PIECES)) - _QUEEN * MAX_PIECES
    # The turn follows [BOS], at least one pair and [SEP].
    is_black = _row_sums((_every_other(tokens, 4) == BLACK_TO_MOVE).view(np.uint8))
    return white * (1 - 2 * is_black)


def material(rows: Rows) -> Values:
    """How many pawns the mover is ahead, at 9/5/3/3/1."""
    return material_balance(rows["tokens"])


def pieces(rows: Rows) -> Values:
    """Both sides' men, kings included."""
    return _count(rows["tokens"], PIECE_SYMBOLS)


def phase(rows: Rows) -> Values:
    """Opening, middlegame or endgame."""
    return phase_places(_count(rows["tokens"], "QRBN", "qrbn"), rows["ply"])


def time_control(rows: Rows) -> Values:
    """Lichess's name for the speed of the game, such as blitz."""
    length = rows["base_seconds"] + 40 * rows["increment_seconds"]
    places = np.searchsorted([*SPEEDS.values()], length, side="right")
    return np.where(np.isnan(length), -1, places)


def think_time(rows: Rows) -> Values:
    """Seconds spent on the move. Unknown for each side's last move, and where time was added."""
    spent = rows["clock"] + rows["increment_seconds"] - _later(rows, "clock", 2, np.nan)
    return np.where(spent < -_ROUNDING_SECONDS, np.nan, np.maximum(spent, 0))


def opponent_clock(rows: Rows) -> Values:
    """The opponent's seconds left."""
    # Only the next row stores it. A game's last row takes the reading from before the opponent's
    # last move instead: an unknown there would tell a model that the game is about to end.
    before = np.where(rows["ply"] > 0, np.roll(rows["clock"], 1), rows["clock"])
    return _later(rows, "clock", 1, before)


def _later(rows: Rows, name: str, plies: int, otherwise: Values | float) -> Values:
    is_same_game = np.roll(rows["ply"], -plies) == rows["ply"] + plies
    return np.where(is_same_game, np.roll(rows[name], -plies), otherwise)


vars(phase)["categories"] = PHASES
vars(time_control)["categories"] = tuple(SPEEDS)
