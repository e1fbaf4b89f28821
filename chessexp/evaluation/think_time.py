"""How well a player foresees the time that a person spent on each move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chessexp.datamodules.loading.game_rows import game_rows
from chessexp.evaluation.statistics import RESAMPLES, Estimate
from chessexp.evaluation.think_baseline import BASELINE_COLUMNS, Floats, baseline_seconds
from chessexp.notation.games import Game


@dataclass(frozen=True)
class GameTimes:
    """One value or row for each move of a game. NaN is unknown, or not predicted."""

    game_id: int
    spent: Floats
    facts: Floats  # the `BASELINE_COLUMNS`
    predicted: Floats

    @classmethod
    def of(cls, game: Game) -> "GameTimes":
        rows = game_rows([game])
        facts = np.stack([rows[name] for name in BASELINE_COLUMNS], 1, dtype=float)
        spent = np.where(np.isnan(facts).any(1), np.nan, rows["think_time"].astype(float))
        return cls(game.game_id, spent, facts, np.full(len(rows), np.nan))


def score_times(games: Sequence[GameTimes]) -> dict[str, Any]:
    """Return Pearson's r with the seconds spent: the player's, the baseline's, and the `gain`."""
    number = np.repeat(np.arange(len(games)), [len(game.spent) for game in games])
    table = np.concatenate([np.c_[game.spent, game.predicted, game.facts] for game in games])
    known = ~np.isnan(table).any(1)
    table, number = table[known], number[known]
    estimates = [Estimate(None)] * 3
    if len(table):
        ids = np.array([game.game_id for game in games], np.uint64)[number]
        baseline = baseline_seconds(table[:, 2:], table[:, 0], ids)
        estimates = _correlations(np.c_[table[:, :2], baseline], number)
    scores: dict[str, Any] = {"positions": len(table)}
    for name, estimate in zip(("correlation", "baseline", "gain"), estimates, strict=True):
        scores |= estimate.fields(name)
    return scores


def _correlations(seconds: Floats, game: NDArray[np.intp]) -> list[Estimate]:
    """Compare the last two of three columns with the first. The bootstrap draws whole games."""
    x = seconds - seconds[0]  # so that a constant column has no variance at all
    firsts = np.flatnonzero(np.diff(game, prepend=-1))
    sums = np.add.reduceat(np.c_[np.ones(len(x)), x, x * x, x * x[:, :1]], firsts)
    rng, games = np.random.default_rng(0), len(firsts)
    draws = (rng.integers(games, size=games) for _ in range(RESAMPLES))
    totals = np.array([sums.sum(0), *(np.bincount(draw, minlength=games) @ sums for draw in draws)])
    mean, square, product = np.split(totals[:, 1:] / totals[:, :1], 3, axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt(square - mean**2)
        _, own, baseline = ((product - mean * mean[:, :1]) / (spread * spread[:, :1])).T
        columns = own, baseline, own - baseline
    return [_estimate(values[0], values[1:] if games > 1 else values[:0]) for values in columns]


def _estimate(value: float, resampled: Floats) -> Estimate:
    if not np.isfinite(value):
        return Estimate(None)
    resampled = resampled[np.isfinite(resampled)]
    ends = np.percentile(resampled, [2.5, 97.5]).tolist() if len(resampled) else []
    return Estimate(float(value), *ends)
