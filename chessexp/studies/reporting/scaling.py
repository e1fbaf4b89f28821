"""Loss against parameters, positions and compute: loss = floor + scale * x ** -exponent."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from statistics import mean
from typing import Any

import numpy as np
from scipy.special import stdtrit

from chessexp.config.section import flatten
from chessexp.studies.reporting.comparisons import Row
from chessexp.studies.reporting.effects import CONFIDENCE, Score, games_of
from chessexp.studies.study_runs import Run, Study

LOSSES = ("log_loss", "val/loss")  # the first that every run has
LEAST_RANGE = 1.5  # sizes that differ by a smaller ratio count as one size
EXPONENTS = np.geomspace(0.005, 3, 1500)

Seeds = Sequence[Run]  # of one configuration


def find_scaling_laws(study: Study) -> list[Row]:
    """Return a law for each axis that varies, and each set of configurations alike in all else."""
    runs = study.runs
    configurations: list[Seeds] = [own.runs for own in study.configurations if own.runs]
    losses = filter(study.comparable.__contains__, LOSSES)
    key = next((key for key in losses if all(key in run.scores for run in runs)), None)
    if key is None or not all(all(_amounts([run]).values()) for run in runs):
        return []
    scaling = {factor for factor in runs[0].levels if _scales(factor, configurations)}
    laws = []
    for axis, held in (("parameters", "positions"), ("positions", "parameters"), ("compute", None)):
        series = defaultdict(list)
        for seeds in configurations:
            kept = held and f"{_amounts(seeds)[held]:.1e}"
            series[repr((_kind(seeds[0], scaling), kept))].append(seeds)
        for members in series.values():
            if held is None and _varies(members, "parameters") and _varies(members, "positions"):
                members = _frontier(members, key)
            if scaling and _varies(members, axis):
                laws.append(_law(axis, key, sorted(members, key=lambda m: _amounts(m)[axis])))
    return laws


def _amounts(seeds: Seeds) -> dict[str, float]:
    parameters = mean(run.summary.get("parameters") or 0 for run in seeds)
    positions = mean(run.summary.get("positions_seen") or 0 for run in seeds)
    return {"parameters": parameters, "positions": positions, "compute": parameters * positions}


def _varies(members: Sequence[Seeds], axis: str) -> bool:
    amounts = [_amounts(seeds)[axis] for seeds in members]
    return max(amounts) >= LEAST_RANGE * min(amounts)


def _scales(factor: str, configurations: Sequence[Seeds]) -> bool:
    """Say whether this factor alone makes one architecture larger, or its budget longer."""
    whole = [c for c in configurations if not any(run.summary.get("stopped_early") for run in c)]
    return any(
        first[0].levels | {factor: ""} == second[0].levels | {factor: ""}
        and first[0].summary["model"] == second[0].summary["model"]
        and any(_varies([first, second], axis) for axis in ("parameters", "positions"))
        for first, second in combinations(whole, 2)
    )


def _kind(run: Run, scaling: set[str]) -> list[Any]:
    """Return what runs on one curve share. An arm may change more than the size."""
    settings = [
        (key, value)
        for key, value in sorted(flatten(run.config).items())
        if key.startswith(("data.filter.", "optim.name"))
        or (key.startswith("model.") and isinstance(value, bool | str))
    ]
    others = [level for factor, level in run.levels.items() if factor not in scaling]
    return [run.summary["model"], others, settings]


def _frontier(members: Sequence[Seeds], key: str) -> list[Seeds]:
    """Return the configurations that no other beats with as little compute."""

    def cost_and_loss(seeds: Seeds) -> tuple[float, float]:
        return float(f"{_amounts(seeds)['compute']:.1e}"), _loss(seeds, key)

    frontier: list[Seeds] = []
    for seeds in sorted(members, key=cost_and_loss):
        if not frontier or _loss(seeds, key) < _loss(frontier[-1], key):
            frontier.append(seeds)
    return frontier


def _loss(seeds: Seeds, key: str) -> float:
    return mean(run.scores[key].value for run in seeds)


def _law(axis: str, key: str, members: Sequence[Seeds]) -> Row:
    amounts = [_amounts(seeds)[axis] for seeds in members]
    scores = [[run.scores[key] for run in seeds] for seeds in members]
    shared = dict(members[0][0].levels)
    for seeds in members:
        shared = {f: level for f, level in shared.items() if seeds[0].levels[f] == level}
    return {
        "axis": axis,
        "metric": key,
        "levels": shared,
        "configurations": [seeds[0].configuration for seeds in members],
        "amounts": amounts,
        "losses": [[score.value for score in point] for point in scores],
        **fit_power_law(amounts, scores),
    }


def fit_power_law(amounts: Sequence[float], scores: Sequence[Sequence[Score]]) -> Row:
    """Fit by generalised least squares. The exponent's interval is its profile likelihood's.

    Exponent and floor trade off along a curved valley, where a symmetric interval is wrong.
    """
    law: Row = dict.fromkeys(("exponent", "low", "high", "floor", "scale"))
    if len({f"{amount:.1e}" for amount in amounts}) < 3:
        return law
    covariance, freedom = _covariance(scores)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    losses = whiten @ [mean(score.value for score in point) for point in scores]
    ones, unit = whiten.sum(axis=1), min(amounts)
    powers = (np.array(amounts) / unit) ** -EXPONENTS[:, None] @ whiten.T  # (exponents, points)
    beyond_floor = powers - np.outer(powers @ ones, ones) / (ones @ ones)
    scales = np.maximum(beyond_floor @ losses / (beyond_floor**2).sum(1), 0)
    floors = np.maximum((losses - scales[:, None] * powers) @ ones / (ones @ ones), 0)
    scales = np.where(floors > 0, scales, powers @ losses / (powers**2).sum(1))
    misfits = ((losses - np.outer(floors, ones) - scales[:, None] * powers) ** 2).sum(1)
    best, spare = int(misfits.argmin()), len(amounts) - 3
    if scales[best] <= 0:  # the loss does not fall
        return law
    exponent = float(EXPONENTS[best])
    law |= {"exponent": exponent, "floor": floors[best], "scale": scales[best] * unit**exponent}
    if freedom or spare:
        # Points that stray from the curve by more than their own noise widen the interval.
        excess = max(misfits[best] / spare if spare else 0, 1 if freedom else 0)
        allowed = stdtrit(freedom or spare, (1 + CONFIDENCE) / 2) ** 2 * excess
        first, last = np.flatnonzero(misfits <= misfits[best] + allowed)[[0, -1]]
        law["low"] = EXPONENTS[first - 1] if first else 0.0
        law["high"] = EXPONENTS[last + 1] if last + 1 < len(EXPONENTS) else None
    return {name: None if value is None else float(value) for name, value in law.items()}


def _covariance(scores: Sequence[Sequence[Score]]) -> tuple[Any, int]:
    """Return that of the points' means, and the seeds' degrees of freedom: 0 if they show none."""
    counts = np.array([len(point) for point in scores])
    squares = sum(len(point) * np.var([score.value for score in point]) for point in scores)
    if squares < 1e-20:
        return np.eye(len(scores)), 0
    freedom = int((counts - 1).sum())
    covariance = np.diag(squares / freedom / counts)
    if games := games_of([score for point in scores for score in point]):
        by_game = [np.mean([score.by_game(games) for score in point], 0) for point in scores]
        covariance += np.cov(by_game) / len(games)
    return covariance, freedom
