"""The time spent on a move, as a probability for each of a fixed list of bins."""

import math
import random
from bisect import bisect
from collections.abc import Sequence

# Each bin's start and end in seconds; models learn them, so they never change. The first holds
# premoves. Edges lie between whole seconds, since most games' clocks are written in those.
_FIRST_SECONDS = (1, 2, 3, 4, 5, 7, 10, 14, 20, 29, 43, 65, 100, 160, 260, 450, 800, 1500)
THINK_EDGES = tuple(seconds - 0.5 for seconds in _FIRST_SECONDS)
THINK_BINS = tuple(zip((0.0, *THINK_EDGES), (*THINK_EDGES, 3000.0), strict=True))
_TYPICAL_SECONDS = [math.sqrt(start * end) for start, end in THINK_BINS]  # a premove's are 0


def mean_seconds(chances: Sequence[float], clock: float | None = None) -> float:
    """Return the expected time of a mover who has `clock` seconds left, and does not run out.

    >>> round(mean_seconds([0.5, 0, 0.5, *[0] * 16]), 2)
    0.97
    """
    pairs = list(zip(_possible(chances, clock), _TYPICAL_SECONDS, strict=False))
    mean = sum(chance * seconds for chance, seconds in pairs) / sum(chance for chance, _ in pairs)
    return mean if clock is None else min(mean, max(clock, 0))


def draw_seconds(chances: Sequence[float], clock: float | None, rng: random.Random) -> float:
    """Return a time drawn from the distribution, never more than `clock`."""
    possible = _possible(chances, clock)
    [(start, end)] = rng.choices(THINK_BINS[: len(possible)], possible)
    return rng.uniform(start, end if clock is None else min(end, max(clock, 0))) if start else 0.0


def _possible(chances: Sequence[float], clock: float | None) -> Sequence[float]:
    """Return the chances of the bins that start before the clock runs out."""
    possible = chances if clock is None else chances[: bisect(THINK_EDGES, clock) + 1]
    return possible if any(possible) else [1.0]
