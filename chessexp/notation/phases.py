"""The phases of a game: the one rule behind the `phase` column and every slice by phase."""

from typing import Any

import chess
import numpy as np
from numpy.typing import ArrayLike, NDArray

PHASES = ("opening", "middlegame", "endgame")


def phase_names(officers: ArrayLike, ply: ArrayLike) -> NDArray[Any]:
    """Tell phases by Lichess's counts of pieces other than kings and pawns, and by move 12."""
    is_opening = np.greater(officers, 10) & np.less(ply, 24)
    return np.array(PHASES).take(np.select([np.less_equal(officers, 6), is_opening], [2, 0], 1))


def game_phase(board: chess.Board) -> str:
    """Return one position's phase.

    >>> game_phase(chess.Board()), game_phase(chess.Board("r3k3/8/8/8/8/8/8/4K2R w - - 0 1"))
    ('opening', 'endgame')
    """
    officers = (board.occupied & ~board.kings & ~board.pawns).bit_count()
    return str(phase_names(officers, board.ply()))
