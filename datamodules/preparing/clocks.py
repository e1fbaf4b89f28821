"""The time control of parsed games, and the mover's clock before each move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chessexp.datamodules.preparing.pgn.clock_comments import (
    has_times,
    read_clocks_after,
    true_time_control,
)
from chessexp.datamodules.preparing.pgn.parsing import ParsedGames
from chessexp.notation.time_controls import read_time_control


class Timing(NamedTuple):
    """The times of G games with N moves, in seconds."""

    bases: list[int | None]  # (G,)
    increments: list[int | None]  # (G,)
    clocks: NDArray[np.float32]  # (N,) before the move, or NaN
    clocks_after: NDArray[np.float32]


def read_timing(parsed: ParsedGames) -> Timing:
    texts = [game.text for game in parsed.games]
    controls = [true_time_control(text.tags.get("TimeControl"), text.moves) for text in texts]
    bases, increments = map(list, zip(*map(read_time_control, controls), strict=True))
    starts = [None if "FEN" in x.tags else base for x, base in zip(texts, bases, strict=True)]

    # The compiled parser reads only clocks of the form h:mm:ss.
    after, offsets = parsed.clocks_after.copy(), parsed.offsets
    for game in np.flatnonzero(np.logical_or.reduceat(np.isnan(after), offsets[:-1])).tolist():
        if has_times(texts[game].moves):
            known = after[offsets[game] : offsets[game + 1]]
            moves = parsed.pgn[game].rpartition("\n")[2]  # without a FEN tag
            tag = texts[game].tags.get("TimeControl")
            read = read_clocks_after(moves, tag, starts[game], len(known))
            np.copyto(known, read, where=np.isnan(known))

    # A PGN clock is read after the move, so the time before one is that of two plies earlier.
    before, first_clocks = np.roll(after, 2), np.array(starts, np.float32)
    for ply in (0, 1):
        games = np.flatnonzero(np.diff(offsets) > ply)
        rows = offsets[games] + ply
        before[rows] = np.where(np.isnan(after[rows]), np.nan, first_clocks[games])
    return Timing(bases, increments, before, after)
