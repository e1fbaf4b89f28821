"""How long people think, from nothing but the clock, the time control and the ply."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize

BASELINE_COLUMNS = ("clock", "base_seconds", "increment_seconds", "ply")
FOLDS = 5
_PENALTY = 100  # on the squared weights, so that a few games stay near the rule of thumb

Floats = NDArray[np.float64]


def baseline_seconds(facts: Floats, seconds: Floats, game_ids: NDArray[np.uint64]) -> Floats:
    """Predict each move's `seconds` from its `BASELINE_COLUMNS`, fitted on other games only.

    It is a Poisson regression on splines, which corrects a rule of thumb: a 30th of the clock,
    and the increment.
    """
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
    for fold in np.unique(folds):
        inside = folds == fold
        others = features[~inside], rule[~inside], seconds[~inside]
        corrections[inside] = features[inside] @ _fit(*others)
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
