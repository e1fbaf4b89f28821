"""The time control of parsed games, and the mover's clock before each move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chessexp.datamodules.preparing.pgn.parsing import ParsedGames
from chessexp.notation.time_controls import read_time_control


class Timing(NamedTuple):
    """The times of G games with N moves, in seconds."""

    bases: list[int | None]  # (G,)
    increments: list[int | None]  # (G,)
    clocks: NDArray[np.float32]  # (N,) before the move, or NaN


def read_timing(parsed: ParsedGames) -> Timing:
    tags = [game.text.tags for game in parsed.games]
    controls = [read_time_control(each.get("TimeControl")) for each in tags]
    bases, increments = (list(column) for column in zip(*controls, strict=True))
    first_clocks = np.array(
        [None if "FEN" in each else base for each, base in zip(tags, bases, strict=True)],
        np.float32,
    )
    # A PGN clock is read after the move, so the time before one is that of two plies earlier.
    after = parsed.clocks_after
    before = np.roll(after, 2)
    for ply in (0, 1):
        games = np.flatnonzero(np.diff(parsed.offsets) > ply)
        rows = parsed.offsets[games] + ply
        before[rows] = np.where(np.isnan(after[rows]), np.nan, first_clocks[games])
    return Timing(bases, increments, before)
