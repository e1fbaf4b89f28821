"""The TimeControl tag, and Lichess's names for speeds of play."""

import re
from functools import lru_cache

# A speed's bound on base + 40 x increment, in seconds, which its games stay below.
SPEEDS = {
    "ultrabullet": 30,
    "bullet": 180,
    "blitz": 480,
    "rapid": 1500,
    "classical": 21600,
    "correspondence": float("inf"),
}
EXACT_CONTROL = re.compile(r"(\d+)\+(\d+)")
_FIRST_PERIOD = re.compile(r"(?:\d+/)?(\d{1,9})(?:\.0*)?(?: ?\+ ?(\d{1,4})(?:\.\d*)?)?(?::.*)?")


@lru_cache(maxsize=4096)
def read_time_control(value: str | None) -> tuple[int | None, int | None]:
    """Return the first period's base and increment in seconds, or None twice if unknown.

    >>> [read_time_control(value) for value in ("300+3", "600", "40/5400+30:1800+30", "-")]
    [(300, 3), (600, 0), (5400, 30), (None, None)]
    """
    period = _FIRST_PERIOD.fullmatch((value or "").strip())
    return (int(period[1]), int(period[2] or 0)) if period else (None, None)


def first_period_moves(value: str | None) -> int | None:
    """Return the number of moves after which more time is added, as in 40/5400, if there is one."""
    moves = re.match(r"\s*(\d{1,4})/", value or "")
    return int(moves[1]) if moves else None


@lru_cache(maxsize=4096)
def time_control_names(value: str | None) -> frozenset[str]:
    """Return the words by which `data.time_controls` can ask for a game with this tag.

    >>> sorted(time_control_names("180"))
    ['180+0', 'blitz']
    """
    base, increment = read_time_control(value)
    if base is None or increment is None:
        return frozenset({"correspondence"} if value == "-" else ())
    speed = next(name for name, bound in SPEEDS.items() if base + 40 * increment < bound)
    return frozenset({speed, f"{base}+{increment}"})
