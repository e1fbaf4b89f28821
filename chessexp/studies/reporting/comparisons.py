"""Each level of each factor against its baseline, paired by seed and by the other factors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.effects import Effect, PairsBySeed, Score, paired_effect
from chessexp.studies.study_runs import DIVERGED, Run, Study

NO_DIFFERENCE = "no detectable difference"
NO_INTERVAL = "no interval"

Row = dict[str, Any]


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
