"""The phases of a game: the one rule behind the `phase` column and every slice by phase."""

from typing import Any

import chess
import numpy as np
from numpy.typing import ArrayLike, NDArray

PHASES = ("opening", "middlegame", "endgame")


def phase_places(pieces: ArrayLike, ply: ArrayLike) -> NDArray[Any]:
    """Return indices into `PHASES`, by Lichess's rule. `pieces` leaves out kings and pawns."""
    is_past_opening = np.less_equal(pieces, 10) | np.greater_equal(ply, 24)
    return np.asarray(np.add(is_past_opening, np.less_equal(pieces, 6), dtype=np.int64))


def game_phase(board: chess.Board) -> str:
    """Return one position's phase.

    >>> game_phase(chess.Board()), game_phase(chess.Board("r3k3/8/8/8/8/8/8/4K2R w - - 0 1"))
    ('opening', 'endgame')
    """
    pieces = (board.occupied & ~board.kings & ~board.pawns).bit_count()
    return PHASES[int(phase_places(pieces, board.ply()))]
