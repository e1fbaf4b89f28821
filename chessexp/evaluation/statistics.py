"""The 95% intervals that every measure comes with."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959964  # the normal distribution's 97.5th percentile
RESAMPLES = 1000
FEWEST_GAMES_FOR_BOOTSTRAP = 10  # over fewer, its interval is much too narrow
UNBOUNDED_ELO = 9999.0  # stands for infinity, which JSON lacks


class Estimate(NamedTuple):
    """A value and its 95% interval; None where there is too little data."""

    value: float | None
    low: float | None = None
    high: float | None = None

    def fields(self, name: str) -> dict[str, float | None]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def within(self, least: float | None, most: float | None) -> "Estimate":
        """Cut the interval to the values that are possible."""
        if self.low is None or self.high is None:
            return self
        low = self.low if least is None else max(self.low, float(least))
        return Estimate(self.value, low, self.high if most is None else min(self.high, float(most)))


def wilson(rate: float, trials: float) -> tuple[float, float]:
    """Return Wilson's interval, which unlike the normal one keeps its width at 0% and 100%.

    >>> [round(end, 3) for end in wilson(1.0, 10)]
    [0.722, 1.0]
    """
    pull = Z**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    radius = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return (centre - radius if rate > 0 else 0.0), (centre + radius if rate < 1 else 1.0)


def clustered_rate(successes: ArrayLike, trials: ArrayLike) -> Estimate:
    """Estimate a rate from each cluster's successes and trials, such as an opening's points.

    Treating draws as coin flips overstates the variance, so Wilson's interval over the trials is
    safe unless those of a cluster tend to end alike. Then they count as fewer trials.
    """
    totals, sizes = np.asarray(successes, float), np.asarray(trials, float)
    effective = float(sizes.sum())
    rate = float(totals.sum()) / effective
    if (variance := float(np.square(totals - rate * sizes).sum()) / effective**2) > 0:
        effective = min(effective, rate * (1 - rate) / variance)
    return Estimate(rate, *wilson(rate, effective))


def clustered_means(sums: ArrayLike, counts: ArrayLike) -> list[Estimate]:
    """Estimate K means per item from each cluster's sums (G, K) and number of items (G,).

    Positions of one game are alike, so the bootstrap draws whole games. Too few games for that
    get Student's interval, and a single one gets none.
    """
    sizes = np.asarray(counts, float)
    totals, sizes = np.asarray(sums, float)[sizes > 0], sizes[sizes > 0]
    if not (games := len(sizes)):
        return [Estimate(None)] * totals.shape[1]
    means = totals.sum(0) / sizes.sum()
    if games == 1:
        return [Estimate(mean) for mean in means.tolist()]
    if games < FEWEST_GAMES_FOR_BOOTSTRAP:
        from scipy.special import stdtrit  # slow to import

        errors = np.std(totals - np.outer(sizes, means), axis=0, ddof=1) * games**0.5 / sizes.sum()
        radii = stdtrit(games - 1, 0.975) * errors
        lows, highs = means - radii, means + radii
    else:
        resampled = bootstrap_sums(np.c_[sizes, totals])
        lows, highs = np.percentile(resampled[:, 1:] / resampled[:, :1], [2.5, 97.5], axis=0)
    return [Estimate(*row) for row in np.c_[means, lows, highs].tolist()]


def bootstrap_sums(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the column sums of each of `RESAMPLES` draws of the rows, with replacement."""
    rng, games = np.random.default_rng(0), len(rows)
    at_once, sums = max(1, 1_000_000 // games), []  # bounds the memory
    for start in range(0, RESAMPLES, at_once):
        draws = rng.integers(games, size=(min(at_once, RESAMPLES - start), games))
        cells = draws + games * np.arange(len(draws))[:, None]
        sums.append(np.bincount(cells.ravel(), minlength=draws.size).reshape(draws.shape) @ rows)
    return np.concatenate(sums)


def elo_difference(score: Estimate, games: int) -> Estimate:
    """Turn a score into Elo. A clean sweep counts as a quarter of a point short of one."""
    assert score.value is not None
    assert score.low is not None
    assert score.high is not None
    finite = min(max(score.value, 0.25 / games), 1 - 0.25 / games)
    return Estimate(_elo(finite), _elo(score.low), _elo(score.high))


def _elo(score: float) -> float:
    if score in (0, 1):
        return math.copysign(UNBOUNDED_ELO, score - 0.5)
    return 400 * math.log10(score / (1 - score))
