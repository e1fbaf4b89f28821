"""The times in a game's comments, and what they show about its TimeControl tag."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from chessexp.notation.time_controls import first_period_moves, read_time_control

_TIME = r"(\d{1,6}(?::\d\d?){0,2}(?:[.,]\d+)?)"
_LEFT = re.compile(rf"\[%(?i:clk)\s+{_TIME}\s*\]")
_SPENT = re.compile(rf"\[%(?i:emt)\s+{_TIME}\s*\]")
_FIRST_MOVE_CLOCK = re.compile(rb"\n\n1\. ?\w+ \{[^{}\[]*+(?:\[%eval [^]]*+\] )?(\[%clk [\d:.]+\])")
_COMMENT_OR_MOVE = re.compile(r"(\{[^}]*+\})|[KQRBNa-h][a-h1-8x=QRBN]++|[O0]-[O0](?:-[O0])?+")
_MOST_MINUTES = 600
_SLACK = 60  # seconds by which a clock may exceed its control: rounding, lag, a gift of time


def has_times(moves: str) -> bool:
    return "%" in moves and bool(_LEFT.search(moves) or _SPENT.search(moves))


def true_time_control(tag: str | None, moves: str) -> str | None:
    """Return the tag, rewritten in seconds if the game's times show that it gives minutes.

    >>> [true_time_control("90+30", f"1. d4 {{[%clk {x}]}}") for x in ("1:30:20", "0:01:55")]
    ['5400+30', '90+30']
    """
    if "%" not in moves or not (converted := from_minutes(tag)):
        return tag
    if first := _LEFT.search(moves):
        return converted if _clock_shows_minutes(tag, first[0]) else tag
    base, increment = _as_written(tag)
    used = sum(_seconds(time) - increment for time in _SPENT.findall(moves)) / 2  # by each side
    return converted if used > 2 * base + _SLACK else tag


@lru_cache(maxsize=4096)
def from_minutes(tag: str | None) -> str | None:
    """Return the first period in seconds, were the tag's base minutes. None if it cannot be."""
    base, increment = read_time_control(tag)
    return f"{60 * base}+{increment}" if base and base <= _MOST_MINUTES else None


def surely_gives_seconds(tag: str | None, text: bytes, start: int, end: int) -> bool:
    """A quick look, for `true_time_control`, at a game in the export layout. False if in doubt."""
    moves_start = text.find(b"\n\n", start, end)
    if first := _FIRST_MOVE_CLOCK.match(text, moves_start, end):
        clock = first[1].decode()
        return bool(_LEFT.match(clock)) and not _clock_shows_minutes(tag, clock)
    return text.find(b"%", moves_start, end) < 0


@lru_cache(maxsize=4096)
def _clock_shows_minutes(tag: str | None, first_clock: str) -> bool:
    base, increment = _as_written(tag)
    above_increments = _seconds(_LEFT.findall(first_clock)[0]) - 2 * increment
    # A quarter of the minutes is far above the seconds, and allows for a player who came late.
    return 15 * base <= above_increments <= 60 * base + _SLACK


def read_clocks_after(moves: str, tag: str | None, start: int | None, plies: int) -> list[float]:
    """Return the mover's seconds after each move of a main line in standard notation, or NaN.

    `start` is what each side began with. Where a move gives only the time spent, the clock is
    counted down from there, as far as the control's first period goes.

    >>> read_clocks_after("1. e4 {[%emt 0:00:05]} e5 {[%clk 2:58]} 2. d4", "180+2", 180, 3)
    [177.0, 178.0, nan]
    """
    _, increment = _as_written(tag)
    period_plies = 2 * (first_period_moves(tag) or math.inf)
    unit = 60 if _gives_hours_and_minutes(moves, start) else 1
    clocks = [math.nan if start is None else float(start)] * 2
    for ply, notes in enumerate(_notes_by_move(moves)):
        if left := _LEFT.findall(notes):
            clock = _seconds(left[-1]) * (unit if left[-1].count(":") == 1 else 1)
        elif (spent := _SPENT.findall(notes)) and ply + 2 < period_plies:
            clock = clocks[-2] - _seconds(spent[-1]) + increment
        else:
            clock = math.nan
        clocks.append(clock if clock >= 0 else math.nan)
    return clocks[2:] if len(clocks) == plies + 2 else [math.nan] * plies


def _gives_hours_and_minutes(moves: str, start: int | None) -> bool:
    """Tell whether 1:30 stands for an hour and a half, as it must in a game that began so."""
    first = _LEFT.search(moves)
    if not (first and start and first[1].count(":") == 1):
        return False
    return start / 2 <= 60 * _seconds(first[1]) <= start + 2 * _SLACK


def _notes_by_move(moves: str) -> Iterator[str]:
    notes = None  # a comment before the first move belongs to none
    for comment in _COMMENT_OR_MOVE.findall(moves):
        if not comment:
            if notes is not None:
                yield notes
            notes = ""
        elif notes is not None:
            notes += comment
    if notes is not None:
        yield notes


def _as_written(tag: str | None) -> tuple[int, int]:
    base, increment = read_time_control(tag)
    return base or 0, increment or 0


def _seconds(time: str) -> float:
    seconds = 0.0
    for field in time.replace(",", ".").split(":"):
        seconds = 60 * seconds + float(field)
    return seconds
