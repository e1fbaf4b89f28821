"""A metric: which way is better, how it is printed, and its interval from results by game."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from chessexp.evaluation.statistics import Estimate, clustered_means, clustered_rate

Tally = Mapping[str, list[float]]  # [total, count] by game, so that players can be paired on games
Tallies = dict[str, Tally]  # by metric


@dataclass(frozen=True)
class Metric:
    """A figure that players are compared by. Nothing else knows which direction is better."""

    name: str
    title: str
    unit: str = ""  # "%" marks a fraction, whose differences are in percentage points
    decimals: int = 3
    higher_is_better: bool = True
    stage: str | None = None  # the measure that gives it; None for training's own
    main: bool = False  # in the report's main tables; the others are under "more"
    # "bootstrap" is for a mean over many moves a game, and "wilson" for a rate of successes.
    interval: Literal["bootstrap", "wilson"] = "bootstrap"
    least: float | None = None  # the lowest possible value, if it is no fraction

    @property
    def is_fraction(self) -> bool:
        return self.unit == "%"

    @property
    def direction(self) -> str:
        return "higher is better" if self.higher_is_better else "lower is better"

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def number(self, value: float, sign: str = "") -> str:
        return f"{value * (100 if self.is_fraction else 1):{sign}z.{self.decimals}f}"

    def amount(self, value: float, sign: str = "") -> str:
        """Return a difference with its unit.

        >>> Metric("top1", "move matching", "%", 2).amount(0.0123, "+")
        '+1.23 points'
        """
        return f"{self.number(value, sign)} {'points' if self.is_fraction else self.unit}".strip()


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


VALIDATION_METRICS = by_name(
    Metric("val/top1", "validation top-1", "%", 2),
    Metric("val/loss", "validation loss", higher_is_better=False),
)
# Reported only as a study's primary measure: a training loss may hold parts that others lack.
ON_REQUEST = by_name(
    Metric("val/top3", "validation top-3", "%", 2),
    Metric("val/illegal_rate", "illegal first choices", "%", 2, higher_is_better=False),
    Metric("train/loss", "training loss", higher_is_better=False),
)


def tallied_metric(
    name: str, stage: str, lower_is_better: bool, values: Sequence[float] = ()
) -> Metric:
    """Describe a metric that has only a name, with four digits for the largest of its values.

    >>> tallied_metric("own_goals", "mine", True, [0.02, 0.0123456]).number(0.0123456)
    '0.01235'
    """
    largest = max(map(abs, values), default=0) or 1
    decimals = max(0, 3 - math.floor(math.log10(largest)))
    title = name.replace("_", " ").replace("/", ": ")
    return Metric(name, title, "", decimals, not lower_is_better, stage, main=True)


def tally(entries: Iterable[tuple[object, float, float]]) -> Tally:
    """Add up (game, total, count) by game, without the games that count nothing.

    >>> tally([(7, 1, 2), (8, 0, 0), (7, 0.5, 1)])
    {'7': [1.5, 3]}
    """
    games: dict[str, list[float]] = {}
    for game, total, count in entries:
        if count:
            before = games.get(str(game), [0, 0])
            games[str(game)] = [before[0] + float(total), before[1] + count]
    return games


@dataclass(eq=False)
class ArrayTally(Mapping[str, list[float]]):
    """A `tally` of any number of games: it becomes a dict only when it is read as one."""

    game_ids: NDArray[np.uint64]
    totals: NDArray[np.float64]
    counts: NDArray[np.float64]

    def columns(self) -> NDArray[np.float64]:
        """Return rows of totals and of counts, with a game's repeats added to its first entry."""
        _, firsts, game = np.unique(self.game_ids, return_index=True, return_inverse=True)
        sums = [np.bincount(game, values) for values in (self.totals, self.counts)]
        return np.array(sums, float)[:, firsts.argsort()]

    @cached_property
    def _games(self) -> Tally:
        counts = map(int, self.counts)
        return tally(zip(self.game_ids.tolist(), self.totals.tolist(), counts, strict=True))

    def __getitem__(self, game: str) -> list[float]:
        return self._games[game]

    def __iter__(self) -> Iterator[str]:
        return iter(self._games)

    def __len__(self) -> int:
        return len(np.unique(self.game_ids))


def tally_rows(rows: Iterable[Mapping[str, Any]], name: str) -> Tally:
    """Tally one field of the rows that a result's `per_game` gives."""
    return tally((r["game_id"], r[name], r["positions"]) for r in rows if r[name] is not None)


def mean(games: Tally) -> float | None:
    """Return the sum of the totals over the sum of the counts."""
    if not games:
        return None
    totals, counts = zip(*games.values(), strict=True)
    return float(sum(totals) / sum(counts))


def estimate(games: Tally, metric: Metric) -> Estimate:
    """Return the metric's value and its 95% interval.

    >>> sweep = tally((opening, 2, 2) for opening in range(10))
    >>> round(estimate(sweep, Metric("score", "score", "%", interval="wilson")).low, 2)
    0.84
    """
    if not games:
        return Estimate(None)
    totals, counts = (
        games.columns() if isinstance(games, ArrayTally) else np.array([*games.values()]).T
    )
    if metric.interval == "wilson":
        return clustered_rate(totals, counts)
    [found] = clustered_means(totals[:, None], counts)
    return found.within(0, 1) if metric.is_fraction else found.within(metric.least, None)
