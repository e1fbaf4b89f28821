"""The time control of a match."""

import re
from typing import NamedTuple

from chessexp.errors import ChessexpError
from chessexp.notation.clocks import Clocks

_SECONDS = r"\s*(\d{1,5}(?:\.\d{1,3})?)\s*"


class TimeControl(NamedTuple):
    base_seconds: float
    increment_seconds: float = 0

    def clocks_at(self, ply: int) -> Clocks:
        """Return the clocks after an opening of that length, which takes no time."""
        return Clocks(self.base_seconds, self.base_seconds, *self, [self.base_seconds] * ply)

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
