"""What a player may be told about the time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from chessexp.notation.time_controls import read_time_control

if TYPE_CHECKING:
    import chess.pgn

# The columns that a `Clocks` holds outright, with no need of the game so far.
CLOCK_COLUMNS = ("clock", "opponent_clock", "base_seconds", "increment_seconds")


class Clocks(NamedTuple):
    """The clocks before a move, in seconds. None is unknown."""

    clock: float | None = None  # the mover's
    opponent_clock: float | None = None
    base_seconds: float | None = None
    increment_seconds: float | None = None
    # The mover's clock before each of the last moves of `board.move_stack`, the oldest first.
    earlier: Sequence[float | None] = ()

    def after(self, seconds: float) -> Clocks:
        """Return the opponent's view once the mover has spent that long on a move.

        >>> Clocks(60, 50, 180, 2).after(10)
        Clocks(clock=50, opponent_clock=52, base_seconds=180, increment_seconds=2, earlier=[60])
        """
        gain = (self.increment_seconds or 0) - seconds
        left = None if self.clock is None else self.clock + gain
        earlier = [*self.earlier, self.clock]
        return self._replace(clock=self.opponent_clock, opponent_clock=left, earlier=earlier)


def pgn_clocks(game: chess.pgn.Game) -> list[Clocks]:
    """Return the clocks before each move of the main line, from its `[%clk]` comments."""
    base, increment = read_time_control(game.headers.get("TimeControl"))
    after = [node.clock() for node in game.mainline()]
    starts_full = "FEN" not in game.headers and any(seconds is not None for seconds in after)
    first = base if starts_full else None
    before = [first, first, *after]
    return [
        Clocks(before[ply], before[ply + 1], base, increment, before[:ply])
        for ply in range(len(after))
    ]
