"""From the scores of matches between levels to Elo ratings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

ELO_PER_LOGIT = 400 / math.log(10)


class Score(NamedTuple):
    player: int
    opponent: int
    points: float  # the player's
    games: int


def fit_elos(scores: Sequence[Score]) -> list[float]:
    """Return the likeliest rating of each player, the first being 0 (Bradley-Terry).

    Half a drawn game is added to each match, so that a clean sweep is a finite gap.

    >>> [round(elo) for elo in fit_elos([Score(1, 0, 760, 1000), Score(2, 1, 500, 1000)])]
    [0, 200, 200]
    """
    players, opponents, points, games = (np.array(column) for column in zip(*scores, strict=True))
    identity = np.eye(max(players.max(), opponents.max()) + 1)
    design = (identity[players] - identity[opponents])[:, 1:]
    points, games = points + 0.25, games + 0.5
    logits = np.zeros(design.shape[1])
    for _ in range(100):  # Newton's method, in steps of at most one logit
        expected = 1 / (1 + np.exp(-design @ logits))
        curvature = design.T @ (design * (games * expected * (1 - expected))[:, None])
        step = np.linalg.solve(curvature, design.T @ (points - games * expected))
        logits += step / max(np.abs(step).max(), 1)
    return [0.0, *(ELO_PER_LOGIT * logits).tolist()]


def surplus(gaps: Sequence[float], results: Sequence[tuple[float, int]]) -> float:
    """Return what to take off every supposed lead for the points of these games to be expected.

    >>> round(surplus([300], [(760, 1000)]))
    100
    """
    points, games = np.array(results, float).T

    def excess(shift: float) -> float:
        expected = 1 / (1 + np.exp((shift - np.array(gaps)) / ELO_PER_LOGIT))
        return float(np.sum((games + 0.5) * expected - points - 0.25))

    return float(brentq(excess, min(gaps) - 4000, max(gaps) + 4000))


def rising(elos: Sequence[float], least_gain: float = 20) -> list[int]:
    """Return the levels that are stronger than every cheaper one.

    >>> rising([0, 200, 150, 205, 400])
    [0, 1, 4]
    """
    kept = [0]
    for index, elo in enumerate(elos):
        if elo >= elos[kept[-1]] + least_gain:
            kept.append(index)
    return kept


def elo_at_rate(elos: Sequence[float], rates: Sequence[float], wanted: float) -> float | None:
    """Return where a rate that falls with strength passes `wanted`; None if it does not fall.

    A line through the logarithms evens out the noise of each level's own rate.

    >>> round(elo_at_rate([0, 200, 400], [0.16, 0.08, 0.04], 0.08))
    200
    """
    if wanted <= 0 or min(rates) <= 0 or len(set(elos)) < 2:
        return None
    slope, start = np.polyfit(elos, np.log(rates), 1)
    return float((math.log(wanted) - start) / slope) if slope < 0 else None
