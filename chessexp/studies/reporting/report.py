"""What a study found, as the plain data from which every format of the report is written."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chessexp.config.section import flatten
from chessexp.studies.reporting.comparisons import (
    Row,
    choose_contrasts,
    compare,
    compare_slices,
    find_best,
    find_interactions,
    places_to_look,
    slice_keys,
)
from chessexp.studies.reporting.names import setting_name
from chessexp.studies.reporting.scaling import find_scaling_laws
from chessexp.studies.study_runs import DIVERGED, Run, Study

FORMAT_VERSION = 1
COSTS = ("parameters", "train_positions", "positions_seen", "passes", "device_hours")

Report = dict[str, Any]
BUDGET_TOLERANCE = 0.01
BUDGET_KEYS = ("budget", "trainer.max_steps", "trainer.max_epochs")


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
