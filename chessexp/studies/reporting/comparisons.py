"""What a study's runs are compared by: effects, interactions, slices, and the best of all."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product
from math import comb
from statistics import mean
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.effects import (
    Effect,
    Family,
    PairsBySeed,
    Score,
    paired_effect,
    seeds_to_settle,
)
from chessexp.studies.study_runs import DIVERGED, Run, Study

NO_DIFFERENCE = "no detectable difference"
NO_INTERVAL = "no interval"

Row = dict[str, Any]
INTERACTION = "interaction"
NO_INTERACTION = "no detectable interaction"
IN_ONE_SEED = "interaction in these runs, one seed"
# For the deciding metric, and for all others together. The sum is under the promised 5%, because
# the variances are estimates and need not be equal.
PRIMARY_ERROR, SECONDARY_ERROR = 0.025, 0.005

Change = tuple[str, str, str]  # factor, level and baseline
SliceKey = tuple[str, str, str]  # column, label and metric
# Under the promised 5%, because the variances are estimates and need not be equal.
WINNER_ERROR = 0.04


def choose_contrasts(study: Study, baselines: Sequence[str] = ()) -> list[tuple[str, str, str]]:
    """Return (factor, level, baseline). Each of `baselines` is FACTOR=LEVEL, or just LEVEL."""
    chosen = defaultdict(list)
    every = [(factor, level) for factor, levels in study.levels.items() for level in levels]
    for typed in baselines:
        found = [(key, level) for key, level in every if typed in (level, f"{key}={level}")]
        if len(found) != 1:
            options = ", ".join(f"{factor}={level}" for factor, level in every) or "none"
            raise ChessexpError(
                f"The baseline {typed} does not name one level. Choices: {options}."
            )
        chosen[found[0][0]].append(found[0][1])
    contrasts = []
    for factor, levels in study.levels.items():
        left = list(levels)
        for baseline in dict.fromkeys(chosen.get(factor) or [study.baseline[factor]]):
            left = [level for level in left if level != baseline]
            contrasts += [(factor, level, baseline) for level in left]
    return contrasts


def compared_metrics(study: Study, runs: Sequence[Run]) -> dict[str, Metric]:
    """Validation only stands in for the test games, so judged runs are not compared on it."""
    judged = all("top1" in run.scores for run in runs)
    return {
        key: metric
        for key, metric in study.metrics.items()
        if metric.stage or not judged or key == study.deciding_metric
    }


def compare(
    study: Study, factor: str, level: str, baseline: str, where: Mapping[str, str] | None = None
) -> Iterator[Row]:
    """Yield the effect on each metric that some pair of runs has. `where` fixes other factors."""
    pairing = Pairing(study, factor, level, baseline, where or {})
    for key in compared_metrics(study, [run for pair in pairing.pairs for run in pair]):
        if by_seed := pairing.scores(key, lambda run: run.scores):
            yield pairing.row(key, by_seed)


class Pairing:
    """The runs of a level, each with the baseline's run that is like it in all else."""

    def __init__(
        self, study: Study, factor: str, level: str, baseline: str, where: Mapping[str, str]
    ) -> None:
        self.study = study
        self.title = {"factor": factor, "level": level, "baseline": baseline}

        def by_the_rest(runs: Sequence[Run], wanted: str) -> dict[tuple[Any, ...], Run]:
            return {
                (run.seed, *(value for key, value in run.levels.items() if key != factor)): run
                for run in runs
                if run.levels.items() >= {**where, factor: wanted}.items()
            }

        runs, rivals = by_the_rest(study.runs, level), by_the_rest(study.runs, baseline)
        self.pairs = [(run, rivals[rest]) for rest, run in runs.items() if rest in rivals]
        self.diverged = [
            run.name
            for side in (level, baseline)
            for run in by_the_rest(study.diverged, side).values()
        ]

    def scores(self, key: Any, scores_of: Callable[[Run], Mapping[Any, Score]]) -> PairsBySeed:
        by_seed: dict[int, list[tuple[Score, Score]]] = defaultdict(list)
        for run, rival in self.pairs:
            if key in scores_of(run) and key in scores_of(rival):
                by_seed[run.seed].append((scores_of(run)[key], scores_of(rival)[key]))
        return list(by_seed.values())

    def row(self, key: str, by_seed: PairsBySeed) -> Row:
        metric = self.study.metrics[key]
        effect = paired_effect(by_seed, is_fraction=metric.is_fraction)
        verdict = _verdict(effect, metric)
        return {
            **self.title,
            "metric": key,
            **vars(effect),
            "pairs": sum(map(len, by_seed)),
            "verdict": DIVERGED if self.diverged else verdict,
            "verdict_of_finished": verdict,
            "diverged": self.diverged,
        }


def _verdict(effect: Effect, metric: Metric) -> str:
    if effect.low is None:
        return NO_INTERVAL
    if not effect.detected:
        return NO_DIFFERENCE
    return "better" if (effect.difference > 0) == metric.higher_is_better else "worse"


def find_interactions(study: Study, changes: Sequence[Change]) -> list[Row]:
    """Test every two changes of different factors. All the intervals hold at once."""
    squares = [
        _Square(study, first, second)
        for first, second in combinations(changes, 2)
        if first[0] != second[0]
    ]
    metrics, rows = compared_metrics(study, study.runs), []
    for key in metrics if squares else ():
        error, tests = PRIMARY_ERROR, len(squares)
        if key != study.deciding_metric:
            error, tests = SECONDARY_ERROR, len(squares) * (len(metrics) - 1)
        values: dict[str, dict[int, float]] = defaultdict(dict)
        for run in study.runs:
            if key in run.scores:
                values[run.configuration][run.seed] = run.scores[key].value
        family = Family.of(list(values.values()), error, tests)
        rows += [row for square in squares if (row := square.test(key, family))]
    return rows


def places_to_look(study: Study, change: Change, rows: Sequence[Row]) -> list[dict[str, str]]:
    """Return each setting of the factors that the change interacts with, on any metric."""
    partners = {
        factor
        for row in rows
        if row["verdict"] in (INTERACTION, IN_ONE_SEED)
        and change in zip(row["factors"], row["levels"], row["baselines"], strict=True)
        for factor in row["factors"]
    }
    others = {f: levels for f, levels in study.levels.items() if f in partners - {change[0]}}
    places = [dict(zip(others, levels, strict=True)) for levels in product(*others.values())]
    return places if others else []


class _Square:
    """The runs with both changes, with either, and with neither."""

    def __init__(self, study: Study, first: Change, second: Change) -> None:
        self.changes = list(zip(first, second, strict=True))
        with_second, without = (Pairing(study, *first, {second[0]: at}) for at in second[1:])
        self.diverged = with_second.diverged + without.diverged

        def rest(run: Run) -> tuple[object, ...]:
            return (run.seed, *(run.levels | {second[0]: ""}).values())

        partners = {rest(pair[0]): pair for pair in without.pairs}
        self.corners = [
            (*pair, *partners[rest(pair[0])])
            for pair in with_second.pairs
            if rest(pair[0]) in partners
        ]

    def test(self, key: str, family: Family) -> Row | None:
        by_seed: dict[int, list[tuple[Score, Score]]] = defaultdict(list)
        for runs in self.corners:
            if all(key in run.scores for run in runs):
                both, second_only, first_only, neither = (run.scores[key] for run in runs)
                by_seed[runs[0].seed] += [(both, second_only), (neither, first_only)]
        if not by_seed:
            return None
        half = paired_effect(list(by_seed.values()), family=family)  # the mean of the two pairs
        low = high = None
        verdict = IN_ONE_SEED if half.detected else NO_INTERVAL
        if half.seeds > 1 and half.low is not None and half.high is not None:
            low, high = 2 * half.low, 2 * half.high
            verdict = INTERACTION if half.detected else NO_INTERACTION
        return {
            **dict(zip(("factors", "levels", "baselines"), map(list, self.changes), strict=True)),
            "metric": key,
            "difference": 2 * half.difference,
            "low": low,
            "high": high,
            "seeds": half.seeds,
            "games": half.games,
            "verdict": verdict,
            "diverged": self.diverged,
        }


def slice_keys(study: Study) -> list[SliceKey]:
    keys = list(dict.fromkeys(key for run in study.runs for key in run.slices))
    columns, metrics = [key[0] for key in keys], list(study.metrics)
    known = [key for key in keys if key[2] in metrics]
    return sorted(known, key=lambda key: (metrics.index(key[2]), columns.index(key[0])))


def compare_slices(
    study: Study, change: tuple[str, str, str], where: Mapping[str, str], keys: Sequence[SliceKey]
) -> Iterator[Row]:
    pairing = Pairing(study, *change, where)
    for column, label, metric in keys:
        if by_seed := pairing.scores((column, label, metric), lambda run: run.slices):
            row = pairing.row(metric, by_seed)
            if not row["games"] and by_seed[0][0][0].games:
                # One game: however well the seeds agree, another game may not.
                row |= dict.fromkeys(("low", "high", "detectable"))
                row["verdict_of_finished"] = NO_INTERVAL
                row["verdict"] = row["verdict"] if row["diverged"] else NO_INTERVAL
            yield {"column": column, "label": label, **row, "where": dict(where)}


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
