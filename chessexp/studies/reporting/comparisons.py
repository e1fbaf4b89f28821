"""What a study's runs are compared by: the effects of factors, their interactions, and slices."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.effects import (
    Effect,
    Family,
    PairsBySeed,
    Score,
    paired_effect,
)
from chessexp.studies.reporting.names import REFERENCE
from chessexp.studies.study_runs import FAILURES, Run, Study

NO_DIFFERENCE = "no detectable difference"
NO_INTERVAL = "no interval"

Row = dict[str, Any]
Report = dict[str, Any]  # docs/reports.md lists its fields
INTERACTION = "interaction"
NO_INTERACTION = "no detectable interaction"
IN_ONE_SEED = "interaction in these runs, one seed"
# For the deciding metric, and for all others together. The sum is under the promised 5%, because
# the variances are estimates and need not be equal.
PRIMARY_ERROR, SECONDARY_ERROR = 0.025, 0.005

Change = tuple[str, str, str]  # factor, level and baseline
SliceKey = tuple[str, str, str]  # column, label and metric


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
        for key, metric in study.comparable.items()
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


def compare_with_references(study: Study) -> Iterator[Row]:
    """Yield each configuration less each reference. Every seed is paired with it, game by game."""
    for reference in study.references:
        for own, (key, score) in product(study.configurations, study.scores_of(reference).items()):
            if by_seed := [[(of_seed, score)] for of_seed in own.scores(key).values()]:
                title = {"factor": REFERENCE, "level": own.name, "baseline": reference.name}
                row = _effect_row(study.metrics[key], key, by_seed, own.lost)
                yield title | row | {"baseline_failed": [], "depends_on": []}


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
        failed = [run for run in study.lost if run.reason in FAILURES]
        # Where neither side has a result, as at a rate that always diverges, no side is to blame.
        tried = {rest[1:] for rest in (*runs, *rivals)}
        self.failed, self.baseline_failed = (
            [run for rest, run in by_the_rest(failed, side).items() if rest[1:] in tried]
            for side in (level, baseline)
        )

    def scores(self, key: Any, scores_of: Callable[[Run], Mapping[Any, Score]]) -> PairsBySeed:
        by_seed: dict[int, list[tuple[Score, Score]]] = defaultdict(list)
        for run, rival in self.pairs:
            if key in scores_of(run) and key in scores_of(rival):
                by_seed[run.seed].append((scores_of(run)[key], scores_of(rival)[key]))
        return list(by_seed.values())

    def row(self, key: str, by_seed: PairsBySeed) -> Row:
        row = _effect_row(self.study.metrics[key], key, by_seed, self.failed)
        return self.title | row | {"baseline_failed": [run.name for run in self.baseline_failed]}


def _effect_row(metric: Metric, key: str, by_seed: PairsBySeed, lost: Sequence[Run]) -> Row:
    effect = paired_effect(by_seed, is_fraction=metric.is_fraction)
    return {
        "metric": key,
        **vars(effect),
        "pairs": sum(map(len, by_seed)),
        **with_verdict(_failure_names(lost), _verdict(effect, metric)),
    }


def _failure_names(runs: Sequence[Run]) -> Row:
    return {reason: [run.name for run in runs if run.reason == reason] for reason in FAILURES}


def with_verdict(row: Row, verdict: str) -> Row:
    """A level's own failed runs come before what its other runs showed. Its baseline's do not."""
    return row | {
        "verdict": next(filter(row.get, FAILURES), verdict),
        "verdict_of_finished": verdict,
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
        family = Family.of([own.values(key) for own in study.configurations], error, tests)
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
        self.failed = with_second.failed + with_second.baseline_failed + without.failed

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
            **_failure_names(self.failed),
        }


def slice_keys(study: Study) -> list[SliceKey]:
    keys = list(dict.fromkeys(key for run in study.runs for key in run.slices))
    columns, metrics = [key[0] for key in keys], list(study.comparable)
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
                row = with_verdict(row | dict.fromkeys(("low", "high", "detectable")), NO_INTERVAL)
            yield {"column": column, "label": label, **row, "where": dict(where)}
