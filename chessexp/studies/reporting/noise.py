"""How much of a difference can be luck: of the seeds, of the games, and of looking many times."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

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

    Bonferroni's rule would leave nothing to see with the two degrees of freedom of three seeds, so
    the noise of a run is pooled over all configurations. A comparison whose own runs are noisier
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
