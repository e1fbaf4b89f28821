"""What a reader must know before trusting a report's comparisons."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chessexp.studies.study_runs import Run, Study

BUDGET_TOLERANCE = 0.01
BUDGET_KEYS = ("budget", "trainer.max_steps")


def find_warnings(study: Study, comparisons: Sequence[dict[str, Any]]) -> list[str]:
    return [
        *_unjudged(study.runs),
        *_different_exams(study.runs),
        *_different_data(study),
        *_different_budgets(study.runs),
        *_different_code(study.runs),
        *_stopped_early(study.runs),
        *_thin_evidence(comparisons),
    ]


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


def _different_budgets(runs: Sequence[Run]) -> Iterator[str]:
    def swept_budget(run: Run) -> list[str]:
        return [level for key, level in run.levels.items() if key.startswith(BUDGET_KEYS)]

    whole = [run for run in runs if not run.summary.get("stopped_early")]
    for meant_equal in group_runs(whole, swept_budget):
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
    users: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        for module in run.summary.get("code") or {}:
            users[module].append(run)
    versions = {
        module: group_runs(found, lambda run, module=module: run.summary["code"][module])  # type: ignore[misc]
        for module, found in users.items()
    }
    if differing := [module for module, groups in versions.items() if len(groups) > 1]:
        yield (
            f"Runs were trained by different versions of the code in {', '.join(differing)}. One "
            f"version trained {_names(min(versions[differing[0]], key=len))}. A difference between "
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
