"""How well a player predicts a person's time on each move, beside a baseline from the clock."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize

from chessexp.datamodules.loading.game_rows import game_rows
from chessexp.evaluation.statistics import FEWEST_GAMES_FOR_BOOTSTRAP, Estimate, bootstrap_sums
from chessexp.notation.games import Game

BASELINE_COLUMNS = ("clock", "base_seconds", "increment_seconds", "ply")
FOLDS = 5
FITTED_GAMES = 2000
_PENALTY = 100  # on the squared weights, so that a few games stay near the rule of thumb

Floats = NDArray[np.float64]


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


class TimeScores:
    """Reduces each game to ten sums. The baseline is fitted on the first `FITTED_GAMES`."""

    def __init__(self) -> None:
        self._waiting: list[GameTimes] = []
        self._sums: list[Floats] = []
        self._weights: dict[int, Floats] = {}
        self._origin: Floats | None = None

    def add(self, game: GameTimes) -> None:
        if not np.isnan(game.spent + game.predicted).all():
            self._waiting.append(game)
        if len(self._waiting) == FITTED_GAMES:
            self._reduce()

    def _reduce(self) -> None:
        games, self._waiting = self._waiting, []
        number = np.repeat(np.arange(len(games)), [len(game.spent) for game in games])
        table = np.concatenate([np.c_[game.spent, game.predicted, game.facts] for game in games])
        known = ~np.isnan(table).any(1)
        table, number = table[known], number[known]
        ids = np.array([game.game_id for game in games], np.uint64)[number]
        baseline = baseline_seconds(table[:, 2:], table[:, 0], ids, self._weights)
        seconds = np.c_[table[:, :2], baseline]
        if self._origin is None:
            self._origin = seconds[0].copy()  # so that a constant column has no variance at all
        x, firsts = seconds - self._origin, np.flatnonzero(np.diff(number, prepend=-1))
        self._sums.append(np.add.reduceat(np.c_[np.ones(len(x)), x, x * x, x * x[:, :1]], firsts))

    def to_json(self) -> dict[str, Any]:
        """Return Pearson's r with the seconds spent: the player's, the baseline's, the `gain`."""
        if self._waiting:
            self._reduce()
        sums = np.concatenate([np.empty((0, 10)), *self._sums])
        estimates = _correlations(sums) if len(sums) else [Estimate(None)] * 3
        scores: dict[str, Any] = {"positions": int(sums[:, 0].sum())}
        for name, estimate in zip(("correlation", "baseline", "gain"), estimates, strict=True):
            scores |= estimate.fields(name)
        return scores


def _correlations(sums: Floats) -> list[Estimate]:
    """Compare the two predictions with the seconds spent. The bootstrap draws whole games."""
    is_enough = len(sums) >= FEWEST_GAMES_FOR_BOOTSTRAP
    totals = np.array([sums.sum(0), *(bootstrap_sums(sums) if is_enough else [])])
    mean, square, product = np.split(totals[:, 1:] / totals[:, :1], 3, axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt(square - mean**2)
        _, own, baseline = ((product - mean * mean[:, :1]) / (spread * spread[:, :1])).T
        columns = own, baseline, own - baseline
    return [_estimate(values[0], values[1:]) for values in columns]


def _estimate(value: float, resampled: Floats) -> Estimate:
    if not np.isfinite(value):
        return Estimate(None)
    resampled = resampled[np.isfinite(resampled)]
    ends = np.percentile(resampled, [2.5, 97.5]).tolist() if len(resampled) else []
    return Estimate(float(value), *ends)


def baseline_seconds(
    facts: Floats,
    seconds: Floats,
    game_ids: NDArray[np.uint64],
    weights: dict[int, Floats] | None = None,
) -> Floats:
    """Predict each move's `seconds` from its `BASELINE_COLUMNS`, fitted on other games only.

    It is a Poisson regression on splines, which corrects a rule of thumb: a 30th of the clock,
    and the increment. `weights` keeps each fold's fit for later calls.
    """
    weights = {} if weights is None else weights
    clock, base, increment, ply = facts.T
    clock = clock.clip(min=0)
    plies = _spline(ply, [0, 4, 10, 16, 24, 36, 50, 70, 100, 140])
    left = _spline(clock / (base + 1), [0, 0.1, 0.25, 0.5, 0.7, 0.85, 0.95, 1, 1.2])
    length = _spline(np.log1p(base + 40 * increment), np.log([30, 180, 300, 600, 1800, 7200]))
    splines = [
        *(plies, left, length, _spline(increment, [0, 1, 3, 10, 30])),
        _spline(np.log1p(clock), np.arange(10)),
        *(_product(*pair) for pair in ((plies, left), (plies, length), (left, length))),
    ]
    features = sparse.hstack(splines, format="csr")
    rule = np.log(clock / 30 + increment + 0.1)
    corrections = np.zeros_like(rule)
    folds = game_ids // np.uint64(100) % np.uint64(FOLDS)  # the last two digits name the split
    for fold in np.unique(folds).tolist():
        inside = folds == fold
        if fold not in weights:
            weights[fold] = _fit(features[~inside], rule[~inside], seconds[~inside])
        corrections[inside] = features[inside] @ weights[fold]
    predicted: Floats = np.minimum(np.exp(rule + corrections), clock)
    return predicted


def _fit(features: sparse.csr_array, offsets: Floats, seconds: Floats) -> Floats:
    # In units of each weight's own curvature, which saves most of the iterations.
    scale = (features.power(2).T @ seconds + _PENALTY) ** -0.5

    def loss(scaled: Floats) -> tuple[float, Floats]:
        weights = scale * scaled
        logs = offsets + features @ weights
        means = np.exp(logs)
        value = (means - seconds * logs).sum() + _PENALTY * weights @ weights / 2
        return value, scale * (features.T @ (means - seconds) + _PENALTY * weights)

    found = minimize(loss, np.zeros_like(scale), jac=True, method="L-BFGS-B", tol=1e-7)
    weights: Floats = scale * found.x
    return weights


def _spline(values: Floats, knots: list[float] | NDArray[Any]) -> sparse.csr_array:
    """Share each value between its two nearest knots."""
    return sparse.csr_array(np.stack([np.interp(values, knots, y) for y in np.eye(len(knots))], 1))


def _product(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    return sparse.hstack([second.multiply(first[:, [n]]) for n in range(first.shape[1])])
