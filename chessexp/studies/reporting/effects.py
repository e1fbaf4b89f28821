"""A paired difference between two configurations, with an interval over both games and seeds.

Seeds and games are crossed random effects: every seed's model meets the same games, so more
seeds do not average away the variance of the games, nor more games that of the seeds.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

CONFIDENCE = 0.95

Tally = tuple[float, float]  # one game's total, and how many positions or answers it is over
POWER = 0.8
MOST_SEEDS = 100


class Noise(NamedTuple):
    """The variances of the mean of a table of seeds by games."""

    seeds: int
    games: int
    seed_variance: float
    game_variance: float
    shared: float  # the noise of one model in one game, which both variances contain
    run_weight: float  # the mean's variance, if that of each run behind it were 1

    @classmethod
    def of(cls, differences: NDArray[np.float64], pairs_of_each_seed: Iterable[int]) -> Self:
        seeds, games = differences.shape
        by_seed, by_game = differences.mean(axis=1), differences.mean(axis=0)
        seed_variance = by_seed.var(ddof=1) / seeds if seeds > 1 else 0.0
        game_variance = by_game.var(ddof=1) / games if games > 1 else 0.0
        shared = 0.0
        if seeds > 1 and games > 1:
            residuals = differences - by_seed[:, None] - by_game + differences.mean()
            shared = (residuals**2).sum() / ((seeds - 1) * (games - 1) * seeds * games)
        run_weight = sum(2 / pairs for pairs in pairs_of_each_seed) / seeds**2
        return cls(seeds, games, seed_variance, game_variance, shared, run_weight)

    def margin(self, quantile: float) -> float:
        """Return the half-width of an interval.

        Each source of variance gets the t quantile of its own degrees of freedom. Satterthwaite's
        rule gives narrower intervals, which cover too seldom with two or three seeds.
        """
        seed_t, game_t = (stdtrit(max(n - 1, 1), quantile) for n in (self.seeds, self.games))
        games_alone = max(self.game_variance - self.shared, 0)
        both = seed_t**2 * self.seed_variance + game_t**2 * games_alone
        # Seeds that agree by chance must not make it narrower than the games alone allow.
        return float(np.sqrt(max(both, game_t**2 * self.game_variance)))

    def with_seeds(self, seeds: int) -> "Noise":
        """Return what to expect of that many seeds on the same games."""
        shrink = self.seeds / seeds
        game_variance = max(self.game_variance - self.shared, 0) + self.shared * shrink
        variances = (self.seed_variance * shrink, game_variance, self.shared * shrink)
        return Noise(seeds, self.games, *variances, self.run_weight * shrink)


class Family(NamedTuple):
    """Comparisons on one metric, whose intervals must all hold at once.

    Bonferroni has too little power with the two degrees of freedom of three seeds, so the
    variance of a run is pooled over all configurations. A comparison whose own runs are noisier
    than the pool keeps its own, unadjusted interval where that is the wider.
    """

    run_variance: float
    freedom: int
    error: float  # the chance that any of the intervals misses
    comparisons: int

    @classmethod
    def of(cls, values: Sequence[Mapping[int, float]], error: float, comparisons: int) -> Self:
        """Pool what neither configuration nor seed explains. `values` has each one's by seed."""
        cells = [(row, *cell) for row, by_seed in enumerate(values) for cell in by_seed.items()]
        rows, seeds, scores = map(np.array, zip(*cells, strict=True))
        design = np.hstack([labels[:, None] == np.unique(labels) for labels in (rows, seeds)])
        fit, _, rank, _ = np.linalg.lstsq(design.astype(float), scores)
        freedom = len(scores) - int(rank)
        variance = float(((scores - design @ fit) ** 2).sum()) / max(freedom, 1)
        return cls(variance, freedom, error, max(comparisons, 1))

    def margin(self, noise: Noise) -> float:
        pooled = noise._replace(
            seeds=self.freedom + 1, seed_variance=self.run_variance * noise.run_weight
        )
        tail = self.error / 2
        return max(pooled.margin(1 - tail / self.comparisons), noise.margin(1 - tail))

    def seeds_to_show(self, difference: float, noise: Noise) -> int | None:
        """Return the fewest seeds that would show it four times in five, up to `MOST_SEEDS`."""
        if noise.seeds < 2:
            return None
        # A few seeds can agree by chance, so plan for no less than the pool's noise.
        planned = max(noise.seed_variance, self.run_variance * noise.run_weight)
        for seeds in range(noise.seeds + 1, MOST_SEEDS + 1):
            larger = noise._replace(seed_variance=planned).with_seeds(seeds)
            family = self._replace(freedom=self.freedom * (seeds - 1) // (noise.seeds - 1))
            if family.margin(larger) + larger.margin(POWER) < abs(difference):
                return seeds
        return None


@dataclass(frozen=True)
class Score:
    """One run's value of one metric, with its tallies by game where they were kept."""

    value: float
    games: Mapping[str, Tally] | None = None

    @classmethod
    def from_games(cls, games: Mapping[str, Tally]) -> Self:
        total, count = map(sum, zip(*games.values(), strict=True))
        return cls(float(total / count), games)

    def by_game(self, games: list[str]) -> NDArray[np.float64]:
        """Return one number a game, whose mean is the score and whose variance is the ratio's."""
        if not games:
            return np.array([self.value])
        return self._by_own_games if games == self.game_names else self._spread_over(games)

    @cached_property
    def game_names(self) -> list[str]:
        return sorted(self.games or ())

    @cached_property
    def _by_own_games(self) -> NDArray[np.float64]:
        return self._spread_over(self.game_names)

    def _spread_over(self, games: Sequence[str]) -> NDArray[np.float64]:
        tallies = self.games or {}
        totals, counts = np.array([tallies.get(game, (0, 0)) for game in games], float).T
        return self.value + (totals - self.value * counts) / counts.mean()


# A seed has one pair of scores for each setting of the other factors.
PairsBySeed = Sequence[Sequence[tuple[Score, Score]]]


@dataclass(frozen=True)
class Effect:
    """`low`, `high` and `detectable` are None where no variation was seen to judge them by."""

    difference: float
    low: float | None
    high: float | None
    detectable: float | None  # the true difference that would be found 4 times in 5
    seeds: int
    games: int  # 0 where the interval counts seeds only
    by_seed: list[float] = field(default_factory=list, compare=False)

    @property
    def detected(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def paired_effect(
    pairs_by_seed: PairsBySeed, *, is_fraction: bool = False, family: Family | None = None
) -> Effect:
    """Return the mean of first minus second. With a `family`, its intervals hold all together."""
    differences = _differences(pairs_by_seed)
    seeds, games = len(differences), differences.shape[1] if differences.shape[1] > 1 else 0
    difference, by_seed = float(differences.mean()), differences.mean(axis=1).tolist()
    if differences.size == 1:
        return Effect(difference, None, None, None, seeds, 0, by_seed)
    noise = Noise.of(differences, map(len, pairs_by_seed))
    margin = family.margin(noise) if family else noise.margin((1 + CONFIDENCE) / 2)
    if is_fraction and games and np.ptp(differences) < 1e-12:
        # Two players that lose every game look exactly alike. The rule of three bounds the
        # share of games that could have gone otherwise.
        margin = max(margin, 3 / games)
    if margin < 1e-12:  # a tie throughout says nothing of how large a difference could be seen
        if abs(difference) < 1e-12:
            return Effect(0.0, 0.0, 0.0, None, seeds, games, by_seed)
        return Effect(difference, None, None, None, seeds, games, by_seed)
    limit = 1.0 if is_fraction else np.inf
    ends = [difference - margin, difference + margin, margin + noise.margin(POWER)]
    low, high, detectable = np.clip(ends, -limit, limit).tolist()
    return Effect(difference, low, high, detectable, seeds, games, by_seed)


def mean_interval(
    scores: Sequence[Score], *, is_fraction: bool = False, least: float | None = None
) -> dict[str, float | None]:
    """Return `low` and `high` of the mean of a player's seeds, over both games and seeds."""
    zero = Score(0.0, dict.fromkeys(games_of(scores), (0, 1)))
    effect = paired_effect([[(score, zero)] for score in scores], is_fraction=is_fraction)
    least = 0.0 if is_fraction else least
    if effect.low is None or least is None:
        return {"low": effect.low, "high": effect.high}
    return {"low": max(effect.low, least), "high": effect.high}


def seeds_to_settle(pairs_by_seed: PairsBySeed, family: Family) -> int | None:
    """Return the seeds in all that would show the difference, if it is as large as it looks."""
    differences = _differences(pairs_by_seed)
    return family.seeds_to_show(differences.mean(), Noise.of(differences, map(len, pairs_by_seed)))


def more_games_would_help(pairs_by_seed: PairsBySeed) -> bool:
    """Tell whether the games' variance outweighs the seeds', once there are `MOST_SEEDS`."""
    noise = Noise.of(_differences(pairs_by_seed), map(len, pairs_by_seed)).with_seeds(MOST_SEEDS)
    return bool(noise.game_variance > noise.seed_variance - noise.shared and noise.games > 1)


def games_of(scores: Sequence[Score]) -> list[str]:
    """Return the games behind the scores, or none if they cannot show the variance of the games."""
    games = scores[0].game_names
    if any(score.game_names != games for score in scores):
        games = sorted({game for score in scores for game in score.game_names})
    return games if len(games) > 1 and all(score.games for score in scores) else []


def _differences(pairs_by_seed: PairsBySeed) -> NDArray[np.float64]:
    """Return a table of seeds by games, or of seeds by 1."""
    games = games_of([score for pairs in pairs_by_seed for pair in pairs for score in pair])
    return np.array(
        [
            np.mean([first.by_game(games) - second.by_game(games) for first, second in pairs], 0)
            for pairs in pairs_by_seed
        ]
    )
