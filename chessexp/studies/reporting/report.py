"""What a study found, as the plain data from which every format of the report is written."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from chessexp.studies.reporting.comparisons import choose_contrasts, compare
from chessexp.studies.reporting.report_warnings import find_warnings, group_runs
from chessexp.studies.study_runs import Run, Study

FORMAT_VERSION = 1
COSTS = ("parameters", "train_positions", "positions_seen", "passes", "device_hours")

Report = dict[str, Any]


def build_report(study: Study, baselines: Sequence[str] = ()) -> Report:
    """Return the report's JSON. docs/reports.md lists its fields."""
    comparisons, unpaired = [], []
    for factor, level, baseline in choose_contrasts(study, baselines):
        found = list(compare(study, factor, level, baseline))
        comparisons += found
        if not found:
            unpaired.append(f"{factor}={level} with {baseline}")
    warnings = find_warnings(study, comparisons)
    if unpaired:
        warnings.append(
            f"Could not compare {'; '.join(unpaired)}: no two finished runs differ in only that."
        )
    return {
        "format_version": FORMAT_VERSION,
        "study": study.name,
        "factors": list(study.levels),
        "metrics": {key: vars(metric) for key, metric in study.metrics.items()},
        "runs": [_run_row(run) for run in study.runs],
        "configurations": [_configuration_row(runs) for runs in configurations(study)],
        "comparisons": comparisons,
        "missing": study.missing,
        "warnings": warnings,
        "judging": list(dict.fromkeys(note for run in study.runs for note in _judging_notes(run))),
    }


def configurations(study: Study) -> list[list[Run]]:
    """Return the runs in groups that differ only in their seed."""
    return group_runs(study.runs, lambda run: run.levels)


def _run_row(run: Run) -> dict[str, Any]:
    return {
        "name": run.name,
        "folder": run.folder.resolve().name,
        "levels": run.levels,
        "seed": run.seed,
        "model": run.summary["model"],
        **{key: run.summary.get(key) for key in COSTS},
        "metrics": {key: score.value for key, score in run.scores.items()},
    }


def _configuration_row(runs: Sequence[Run]) -> dict[str, Any]:
    row: dict[str, Any] = {"name": runs[0].configuration, "levels": runs[0].levels}
    row["seeds"] = [run.seed for run in runs]
    for key in COSTS:
        known = [run.summary[key] for run in runs if run.summary.get(key) is not None]
        row[key] = statistics.mean(known) if known else None
    row["metrics"] = {}
    for key in dict.fromkeys(key for run in runs for key in run.scores):
        if values := [run.scores[key].value for run in runs if key in run.scores]:
            spread = statistics.stdev(values) if len(values) > 1 else None
            row["metrics"][key] = {
                "mean": statistics.mean(values),
                "sd": spread,
                "runs": len(values),
            }
    return row


def _judging_notes(run: Run) -> Iterator[str]:
    """Say what the run was judged on, in words that are equal for runs that were judged alike."""
    for stage, judged in run.judgements.items():
        summary, engine = judged.summary, f" ({judged.engine})" if judged.engine else ""
        if stage == "move_matching":
            yield (
                f"Move matching is top-1 on {summary['positions']:,} positions of "
                f"{summary['games']:,} games, after their first {summary['skip_plies']} plies."
            )
            if unreadable := sum(summary.get("skipped", {}).values()):
                yield f"{unreadable:,} games of the test file could not be read."
        elif stage == "openings":
            yield (
                f"Opening rank is the mean rank of the answers in {len(summary['lines'])} lines of "
                "the book; 1 is best. Leaving the book early can flatter it, so see book top-1 too."
            )
        elif stage == "match":
            opponent = judged.exam["opponent"]
            yield f"Match score is over {summary['games']} games against {opponent}{engine}."
        elif stage != "collapse":
            games = {game for tallies in judged.tallies.values() for game in tallies}
            yield f"The {stage} stage tallied {len(games):,} games or puzzles{engine}."
        elif (behind := summary["behind"])["positions"]:
            yield (
                f"Loss when behind is the centipawns{engine} that a move loses, in "
                f"{behind['positions']} positions. The humans there lost "
                f"{behind['human_centipawns']:.0f}."
            )
        if judged.play_for:
            yield f"{run.configuration} was asked to play for a {judged.play_for}."
