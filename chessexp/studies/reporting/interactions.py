"""Whether one factor's effect depends on another: the difference between two of its effects."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, product

from chessexp.studies.reporting.comparisons import NO_INTERVAL, Pairing, Row, compared_metrics
from chessexp.studies.reporting.effects import Score, paired_effect
from chessexp.studies.reporting.noise import Family
from chessexp.studies.study_runs import Run, Study

INTERACTION = "interaction"
NO_INTERACTION = "no detectable interaction"
IN_ONE_SEED = "interaction in these runs, one seed"
# For the deciding metric, and for all others together. The sum is under the promised 5%, because
# the variances are estimates and need not be equal.
PRIMARY_ERROR, SECONDARY_ERROR = 0.025, 0.005

Change = tuple[str, str, str]  # factor, level and baseline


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
