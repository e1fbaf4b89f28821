"""The clock of a match game."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from chessexp.errors import ChessexpError
from chessexp.notation.clocks import Clocks

_SECONDS = r"\s*(\d{1,5}(?:\.\d{1,3})?)\s*"


class TimeControl(NamedTuple):
    base_seconds: float
    increment_seconds: float = 0

    def __str__(self) -> str:
        return f"{self.base_seconds:.10g}+{self.increment_seconds:.10g}"


def parse_time_control(text: str) -> TimeControl:
    """Read BASE or BASE+INCREMENT, in seconds as in PGN.

    >>> str(parse_time_control("10 + 0.1")), str(parse_time_control("600"))
    ('10+0.1', '600+0')
    """
    found = re.fullmatch(rf"{_SECONDS}(?:\+{_SECONDS})?", text)
    if not found or not float(found[1]):
        raise ChessexpError(
            f"{text[:40]!r} is not a time control. Give the seconds for the game, above 0, and "
            "those added at each move, as in 180+2."
        )
    return TimeControl(float(found[1]), float(found[2] or 0))


@dataclass
class ChessClock:
    control: TimeControl
    after_moves: list[float]  # the mover's seconds after each move so far

    def read(self) -> Clocks:
        """Return what the player to move is told."""
        *earlier, own, opponents = [self.control.base_seconds] * 2 + self.after_moves
        return Clocks(own, opponents, *self.control, earlier)

    def press(self, seconds: float) -> bool:
        """Charge the mover, and tell whether the move was in time."""
        own = self.after_moves[-2] if len(self.after_moves) > 1 else self.control.base_seconds
        if seconds >= own:
            return False
        self.after_moves.append(round(own - seconds + self.control.increment_seconds, 3))
        return True
