"""Made-up study folders, in the stored formats."""

import itertools
import json
import shutil

import numpy as np
import yaml

from chessexp.evaluation.judging import Judgement, write_judgement

GAMES = 200


def write_run(folder, seed, top1, *, judged=True, config=None, exam="a", games=GAMES, **summary):
    """Write a finished run whose true move matching is `top1`, the same for winners and losers."""
    rng = np.random.default_rng([seed, round(top1 * 1e4), *folder.name.encode()])
    top1 += rng.normal(0, 0.002)
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump({"seed": seed, **(config or {})}))
    stored = {
        "format_version": 1,
        "model": "squares",
        "parameters": 90_000,
        "train_positions": 50_000,
        "positions_seen": 100_000,
        "passes": 2.0,
        "device_hours": 0.25,
        "metrics": {"val/top1": top1, "val/loss": 3 - 2 * top1},
    }
    (folder / "summary.json").write_text(json.dumps(stored | summary))
    lines = ["step,positions_seen,train/loss,val/loss,val/top1"]
    for step in range(1, 6):
        so_far = top1 * (step / 5) ** 0.3
        lines += [f"{step},{step * 20_000},2.5,{3 - 2 * so_far},{so_far}", f"{step},1,2.4,,"]
    (folder / "metrics.csv").write_text("\n".join(lines) + "\n")
    if judged:
        won, lost = rng.binomial(40, top1, (2, games)).tolist()
        tallies = {
            "top1": {str(game): [won[game] + lost[game], 80] for game in range(games)},
            "top1_winner": {str(game): [hits, 40] for game, hits in enumerate(won)},
            "top1_loser": {str(game): [hits, 40] for game, hits in enumerate(lost)},
        }
        about = {"games": games, "positions": 80 * games, "skip_plies": 10}
        judgement = Judgement(None, None, {"games": exam}, None, about, tallies)
        write_judgement(folder, "move_matching", judgement)


def write_study(folder, levels, top1, *, seeds=(1, 2, 3), name="made up", baseline=None, **options):
    """Write a grid. `top1` takes one level of each factor, and returns the true score."""
    runs = []
    for index, (seed, *chosen) in enumerate(itertools.product(seeds, *levels.values())):
        write_run(folder / f"run{index}", seed, top1(*chosen), **options)
        overrides = dict(zip(levels, chosen, strict=True)) | {"seed": seed}
        runs.append({"folder": f"run{index}", "name": f"run {index}", "overrides": overrides})
    listing = {"name": name, "factors": list(levels), "baseline": baseline or {}, "runs": runs}
    (folder / "study.json").write_text(json.dumps({"format_version": 1, **listing}))
    return folder


def lose(folder, fate):
    """Turn a finished run into one that diverged, is unfinished, or is not judged."""
    shutil.rmtree(folder / "judged")
    if fate != "not judged":
        (folder / "summary.json").unlink()
    if fate == "diverged":
        stored = {"format_version": 1, "step": 40, "message": "not finite"}
        (folder / "diverged.json").write_text(json.dumps(stored))


def write_arms(folder, arms, **options):
    """Write each arm's seeds, from 1: a true score, or the fate of a run that was lost."""
    runs = []
    for arm, outcomes in arms.items():
        for seed, outcome in enumerate(outcomes, 1):
            name, is_lost = f"{arm}-{seed}", isinstance(outcome, str)
            write_run(folder / name, seed, 0.4 if is_lost else outcome, **options)
            if is_lost:
                lose(folder / name, outcome)
            runs.append({"folder": name, "name": name, "overrides": {"arm": arm, "seed": seed}})
    listing = {"format_version": 1, "factors": ["arm"], "runs": runs}
    (folder / "study.json").write_text(json.dumps(listing))
    return folder
