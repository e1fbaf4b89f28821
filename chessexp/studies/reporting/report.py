"""What a study found, as the plain data from which every format of the report is written."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from chessexp.studies.reporting.best import find_best
from chessexp.studies.reporting.comparisons import Row, choose_contrasts, compare
from chessexp.studies.reporting.interactions import find_interactions, places_to_look
from chessexp.studies.reporting.names import setting_name
from chessexp.studies.reporting.report_warnings import find_warnings, group_runs
from chessexp.studies.reporting.scaling import find_scaling_laws
from chessexp.studies.reporting.slices import compare_slices, slice_keys
from chessexp.studies.study_runs import DIVERGED, Run, Study

FORMAT_VERSION = 1
COSTS = ("parameters", "train_positions", "positions_seen", "passes", "device_hours")

Report = dict[str, Any]


def build_report(study: Study, baselines: Sequence[str] = ()) -> Report:
    """Return the report's JSON. docs/reports.md lists its fields."""
    contrasts, groups = choose_contrasts(study, baselines), configurations(study)
    interactions, sliced = find_interactions(study, contrasts), slice_keys(study)
    comparisons, by_level, unpaired = [], [], []
    slices: list[Row] = []
    for contrast in contrasts:
        averages = list(compare(study, *contrast))
        places = places_to_look(study, contrast, interactions)
        at_levels = [
            row | {"where": where} for where in places for row in compare(study, *contrast, where)
        ]
        comparisons += [_qualified(average, at_levels) for average in averages]
        by_level += at_levels
        for where in places or [{}]:
            slices += compare_slices(study, contrast, where, sliced)
        factor, *sides = contrast
        only_diverged = {run.levels[factor] for run in study.diverged}
        only_diverged -= {run.levels[factor] for run in study.runs}
        if not averages and not only_diverged.intersection(sides):
            unpaired.append(f"{setting_name(factor, list(study.levels))} {' with '.join(sides)}")
    warnings = find_warnings(study, comparisons)
    if unpaired:
        warnings.append(
            f"Could not compare {'; '.join(unpaired)}: no two finished runs differ in only that."
        )
    return {
        "format_version": FORMAT_VERSION,
        "study": study.name,
        "question": study.question,
        "best": find_best(study, groups),
        "factors": list(study.levels),
        "metrics": {key: vars(metric) for key, metric in study.metrics.items()},
        "runs": [_run_row(study, run) for run in study.runs],
        "configurations": [_configuration_row(study, runs) for runs in groups],
        "comparisons": comparisons,
        "interactions": interactions,
        "effects_by_level": by_level,
        "slices": slices,
        "slice_means": [row for runs in groups for row in _slice_means(runs, sliced)],
        "scaling": find_scaling_laws(groups),
        "search": study.search,
        "diverged": [run.name for run in study.diverged],
        "divergences": [_divergence_row(run) for run in study.diverged],
        "missing": study.missing,
        "warnings": warnings,
        "judging": list(dict.fromkeys(note for run in study.runs for note in _judging_notes(run))),
    }


def configurations(study: Study) -> list[list[Run]]:
    """Return the runs in groups that differ only in their seed."""
    groups = group_runs(study.runs, lambda run: run.levels)
    return sorted(
        groups, key=lambda runs: [study.levels[f].index(v) for f, v in runs[0].levels.items()]
    )


def _qualified(average: Row, at_levels: Sequence[Row]) -> Row:
    """An average keeps its verdict only if the effect at every level shares it."""
    parts = [row for row in at_levels if row["metric"] == average["metric"]]
    depends_on = list(parts[0]["where"]) if parts else []
    if any(row["verdict_of_finished"] != average["verdict_of_finished"] for row in parts):
        verdict = f"depends on {' and '.join(depends_on)}"
        overall = DIVERGED if average["diverged"] else verdict
        average = average | {"verdict": overall, "verdict_of_finished": verdict}
    return average | {"depends_on": depends_on}


def _identity(run: Run) -> Row:
    folder = run.folder.resolve().name
    return {"name": run.name, "folder": folder, "levels": run.levels, "seed": run.seed}


def _run_row(study: Study, run: Run) -> Row:
    return {
        **_identity(run),
        "model": run.summary["model"],
        **{key: run.summary.get(key) for key in COSTS},
        "metrics": {key: run.scores[key].value for key in study.metrics if key in run.scores},
    }


def _divergence_row(run: Run) -> Row:
    return {**_identity(run), "configuration": run.configuration, **run.summary}


def _configuration_row(study: Study, runs: Sequence[Run]) -> Row:
    row: Row = {"name": runs[0].configuration, "levels": runs[0].levels}
    row["seeds"] = [run.seed for run in runs]
    row["diverged_seeds"] = [run.seed for run in study.diverged if run.levels == row["levels"]]
    for key in COSTS:
        known = [run.summary[key] for run in runs if run.summary.get(key) is not None]
        row[key] = statistics.mean(known) if known else None
    row["metrics"] = {
        key: _spread(values)
        for key in study.metrics
        if (values := [run.scores[key].value for run in runs if key in run.scores])
    }
    return row


def _slice_means(runs: Sequence[Run], keys: Sequence[tuple[str, str, str]]) -> Iterator[Row]:
    for key in keys:
        if values := [run.slices[key].value for run in runs if key in run.slices]:
            named = dict(zip(("column", "label", "metric"), key, strict=True))
            yield {"name": runs[0].configuration, **named, **_spread(values)}


def _spread(values: Sequence[float]) -> Row:
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "sd": deviation, "runs": len(values)}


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
