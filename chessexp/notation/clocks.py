"""What a player may be told about the time."""

from collections.abc import Sequence
from typing import NamedTuple


class Clocks(NamedTuple):
    """The clocks before a move, in seconds. None is unknown."""

    clock: float | None = None  # the mover's
    opponent_clock: float | None = None
    base_seconds: float | None = None
    increment_seconds: float | None = None
    # The mover's clock before each of the last moves of `board.move_stack`, the oldest first.
    earlier: Sequence[float | None] = ()

    def after(self, seconds: float) -> "Clocks":
        """Return the opponent's view once the mover has spent that long on a move.

        >>> Clocks(60, 50, 180, 2).after(10)
        Clocks(clock=50, opponent_clock=52, base_seconds=180, increment_seconds=2, earlier=[60])
        """
        gain = (self.increment_seconds or 0) - seconds
        left = None if self.clock is None else self.clock + gain
        earlier = [*self.earlier, self.clock]
        return self._replace(clock=self.opponent_clock, opponent_clock=left, earlier=earlier)
