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
