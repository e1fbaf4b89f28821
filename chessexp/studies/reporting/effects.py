"""A paired difference between two configurations, with an interval over both games and seeds.

Seeds and games are crossed random effects: every seed's model meets the same games, so more
seeds do not average away the luck of the games, nor more games the luck of the seeds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

CONFIDENCE = 0.95
POWER = 0.8

Tally = tuple[float, float]  # one game's total, and how many positions or answers it is over


@dataclass(frozen=True)
class Score:
    """One run's value of one metric, with its tallies by game where they were kept."""

    value: float
    games: Mapping[str, Tally] | None = None

    @classmethod
    def from_games(cls, games: Mapping[str, Tally]) -> Self:
        total, count = np.sum(list(games.values()), axis=0)
        return cls(float(total / count), games)


@dataclass(frozen=True)
class Effect:
    """`low`, `high` and `detectable` are None where no variation was seen to judge them by."""

    difference: float
    low: float | None
    high: float | None
    detectable: float | None  # the true difference that would be found 4 times in 5
    seeds: int
    games: int  # 0 where the interval counts seeds only

    @property
    def detected(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def paired_effect(
    pairs_by_seed: Sequence[Sequence[tuple[Score, Score]]], *, is_fraction: bool = False
) -> Effect:
    """Return the mean of first minus second. A seed has one pair for each setting of the rest."""
    scores = [score for pairs in pairs_by_seed for pair in pairs for score in pair]
    games = sorted({game for score in scores for game in score.games or ()})
    if len(games) < 2 or any(score.games is None for score in scores):
        games = []
    differences = np.array(  # (seeds, games), or (seeds, 1)
        [
            np.mean(
                [_by_game(first, games) - _by_game(second, games) for first, second in pairs], 0
            )
            for pairs in pairs_by_seed
        ]
    )
    difference, seeds = float(differences.mean()), len(differences)
    if differences.size == 1:
        return Effect(difference, None, None, None, seeds, 0)
    margin = _margin(differences, (1 + CONFIDENCE) / 2)
    if is_fraction and games and np.ptp(differences) < 1e-12:
        # Two players that lose every game look exactly alike. The rule of three bounds the
        # share of games that could have gone otherwise.
        margin = 3 / len(games)
    if margin < 1e-12:  # a tie throughout says nothing of how large a difference could be seen
        if abs(difference) < 1e-12:
            return Effect(0.0, 0.0, 0.0, None, seeds, len(games))
        return Effect(difference, None, None, None, seeds, len(games))
    limit = 1.0 if is_fraction else np.inf
    ends = [difference - margin, difference + margin, margin + _margin(differences, POWER)]
    low, high, detectable = np.clip(ends, -limit, limit).tolist()
    return Effect(difference, low, high, detectable, seeds, len(games))


def _by_game(score: Score, games: Sequence[str]) -> NDArray[np.float64]:
    """Return one number a game, whose mean is the score and whose variance is the ratio's."""
    if not games or score.games is None:
        return np.array([score.value])
    totals, counts = np.array([score.games.get(game, (0, 0)) for game in games], float).T
    return score.value + (totals - score.value * counts) / counts.mean()


def _margin(differences: NDArray[np.float64], quantile: float) -> float:
    """Return the half-width for the mean of a table of seeds by games.

    Each source of variance gets the t quantile of its own degrees of freedom. Pooling them by
    Satterthwaite's rule gives narrower intervals, which cover too seldom with two or three seeds.
    """
    seeds, games = differences.shape
    by_seed, by_game = differences.mean(axis=1), differences.mean(axis=0)
    seed_variance = by_seed.var(ddof=1) / seeds if seeds > 1 else 0.0
    game_variance = by_game.var(ddof=1) / games if games > 1 else 0.0
    shared = 0.0  # the noise of one model in one game, which both variances contain
    if seeds > 1 and games > 1:
        residuals = differences - by_seed[:, None] - by_game + differences.mean()
        shared = (residuals**2).sum() / ((seeds - 1) * (games - 1) * seeds * games)
    seed_t, game_t = (stdtrit(max(count - 1, 1), quantile) for count in (seeds, games))
    both = seed_t**2 * seed_variance + game_t**2 * max(game_variance - shared, 0)
    # Seeds that agree by chance must not make it narrower than the games alone allow.
    return float(np.sqrt(max(both, game_t**2 * game_variance)))
