"""The clocks: what a player may be told about the time, and how a game's comments give it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from chessexp.notation.time_controls import (
    count_seconds,
    first_period_moves,
    is_daily,
    read_time_control,
)

if TYPE_CHECKING:
    import chess.pgn

# The columns that a `Clocks` holds outright, with no need of the game so far.
CLOCK_COLUMNS = ("clock", "opponent_clock", "base_seconds", "increment_seconds")

_TIME = r"(\d{1,6}(?::\d\d?){0,2}(?:[.,]\d+)?)"
_LEFT = re.compile(rf"\[%(?i:clk)\s+{_TIME}\s*\]")
_SPENT = re.compile(rf"\[%(?i:emt)\s+{_TIME}\s*\]")
_FIRST_MOVE_CLOCK = re.compile(rb"\n\n1\. ?\w+ \{[^{}\[]*+(?:\[%eval [^]]*+\] )?(\[%clk [\d:.]+\])")
_COMMENT_OR_MOVE = re.compile(r"(\{[^}]*+\})|[KQRBNa-h][a-h1-8x=QRBN]++|[O0]-[O0](?>-[O0]|)")
_MOST_MINUTES = 600
_SLACK = 60  # seconds by which a clock may exceed its control: rounding, lag, a gift of time
_SHORTEST_BERSERK_BASE = 15
_Seconds = TypeVar("_Seconds", bound=float | None)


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

    def standing_still(self) -> Clocks:
        """Return the opponent's view after an imagined move, which takes just its increment."""
        return self.after(self.increment_seconds or 0)


class GameClocks(NamedTuple):
    """What a game's tags and comments say about the time."""

    time_control: str | None  # in seconds, where the tag may give minutes
    # The first mover's seconds at the start, the opponent's, then the mover's after each move.
    readings: list[float | None]  # empty if the game has no clocks

    def at(self, ply: int) -> Clocks:
        return clocks_at(ply, self.readings, *read_time_control(self.time_control))


def clocks_at(
    ply: int, readings: Sequence[float | None], base: float | None, increment: float | None
) -> Clocks:
    """Return the clocks after that many moves. Past the last of the readings, none is known.

    >>> clocks_at(2, [90, 180, 90, 180], 180, 2)
    Clocks(clock=90, opponent_clock=180, base_seconds=180, increment_seconds=0, earlier=[90, 180])
    """
    known = [*readings[: ply + 2], *[None] * (ply + 2 - len(readings))]
    increment = own_increment(known[ply % 2], base, increment)
    return Clocks(known[ply], known[ply + 1], base, increment, known[:ply])


def is_berserk(first_clock: float | None, opponents: float | None, base: float | None) -> bool:
    """Tell a Lichess berserker by the clocks after each side's first move.

    There first moves take no time, so a berserker shows half the base, and an opponent half or all.
    """
    if base is None or not _is_half(first_clock, base):
        return False
    return opponents is None or _is_half(opponents, base) or abs(opponents - base) <= 0.5


def _is_half(clock: float | None, base: float | None) -> bool:
    if clock is None or base is None:
        return False
    return base >= _SHORTEST_BERSERK_BASE and abs(clock - base / 2) <= 0.5


def own_increment(start: float | None, base: float | None, increment: _Seconds) -> _Seconds | int:
    """Return what a side that began with `start` gains at each move. A berserker gains nothing."""
    return 0 if increment and _is_half(start, base) else increment


def read_clocks(tags: Mapping[str, str], comments: Sequence[str]) -> GameClocks:
    """Read a game's clocks from its tags and the comment after each move of its main line.

    Where a move gives only the time spent, the clock is counted down from the base, as far as
    the control's first period goes.

    >>> read_clocks({"TimeControl": "180+2"}, ["[%emt 0:00:05]", "[%clk 2:58]", ""]).readings
    [180, 180, 177.0, 178.0, None]
    """
    tag, text = tags.get("TimeControl"), " ".join(comments)
    control = true_time_control(tag, text)
    if is_daily(tag) or not has_times(text):  # in a daily game, %clk is not the time left
        return GameClocks(control, [])
    base, increment = read_time_control(control)
    start = None if "FEN" in tags else base
    period_plies = 2 * (first_period_moves(tag) or math.inf)
    unit = 60 if _gives_hours_and_minutes(text, start) else 1
    readings: list[float | None] = [start, start]
    for ply, comment in enumerate(comments):
        clock, before = None, readings[-2]
        if left := _LEFT.findall(comment):
            clock = count_seconds(left[-1]) * (unit if left[-1].count(":") == 1 else 1)
        elif before is not None and ply + 2 < period_plies and (spent := _SPENT.findall(comment)):
            clock = before - count_seconds(spent[-1]) + (increment or 0)
        readings.append(None if clock is None or clock < 0 else clock)
    firsts = [*readings[2:4], None, None]
    for side in (0, 1):
        if is_berserk(firsts[side], firsts[1 - side], start):
            readings[side] = firsts[side]
    return GameClocks(control, readings)


def pgn_clocks(game: chess.pgn.Game) -> list[Clocks]:
    """Return the clocks before each move of the main line, from its `[%clk]` comments."""
    comments = [" ".join(node.comments) for node in game.mainline()]
    clocks = read_clocks(game.headers, comments)
    return [clocks.at(ply) for ply in range(len(comments))]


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
    used_by_each = sum(count_seconds(time) - increment for time in _SPENT.findall(moves)) / 2
    return converted if used_by_each > 2 * base + _SLACK else tag


@lru_cache(maxsize=4096)
def from_minutes(tag: str | None) -> str | None:
    """Return the first period in seconds, were the tag's base minutes. None if it cannot be."""
    base, increment = read_time_control(tag)
    return f"{60 * base}+{increment}" if base and base <= _MOST_MINUTES else None


def surely_gives_seconds(tag: str | None, text: bytes, start: int, end: int) -> bool:
    """The fast path of `true_time_control`, for a game in the export format. False if in doubt."""
    moves_start = text.find(b"\n\n", start, end)
    if first := _FIRST_MOVE_CLOCK.match(text, moves_start, end):
        clock = first[1].decode()
        return bool(_LEFT.match(clock)) and not _clock_shows_minutes(tag, clock)
    return text.find(b"%", moves_start, end) < 0


@lru_cache(maxsize=4096)
def _clock_shows_minutes(tag: str | None, first_clock: str) -> bool:
    base, increment = _as_written(tag)
    above_increments = count_seconds(_LEFT.findall(first_clock)[0]) - 2 * increment
    # A quarter of the minutes is far above the seconds, and allows for a player who came late.
    return 15 * base <= above_increments <= 60 * base + _SLACK


def _gives_hours_and_minutes(moves: str, start: int | None) -> bool:
    """Tell whether 1:30 stands for an hour and a half, as it must in a game that began so."""
    first = _LEFT.search(moves)
    if not (first and start and first[1].count(":") == 1):
        return False
    return start / 2 <= 60 * count_seconds(first[1]) <= start + 2 * _SLACK


def comments_by_move(moves: str) -> Iterator[str]:
    """Yield the comments after each move of a main line in standard notation, without a board."""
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
