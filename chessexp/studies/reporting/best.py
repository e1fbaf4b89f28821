"""The best configuration on the deciding metric, and those that cannot be told from it.

The best is picked after looking, so any two configurations could have been the ones compared. The
intervals therefore hold for all pairs at once.
"""

from collections.abc import Mapping, Sequence
from math import comb
from statistics import mean

from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.comparisons import Row
from chessexp.studies.reporting.effects import Score, paired_effect, seeds_to_settle
from chessexp.studies.reporting.noise import Family
from chessexp.studies.study_runs import Run, Study

# Under the promised 5%, because the variances are estimates and need not be equal.
WINNER_ERROR = 0.04


def find_best(study: Study, configurations: Sequence[Sequence[Run]]) -> Row | None:
    """A configuration with a diverged seed is the best only if all have one."""
    if (key := study.deciding_metric) is None:
        return None
    metric = study.metrics[key]
    scores = {
        runs[0].configuration: {run.seed: run.scores[key] for run in runs if key in run.scores}
        for runs in configurations
    }
    values = {
        name: {seed: score.value for seed, score in by_seed.items()}
        for name, by_seed in scores.items()
        if by_seed
    }
    ranked = sorted(values, key=lambda n: mean(values[n].values()), reverse=metric.higher_is_better)
    unstable = {run.configuration for run in study.diverged}
    best = min(ranked, key=unstable.__contains__)
    family = Family.of(list(values.values()), WINNER_ERROR, comb(len(values), 2))
    rivals = [
        {"name": name, **_against(scores[name], scores[best], metric, family)}
        for name in dict.fromkeys([*ranked, *scores])
        if name != best
    ]
    ties = [rival for rival in rivals if not rival["beaten"]]
    return {
        "name": best,
        "metric": key,
        "mean": mean(values[best].values()),
        "ties": [rival["name"] for rival in ties],
        "seeds_needed": next((r["seeds_needed"] for r in ties if r["name"] not in unstable), None),
        "rivals": rivals,
    }


def _against(
    rival: Mapping[int, Score], best: Mapping[int, Score], metric: Metric, family: Family
) -> Row:
    pairs = [[(rival[seed], best[seed])] for seed in best if seed in rival]
    row: Row = dict.fromkeys(("difference", "low", "high", "seeds_needed"))
    row |= {"seeds": len(pairs), "beaten": False}
    if pairs:
        effect = paired_effect(pairs, is_fraction=metric.is_fraction, family=family)
        row["difference"] = effect.difference
        if len(pairs) > 1:  # one seed cannot tell a better setting from a lucky seed
            is_behind = (effect.difference < 0) == metric.higher_is_better
            row |= {"low": effect.low, "high": effect.high, "beaten": effect.detected and is_behind}
            row["seeds_needed"] = None if effect.detected else seeds_to_settle(pairs, family)
    return row
