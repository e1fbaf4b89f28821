"""How often the report is wrong about studies whose truth is known.

The tests run a few cases. For all of them: python -m tests.studies.known_truth 600
"""

import itertools
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from chessexp.evaluation.judging import Judgement
from chessexp.studies.reporting.answer import find_best
from chessexp.studies.reporting.comparisons import (
    INTERACTION,
    choose_contrasts,
    find_interactions,
)
from chessexp.studies.reporting.effects import Score
from chessexp.studies.reporting.scaling import fit_power_law
from chessexp.studies.study_runs import Run, Study

GAMES = [str(game) for game in range(30)]
METRICS = ("top1", "top1_winner", "top1_loser")
SUMMARY = {"model": "squares", "positions_seen": 1000}
JUDGED = {"games": len(GAMES), "positions": 2000, "skip_plies": 10}


def made_up(rng, truth, seeds=3, by_seed=0.005, by_game=0.01, metrics=METRICS[:1], shared=0.005):
    """Return a grid with the shape of `truth`. Each metric has noise of its own.

    `by_seed` is the spread of a run around its configuration, and may differ between them.
    `by_game` is how much a game suits a configuration, under every seed.
    `shared` is how much a seed suits every configuration.
    """
    truth, runs = np.asarray(truth, float), []
    by_seed = np.broadcast_to(by_seed, truth.shape)
    levels = {f"f{axis}": list(map(str, range(size))) for axis, size in enumerate(truth.shape)}
    lengths = rng.integers(20, 120, len(GAMES))
    common = 0.4 + rng.normal(0, 0.05, len(GAMES)) + rng.normal(0, shared, (seeds, 1))
    for place in itertools.product(*map(range, truth.shape)):
        shape = len(metrics), seeds, len(GAMES)
        rates = common + truth[place] + rng.normal(0, by_game, (len(metrics), 1, len(GAMES)))
        rates += rng.normal(0, by_seed[place], (*shape[:2], 1)) + rng.normal(0, 0.01, shape)
        for seed in range(seeds):
            tallies = {
                key: dict(zip(GAMES, np.c_[own[seed] * lengths, lengths].tolist(), strict=True))
                for key, own in zip(metrics, rates, strict=True)
            }
            own_levels = dict(zip(levels, map(str, place), strict=True))
            run = Run(Path(), own_levels, {"seed": seed}, SUMMARY)
            vars(run)["judgements"] = {
                "move_matching": Judgement(None, None, {}, None, JUDGED, tallies)
            }
            runs.append(run)
    return Study("made up", levels, dict.fromkeys(levels, "0"), runs)


def with_lost_runs(rng, truth, seeds):
    """Return a study in which seeds differ widely, and one run in five is unfinished or failed."""
    study = made_up(rng, truth, seeds, shared=0.02)
    fates = rng.choice([None, "unfinished", "diverged"], len(study.runs), p=[0.8, 0.15, 0.05])
    fates[rng.integers(len(fates))] = None
    kept = [run for run, fate in zip(study.runs, fates, strict=True) if not fate]
    lost = [
        replace(run, summary=SUMMARY | {"step": 1}, entry={"name": "", "folder": ""}, reason=fate)
        for run, fate in zip(study.runs, fates, strict=True)
        if fate
    ]
    return replace(study, runs=kept, lost=lost)


def winners_with_lost_runs(trials, truth, seeds=3):
    """Return how often a false winner is named, and how often the true one."""
    rng, counts = np.random.default_rng(trials), np.zeros(2)
    truly_best = {f"f0={index}" for index, value in enumerate(truth) if value == max(truth)}
    for _ in range(trials):
        best = find_best(with_lost_runs(rng, truth, seeds).screened)
        counts[int({best["name"]} == truly_best)] += best["is_winner"]
    return counts / trials


def winners(trials, truth, **noise):
    """Return how often a winner is false, a true best is called beaten, and all is right."""
    rng, counts = np.random.default_rng(trials), np.zeros(3)
    truly_best = {f"f0={index}" for index, value in enumerate(truth) if value == max(truth)}
    for _ in range(trials):
        best = find_best(made_up(rng, truth, **noise))
        left = {best["name"], *best["ties"], *best["untested"]}
        counts += [
            len(left) == 1 and left != truly_best,
            not truly_best <= left,
            left == truly_best,
        ]
    return counts / trials


def interactions(trials, truth, **noise):
    """Return how often any interaction is declared, on any of three metrics."""
    rng = np.random.default_rng(trials)
    studies = (made_up(rng, truth, metrics=METRICS, **noise) for _ in range(trials))
    found = (find_interactions(study, choose_contrasts(study)) for study in studies)
    return np.mean([any(row["verdict"] == INTERACTION for row in rows) for rows in found])


def exponents(trials, sizes, seeds=3, floor=1.5, by_seed=0.003, by_game=0.0):
    """Return how often the interval holds the true 0.3, and its median width. Noise is relative."""
    rng, amounts, held, widths = (
        np.random.default_rng(trials),
        np.geomspace(1e5, 1e7, sizes),
        [],
        [],
    )
    for _ in range(trials):
        scores, difficulty = [], rng.normal(0, 5 * by_game, len(GAMES))
        for loss in floor + 20 * amounts**-0.3:
            games = 1 + difficulty + rng.normal(0, by_game, len(GAMES))
            runs = loss * (games + rng.normal(0, by_seed, (seeds, 1)))
            tallies = [{game: (x, 1) for game, x in zip(GAMES, run, strict=True)} for run in runs]
            scores.append(list(map(Score.from_games, tallies)))
        law = fit_power_law(amounts.tolist(), scores)
        held.append(law["low"] <= 0.3 <= (law["high"] or np.inf))
        widths.append((law["high"] or np.inf) - law["low"])
    return np.mean(held), np.median(widths)


ADDITIVE = np.add.outer([0, 0.05], [0, -0.03])
CASES = [
    (winners, [0, 0], {}),
    (winners, [0, 0], {"by_seed": 0, "by_game": 0.03}),
    (winners, [0] * 5, {}),
    (winners, [0] * 5, {"seeds": 2}),
    (winners, [0] * 15, {}),
    (winners, [0, 0, -0.1, -0.1, -0.1], {}),
    (winners, [0] * 6, {"by_seed": [0.025] + [0.005] * 5}),
    (winners, [0] * 6, {"by_seed": [0.025] * 2 + [0.005] * 4}),
    (winners, [0.05, 0, 0, 0, 0], {}),
    (winners_with_lost_runs, [0, 0], {}),
    (winners_with_lost_runs, [0, 0], {"seeds": 5}),
    (winners_with_lost_runs, [0] * 5, {}),
    (winners_with_lost_runs, [0.05, 0, 0], {"seeds": 5}),
    (interactions, ADDITIVE, {}),
    (interactions, ADDITIVE, {"seeds": 2}),
    (interactions, ADDITIVE, {"by_seed": 0, "by_game": 0.03}),
    (interactions, ADDITIVE, {"by_seed": [[0.005, 0.005], [0.005, 0.025]]}),
    (interactions, np.add.outer([0, 0.02, 0.05], np.arange(5) / 100), {}),
    (interactions, [[0, 0], [0.05, -0.061]], {}),
    (exponents, 3, {}),
    (exponents, 5, {}),
    (exponents, 5, {"floor": 0}),
    (exponents, 5, {"by_game": 0.02}),
    (exponents, 6, {"seeds": 1}),
]

if __name__ == "__main__":
    for rates, truth, noise in CASES:
        found = np.round(rates(int(sys.argv[1]), truth, **noise), 3)
        print(rates.__name__, np.round(truth, 3).tolist(), noise, found, flush=True)
