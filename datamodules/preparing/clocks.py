"""The time control of parsed games, and the mover's clock before each move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chessexp.datamodules.preparing.pgn.parsing import ParsedGames
from chessexp.notation.clocks import (
    comments_by_move,
    has_times,
    is_berserk,
    read_clocks,
    true_time_control,
)
from chessexp.notation.time_controls import is_daily, read_time_control


class Timing(NamedTuple):
    """The times of G games with N moves, in seconds."""

    bases: list[int | None]  # (G,)
    increments: list[int | None]  # (G,)
    berserks: NDArray[np.bool_]  # (G, 2) the first mover's, then the opponent's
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
            read = read_clocks(texts[game].tags, list(comments_by_move(moves))).readings[2:]
            if len(read) == len(known):
                np.copyto(known, np.array(read, np.float32), where=np.isnan(known))
    for game, control in enumerate(controls):
        if is_daily(control):
            after[offsets[game] : offsets[game + 1]] = np.nan

    # A PGN clock is read after the move, so the time before one is that of two plies earlier.
    before, full = np.roll(after, 2), np.array(starts, np.float32)
    berserks = np.zeros((len(texts), 2), np.bool_)
    for ply in (0, 1):
        games = np.flatnonzero(np.diff(offsets) > ply)
        rows = offsets[games] + ply
        berserks[games, ply] = [*map(is_berserk, after[rows].tolist(), full[games].tolist())]
        before[rows] = np.where(
            berserks[games, ply] | np.isnan(after[rows]), after[rows], full[games]
        )
    return Timing(bases, increments, berserks, before, after)
