"""What a reader must know before trusting a report's comparisons."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chessexp.config.section import flatten
from chessexp.studies.study_runs import Run, Study

BUDGET_TOLERANCE = 0.01
BUDGET_KEYS = ("budget", "trainer.max_steps", "trainer.max_epochs")


def find_warnings(study: Study, comparisons: Sequence[dict[str, Any]]) -> list[str]:
    return [
        *_diverged(study),
        *_unmeasured_primary(study),
        *_unjudged(study.runs),
        *_repeated_seeds(study.runs),
        *_different_exams(study.runs),
        *_different_data(study),
        *_different_budgets(study),
        *_different_code(study.runs),
        *_stopped_early(study.runs),
        *_thin_evidence(comparisons),
    ]


def _diverged(study: Study) -> Iterator[str]:
    if study.diverged:
        ordered = sorted(study.diverged, key=lambda run: run.configuration)
        named = (
            run.name + (f" (by step {run.summary['step']:,})" if run.summary["step"] else "")
            for run in ordered
        )
        yield (
            f"Training diverged in {'; '.join(named)}. Means and differences are of the runs that "
            "finished, which flatters a setting that diverges."
        )


def _unmeasured_primary(study: Study) -> Iterator[str]:
    if study.primary and study.primary != study.deciding_metric:
        yield (
            f"No run has the primary measure {study.primary}, so {study.deciding_metric} stands "
            f"in. Judge the stage that gives it, or choose from: {', '.join(study.metrics)}."
        )


def _repeated_seeds(runs: Sequence[Run]) -> Iterator[str]:
    for alike in group_runs(runs, lambda run: [run.levels, run.seed]):
        if len(alike) > 1:
            yield (
                f"{len(alike)} folders hold {alike[0].name}. Comparisons use only "
                f"{alike[-1].folder.name}. Move the others away."
            )


def _stages(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(stage for run in runs for stage in run.judgements))


def _unjudged(runs: Sequence[Run]) -> Iterator[str]:
    if not any(run.judgements for run in runs):
        yield (
            "No run has been judged, so only validation metrics are compared, and their intervals "
            "count seeds but not games. Run `chessexp judge` on this folder."
        )
    for stage in _stages(runs):
        lacking = [run for run in runs if stage not in run.judgements]
        if 0 < len(lacking) < len(runs):
            yield f"The {stage} stage is missing for {_names(lacking)}. Run `chessexp judge`."


def _different_exams(runs: Sequence[Run]) -> Iterator[str]:
    for stage in _stages(runs):
        judged = [run for run in runs if stage in run.judgements]
        exams = {
            run.folder: run.judgements[stage].exam | {"engine": run.judgements[stage].engine}
            for run in judged
        }
        keys = dict.fromkeys(key for exam in exams.values() for key in exam)
        differing = [
            key for key in keys if len({json.dumps(exam.get(key)) for exam in exams.values()}) > 1
        ]
        if differing:
            yield (
                f"Runs were judged on different data or settings in the {stage} stage "
                f"({', '.join(differing)}), so its comparisons are not like for like. "
                "Run `chessexp judge` with the same settings for all."
            )


def _different_data(study: Study) -> Iterator[str]:
    for key, consequence in (
        ("data_fingerprint", "trained on different prepared data"),
        ("held_out_fingerprint", "validated on different data, so their curves do not compare"),
    ):
        groups: dict[Any, list[Run]] = defaultdict(list)
        for run in study.runs:
            groups[run.summary.get(key)].append(run)
        if len(groups) > 1:
            rarest = min(groups.values(), key=len)
            yield f"Runs were {consequence}. One set was used by {_names(rarest)}."


def _different_budgets(study: Study) -> Iterator[str]:
    def meant_budget(run: Run) -> list[Any]:
        swept = [level for key, level in run.levels.items() if key.startswith(BUDGET_KEYS)]
        if not study.purposeful_budgets:
            return swept
        # Arms that ask for the same epochs still see different numbers of filtered positions.
        asked = [item for item in flatten(run.config).items() if item[0].startswith(BUDGET_KEYS)]
        return [swept, sorted(asked) or run.levels.get("arm")]

    whole = [run for run in study.runs if not run.summary.get("stopped_early")]
    for meant_equal in group_runs(whole, meant_budget):
        ordered = sorted(meant_equal, key=lambda run: run.summary["positions_seen"])
        least, most = (run.summary["positions_seen"] for run in (ordered[0], ordered[-1]))
        if most > least * (1 + BUDGET_TOLERANCE):
            yield (
                f"Runs had different budgets, from {least:,} positions ({ordered[0].name}) to "
                f"{most:,} ({ordered[-1].name}). A difference between them may come from that."
            )
            return


def _different_code(runs: Sequence[Run]) -> Iterator[str]:
    if resumed := [run for run in runs if run.summary.get("code_changed")]:
        files = dict.fromkeys(file for run in resumed for file in run.summary["code_changed"])
        yield (
            f"The code changed while {_names(resumed)} trained ({', '.join(files)}), so the "
            "weights come from two versions of it. Train again with run.fresh=true."
        )
    versions: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for module, digest in (run.summary.get("code") or {}).items():
            versions[module][digest].append(run)
    if differing := [module for module, groups in versions.items() if len(groups) > 1]:
        rarest = min(versions[differing[0]].values(), key=len)
        yield (
            f"Runs were trained by different versions of the code in {', '.join(differing)}. One "
            f"version trained {_names(rarest)}. A difference between "
            "runs may come from that. Run the study again without run.reuse."
        )


def _stopped_early(runs: Sequence[Run]) -> Iterator[str]:
    stopped = [run for run in runs if run.summary.get("stopped_early")]
    for alike in group_runs(stopped, lambda run: run.summary["stopped_early"]):
        yield (
            f"Training stopped early ({alike[0].summary['stopped_early']}) for {_names(alike)}, "
            "short of the budget."
        )


def _thin_evidence(comparisons: Sequence[dict[str, Any]]) -> Iterator[str]:
    if any(comparison["seeds"] == 1 for comparison in comparisons):
        yield (
            "Some comparisons rest on one seed. They describe those runs, and cannot tell a better "
            "setting from a lucky seed. Train three seeds or more."
        )


def group_runs(runs: Sequence[Run], key: Callable[[Run], Any]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[json.dumps(key(run))].append(run)
    return list(groups.values())


def _names(runs: Sequence[Run], most: int = 3) -> str:
    rest = f" and {len(runs) - most} more" if len(runs) > most else ""
    return "; ".join(run.name for run in runs[:most]) + rest
