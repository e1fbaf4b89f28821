"""The derived columns that ship. They are written as a user's would be."""

import numpy as np
from numpy.typing import NDArray

from chessexp.notation.columns.rows import Rows, Values
from chessexp.notation.phases import PHASES, phase_names
from chessexp.notation.time_controls import SPEEDS
from chessexp.notation.tokens import BLACK_TO_MOVE, FIRST_PIECE, MAX_PIECES

PAWNS_BY_TOKEN = (0, 9, 5, 3, 3, 1)  # in the order of the piece tokens
_ROUNDING_SECONDS = 1  # PGN clocks are often cut to whole seconds


def _sum_over_pieces(tokens: NDArray[np.uint8], worth: tuple[int, ...]) -> NDArray[np.int64]:
    """Add up `worth`, which has a small number for each of the 12 piece tokens."""
    table = bytes(FIRST_PIECE) + np.array(worth, np.int8).tobytes()
    # After [BOS] the tokens come in pairs, so pieces are at odd places.
    listed = tokens[:, 1 : 2 * MAX_PIECES : 2].tobytes().translate(table.ljust(256, b"\0"))
    return np.frombuffer(listed, np.int8).reshape(-1, MAX_PIECES).sum(axis=1, dtype=np.int64)


def material_balance(tokens: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return how many pawns the mover is ahead, for tokens of (rows, 76)."""
    white = _sum_over_pieces(tokens, (*PAWNS_BY_TOKEN, *(-pawns for pawns in PAWNS_BY_TOKEN)))
    return np.where((tokens == BLACK_TO_MOVE).any(axis=1), -white, white)


def material(rows: Rows) -> Values:
    """How many pawns the mover is ahead, at 9/5/3/3/1."""
    return material_balance(rows["tokens"])


def pieces(rows: Rows) -> Values:
    """Both sides' men, kings included."""
    return _sum_over_pieces(rows["tokens"], (1,) * 12)


def phase(rows: Rows) -> Values:
    """Opening, middlegame or endgame."""
    return phase_names(_sum_over_pieces(rows["tokens"], (0, 1, 1, 1, 1, 0) * 2), rows["ply"])


def time_control(rows: Rows) -> Values:
    """Lichess's name for the speed of the game, such as blitz."""
    length = rows["base_seconds"] + 40 * rows["increment_seconds"]
    # NaN sorts after every bound.
    return np.array([*SPEEDS, ""]).take(np.searchsorted([*SPEEDS.values()], length, side="right"))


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
