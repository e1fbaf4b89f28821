"""Each level of each factor against its baseline, paired by seed and by the other factors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.studies.metrics import Metric
from chessexp.studies.reporting.effects import Effect, Score, paired_effect
from chessexp.studies.study_runs import Run, Study

NO_DIFFERENCE = "no detectable difference"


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


def compare(study: Study, factor: str, level: str, baseline: str) -> Iterator[dict[str, Any]]:
    """Yield the effect on each metric that some pair of runs has."""
    pairs = list(_pairs(study.runs, factor, level, baseline))
    judged = all("top1" in run.scores for pair in pairs for run in pair)
    for key, metric in study.metrics.items():
        if metric.stage is None and judged:
            continue  # validation is only a stand-in for the test games
        by_seed: dict[int, list[tuple[Score, Score]]] = defaultdict(list)
        for run, rival in pairs:
            if key in run.scores and key in rival.scores:
                by_seed[run.seed].append((run.scores[key], rival.scores[key]))
        if by_seed:
            effect = paired_effect(list(by_seed.values()), is_fraction=metric.is_fraction)
            yield {
                "factor": factor,
                "level": level,
                "baseline": baseline,
                "metric": key,
                **vars(effect),
                "pairs": sum(map(len, by_seed.values())),
                "verdict": _verdict(effect, metric),
            }


def _pairs(
    runs: Sequence[Run], factor: str, level: str, baseline: str
) -> Iterator[tuple[Run, Run]]:
    def by_the_rest(wanted: str) -> Mapping[tuple[Any, ...], Run]:
        return {
            (run.seed, *(value for key, value in run.levels.items() if key != factor)): run
            for run in runs
            if run.levels[factor] == wanted
        }

    rivals = by_the_rest(baseline)
    return ((run, rivals[rest]) for rest, run in by_the_rest(level).items() if rest in rivals)


def _verdict(effect: Effect, metric: Metric) -> str:
    if effect.low is None:
        return "no interval"
    if not effect.detected:
        return NO_DIFFERENCE
    return "better" if (effect.difference > 0) == metric.higher_is_better else "worse"
