"""Time controls, as tags give them and people type them, and Lichess's names for their speeds."""

import re
from functools import lru_cache
from typing import NamedTuple

from chessexp.errors import ChessexpError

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

_FIRST_PERIOD = re.compile(
    r"""\s* (?: (?P<before_slash> \d{1,9} ) / )?
    (?P<base> (?>
        \d{1,2} :\d\d :\d\d
      | (?(before_slash) (?: \d{1,3} :00 | \d :\d\d ) | \d{1,3} :\d\d ) (?!\d)  # not 40/90:30
      | \d{1,9} (?:\.\d*)?
    ) )
    (?: \s*\+\s* (?P<increment> \d{1,4} (?:\.\d*)? ) )?
    (?P<later_periods> :.* )? \s*""",
    re.VERBOSE,
)
_MOST_PERIOD_MOVES = 60


class TimeControl(NamedTuple):
    base_seconds: float
    increment_seconds: float = 0

    def __str__(self) -> str:
        return f"{self.base_seconds:.10g}+{self.increment_seconds:.10g}"


class _Period(NamedTuple):
    control: TimeControl
    moves: int | None  # after which more time is added
    is_last: bool


def parse_time_control(text: str, *, playable: bool = True) -> TimeControl:
    """Read a control that a user typed, in seconds as in PGN.

    A `playable` one is a single period with some time to start with. Otherwise the first counts.

    >>> str(parse_time_control("10 + 0.1")), str(parse_time_control("600"))
    ('10+0.1', '600+0')
    """
    period = _first_period(text)
    if period and (not playable or (period.control[0] and period.is_last and not period.moves)):
        return period.control
    raise ChessexpError(
        f"{text[:40]!r} is not a time control. Give the seconds for the game, above 0, and "
        "those added at each move, as in 180+2."
    )


@lru_cache(maxsize=4096)
def read_time_control(value: str | None) -> tuple[int | None, int | None]:
    """Return a tag's first base and increment in whole seconds, as shards hold them, or None twice.

    >>> [read_time_control(value) for value in ("300+3", "600", "40/5400+30:1800+30", "-")]
    [(300, 3), (600, 0), (5400, 30), (None, None)]
    >>> [read_time_control(value) for value in ("5400/40+30", "25:00+10", "1:30:00", "1:30+30")]
    [(5400, 30), (1500, 10), (5400, 0), (None, None)]
    """
    period = _first_period(value)
    if not period or period.control.base_seconds % 1:
        return None, None
    return int(period.control.base_seconds), int(period.control.increment_seconds)


def first_period_moves(value: str | None) -> int | None:
    """Return the number of moves after which more time is added, as in 40/5400, if there is one."""
    period = _first_period(value)
    return period.moves if period else None


@lru_cache(maxsize=4096)
def is_daily(value: str | None) -> bool:
    """Tell a correspondence control that gives a fixed time for each move, such as 1/259200."""
    return first_period_moves(value) == 1 and "correspondence" in time_control_names(value)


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


def count_seconds(time: str) -> float:
    """Return the seconds of 90, 1:30 or 0:01:30."""
    seconds = 0.0
    for field in time.replace(",", ".").split(":"):
        seconds = 60 * seconds + float(field)
    return seconds


@lru_cache(maxsize=4096)
def _first_period(value: str | None) -> _Period | None:
    if not (found := _FIRST_PERIOD.fullmatch(value or "")):
        return None
    base = count_seconds(found["base"])
    if found["base"].count(":") == 1 and (base % 60 or base < 180):
        return None  # 1:30 may be minutes and seconds, or hours and minutes
    moves = int(found["before_slash"]) if found["before_slash"] else None
    if moves and base <= _MOST_PERIOD_MOVES < moves:  # FIDE writes the seconds first: 5400/40
        base, moves = moves, int(base)
    control = TimeControl(base, float(found["increment"] or 0))
    return _Period(control, moves, is_last=not found["later_periods"])
