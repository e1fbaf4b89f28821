"""What a study found, as the plain data from which every format of the report is written."""

import json
import re
import shlex
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from chessexp.config.judging import STAGES, JudgeSettings
from chessexp.config.overrides import to_grammar
from chessexp.config.section import flatten
from chessexp.evaluation.game_sources import TRAINED_ON
from chessexp.evaluation.judging import Judgement
from chessexp.studies.reporting.answer import answer, find_best, paired_mean
from chessexp.studies.reporting.comparisons import (
    Pairing,
    Report,
    Row,
    choose_contrasts,
    compare,
    compare_slices,
    compare_with_references,
    find_interactions,
    places_to_look,
    slice_keys,
    with_verdict,
)
from chessexp.studies.reporting.effects import Score, mean_interval
from chessexp.studies.reporting.names import setting_name
from chessexp.studies.reporting.scaling import find_scaling_laws
from chessexp.studies.study_runs import (
    COLLAPSED,
    DIVERGED,
    FAILURES,
    NOT_JUDGED,
    Configuration,
    Reference,
    Run,
    Study,
)

FORMAT_VERSION = 1
COSTS = ("parameters", "train_positions", "positions_seen", "passes", "device_hours")

# Settings of the judge that may differ between runs that met the same test.
OWN_JUDGE_KEYS = ("stages", "device", "play_for", "by", "data")
VALIDATION_NOTE = "The measure is that logged at the end of training, not one on test games."
BUDGET_TOLERANCE = 0.01
BUDGET_KEYS = ("budget", "trainer.max_steps", "trainer.max_epochs")


def build_report(study: Study, baselines: Sequence[str] = ()) -> Report:
    """Return the report's JSON. docs/reports.md lists its fields."""
    whole, study = study, study.screened
    best, sliced = find_best(study), slice_keys(study)
    leader = next((own for own in study.configurations if best and own.name == best["name"]), None)
    effects, unpaired = _effects(study, baselines)
    mismatches = list(_mismatches(study))
    notes = [note for run in study.runs for note in _judging_notes(run)]
    stage = study.deciding_metric and study.metrics[study.deciding_metric].stage
    report = {
        "format_version": FORMAT_VERSION,
        "study": study.name,
        "question": study.question,
        "primary": study.primary,
        "deciding_metric": study.deciding_metric,
        "measure": next((note for own, note in notes if own == stage), VALIDATION_NOTE),
        "best": best,
        "factors": list(study.levels),
        "metrics": {key: vars(metric) for key, metric in study.metrics.items()},
        "runs": [_run_row(study, run) for run in [*study.runs, *study.lost_to(COLLAPSED)]],
        "configurations": [_configuration_row(study, own, leader) for own in study.configurations],
        "references": [_reference_row(study, reference) for reference in study.references],
        **effects,
        "slice_means": [
            row for own in study.configurations for row in _slice_means(own, leader, sliced)
        ],
        "scaling": find_scaling_laws(study),
        "search": study.search,
        "diverged": [run.name for run in study.lost_to(DIVERGED)],
        "divergences": [_run_key(run) | run.summary for run in study.lost_to(DIVERGED)],
        "collapsed": [_collapse_row(whole, run) for run in study.lost_to(COLLAPSED)],
        "missing": [
            _run_key(run) | listed
            for run, listed in zip(
                (run for run in study.lost if run.reason != COLLAPSED), study.missing, strict=True
            )
        ],
        "superseded": study.superseded,
        "mismatches": mismatches,
        "warnings": [
            *(row["message"] for row in mismatches),
            *find_warnings(study, effects["comparisons"]),
            *unpaired,
        ],
        "judging": list(dict.fromkeys(note for _, note in notes)),
    }
    return report | {"answer": answer(report)}


def _effects(study: Study, baselines: Sequence[str]) -> tuple[dict[str, list[Row]], list[str]]:
    """Return the report's fields of effects, and a warning if a change could not be paired."""
    contrasts = choose_contrasts(study, baselines)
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
        has_results = {run.levels[factor] for run in study.runs}.issuperset(sides)
        if has_results and not Pairing(study, *contrast, {}).pairs:
            unpaired.append(f"{setting_name(factor, list(study.levels))} {' with '.join(sides)}")
    warning = f"Could not compare {'; '.join(unpaired)}: no two finished runs differ in only that."
    effects = {
        "comparisons": [*comparisons, *compare_with_references(study)],
        "interactions": interactions,
        "effects_by_level": by_level,
        "slices": slices,
    }
    return effects, [warning] if unpaired else []


def _qualified(average: Row, at_levels: Sequence[Row]) -> Row:
    """An average keeps its verdict only if the effect at every level shares it."""
    parts = [row for row in at_levels if row["metric"] == average["metric"]]
    depends_on = list(parts[0]["where"]) if parts else []
    if any(row["verdict_of_finished"] != average["verdict_of_finished"] for row in parts):
        average = with_verdict(average, f"depends on {' and '.join(depends_on)}")
    return average | {"depends_on": depends_on}


def _run_key(run: Run) -> Row:
    named = {"name": run.name, "folder": run.folder.resolve().name}
    return named | {"levels": run.levels, "seed": run.seed, "configuration": run.configuration}


def _run_row(study: Study, run: Run) -> Row:
    return {
        **_run_key(run),
        "collapsed": run.reason == COLLAPSED,
        "model": run.summary["model"],
        **{key: run.summary.get(key) for key in COSTS},
        "metrics": {key: run.scores[key].value for key in study.metrics if key in run.scores},
    }


def _collapse_row(whole: Study, run: Run) -> Row:
    key = str(whole.collapse_metric)
    [seeds] = [own.values(key) for own in whole.configurations if own.levels == run.levels]
    values = {"value": run.scores[key].value, "best_value": max(seeds.values())}
    return {**_run_key(run), "metric": key, **values}


def _configuration_row(study: Study, own: Configuration, leader: Configuration | None) -> Row:
    row: Row = {"name": own.name, "levels": own.levels, "seeds": [run.seed for run in own.runs]}
    for reason in FAILURES:
        row[f"{reason}_seeds"] = [run.seed for run in own.lost if run.reason == reason]
    row["unfinished_seeds"] = [run.seed for run in own.lost if run.reason not in FAILURES]
    for key in COSTS:
        known = [run.summary[key] for run in own.runs if run.summary.get(key) is not None]
        row[key] = statistics.mean(known) if known else None
    row["metrics"] = {
        key: _spread(values, (leader or own).values(key))
        | _interval(study, key, list(own.scores(key).values()))
        for key in study.comparable
        if (values := own.values(key))
    }
    return row


def _reference_row(study: Study, reference: Reference) -> Row:
    scores = study.scores_of(reference)
    ends = {key: _interval(study, key, [score]) for key, score in scores.items()}
    return {
        "name": reference.name,
        "player": reference.player,
        "metrics": {key: score.value for key, score in scores.items()},
        **{end: {key: ends[key][end] for key in scores} for end in ("low", "high")},
    }


def _interval(study: Study, key: str, scores: Sequence[Score]) -> Row:
    metric = study.metrics[key]
    return mean_interval(scores, is_fraction=metric.is_fraction, least=metric.least)


def _slice_means(
    own: Configuration, leader: Configuration | None, keys: Sequence[tuple[str, str, str]]
) -> Iterator[Row]:
    for key in keys:
        values, of_leader = (
            {run.seed: run.slices[key].value for run in side.runs if key in run.slices}
            for side in (own, leader or own)
        )
        if values:
            named = dict(zip(("column", "label", "metric"), key, strict=True))
            yield {"name": own.name, **named, **_spread(values, of_leader)}


def _spread(by_seed: Mapping[int, float], leader: Mapping[int, float]) -> Row:
    values = list(by_seed.values())
    return {
        "mean": statistics.fmean(values),
        "sd": statistics.stdev(values) if len(values) > 1 else None,
        "runs": len(values),
        "paired_mean": paired_mean(by_seed, leader),
    }


def _mismatches(study: Study) -> Iterator[Row]:
    """Describe each stage whose results are not compared, with the command that mends it."""
    for stage, keys in study.mismatches.items():
        metrics = [key for key, metric in study.metrics.items() if metric.stage == stage]
        if stage is None and study.deciding_metric not in metrics:
            continue  # the test games decide, so validation is not compared anyway
        command = _judge_command(study, same_games="games" in keys)
        cause = f"judged on different data or settings in the {stage} stage ({', '.join(keys)})"
        steps = f"run `{command}`"
        if stage is None:
            cause = "validated on different games"
            steps += ", and report with `--primary top1`" if study.primary in metrics else ""
        if "GAMES" in command:
            steps += ", where GAMES is a PGN file or prepared folder"
        message = (
            f"Runs were {cause}, so those results are not compared. To judge all alike, {steps}."
        )
        described = {"stage": stage, "metrics": metrics, "differences": keys}
        yield described | {"command": command, "message": message}


def _judge_command(study: Study, *, same_games: bool) -> str:
    """Each run remembers its own settings, so name the commonest value of any that differs."""
    latest = [JudgeSettings().to_dict() | run.judge_settings() for run in study.runs]
    changes = {}
    for key in dict.fromkeys(key for own in latest for key in own if key not in OWN_JUDGE_KEYS):
        values = Counter(_typed(own[key]) for own in latest if key in own)
        if len(values) > 1:
            changes[key] = values.most_common(1)[0][0]
    has_games = any(own.get("games") for own in latest) and changes.get("games") != "null"
    if same_games and not (has_games or all(run.summary.get("data_dirs") for run in study.runs)):
        changes["games"] = "GAMES"  # by default they come from all the runs' data
    overrides = [f"judge.{key}={value}" for key, value in changes.items()]
    return _judge_all(study, overrides)


def _judge_all(study: Study, overrides: Sequence[str] = ()) -> str:
    return shlex.join(["chessexp", "judge", *map(str, study.parts or [study.folder]), *overrides])


def _typed(value: Any) -> str:
    """Return the value in Hydra's grammar, with no quotes round a plain path or player."""
    is_plain = isinstance(value, str) and re.fullmatch(r"[\w.-]*[/:][\w./:-]*", value, re.ASCII)
    return value if is_plain else to_grammar("", value)


def _judging_notes(run: Run) -> Iterator[tuple[str, str]]:
    """Say what each stage measured, in words that are equal for runs that were judged alike."""
    for stage, judged in run.judgements.items():
        yield from ((stage, note) for note in _stage_notes(stage, judged))
        if judged.play_for:
            yield stage, f"{run.configuration} was asked to play for a {judged.play_for}."


def _stage_notes(stage: str, judged: Judgement) -> Iterator[str]:
    summary, engine = judged.summary, f" ({judged.engine})" if judged.engine else ""
    test, _, measure = stage.rpartition("/")
    if test and measure == "move_matching":
        yield f"The test {test} has {summary['games']:,} games."
    elif stage == "move_matching":
        yield (
            f"Move matching is how often the model's first choice was the move played (top-1), on "
            f"{summary['positions']:,} positions of {summary['games']:,} test games, after their "
            f"first {summary['skip_plies']} plies."
        )
        skipped = dict(summary.get("skipped", {}))
        if trained := skipped.pop(TRAINED_ON, 0):
            yield f"{trained:,} games were left out of the test, as a run may have trained on them."
        if skipped:
            yield f"{sum(skipped.values()):,} games of the test file were skipped."
    elif stage == "openings":
        yield (
            "Book top-1 is how often the model's first choice is the book's commonest move. "
            f"Opening rank is the mean rank of its answers in {len(summary['lines'])} lines of the "
            "book; 1 is best, and leaving the book early flatters it."
        )
    elif stage == "match":
        opponent = judged.exam["opponent"]
        yield f"Match score is over {summary['games']} games against {opponent}{engine}."
    elif measure == "collapse" and (behind := summary["behind"])["positions"]:
        yield (
            f"Loss when behind is the centipawns{engine} that a move loses, in "
            f"{behind['positions']} positions{test and f' of {test}'}. The humans there lost "
            f"{behind['human_centipawns']:.0f}."
        )
    else:
        games = {game for tallies in judged.tallies.values() for game in tallies}
        yield f"The {stage} stage tallied {len(games):,} games or puzzles{engine}."


def find_warnings(study: Study, comparisons: Sequence[dict[str, Any]]) -> list[str]:
    return [
        *_diverged(study),
        *_superseded(study.superseded),
        *_unmeasured_primary(study),
        *_unjudged(study),
        *_repeated_seeds(study.runs),
        *_different_data(study),
        *_different_budgets(study),
        *_different_code(study.runs),
        *_stopped_early(study.runs),
        *_thin_evidence(comparisons),
    ]


def _diverged(study: Study) -> Iterator[str]:
    if diverged := study.lost_to(DIVERGED):
        ordered = sorted(diverged, key=lambda run: run.configuration)
        named = (
            run.name + (f" (by step {run.summary['step']:,})" if run.summary["step"] else "")
            for run in ordered
        )
        yield (
            f"Training diverged in {'; '.join(named)}. Means and differences are of the runs that "
            "finished, which flatters a setting that diverges."
        )


def _superseded(count: int) -> Iterator[str]:
    if count:
        yield (
            f"This report leaves out {count} earlier run{'s' * (count > 1)}, superseded by changed "
            "settings or code. A sweep with the earlier settings and code lists them again."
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


def _unjudged(study: Study) -> Iterator[str]:
    remedy = f"Run `{_judge_all(study)}`."
    if not study.stages:
        yield (
            "No run has been judged, so only validation metrics are compared, and their intervals "
            f"count seeds but not games. {remedy}"
        )
    for stage in study.stages:
        trained = [*study.runs, *study.lost_to(NOT_JUDGED)]
        if lacking := [run for run in trained if stage not in run.judgements]:
            command = _judge_all(study, _asking_for(stage, lacking, trained))
            yield f"The {stage} stage is missing for {_names(lacking)}. Run `{command}`."
    for reference in study.references:
        met = [*study.stages_met_by(reference), *study.mismatches]
        seen = [s for s in study.stages if (j := reference.judgement(s)) and TRAINED_ON in j.exam]
        if seen:
            yield (
                f"The reference {reference.name} may have trained on test games of "
                f"{', '.join(seen)}, so it is not compared there. If they are new to it, judge "
                "with judge.new_games=true."
            )
        if stages := ", ".join(stage for stage in study.stages if stage not in met + seen):
            yield f"The reference {reference.name} has not met the runs' test in {stages}. {remedy}"


def _asking_for(stage: str, lacking: Sequence[Run], runs: Sequence[Run]) -> list[str]:
    """Return the overrides that runs need if their own settings leave the stage out."""
    test, _, measure = stage.rpartition("/")
    own, overrides = [run.judge_settings() for run in lacking], []
    if any(measure not in (settings.get("stages") or STAGES) for settings in own):
        overrides.append(f"judge.stages={_typed([measure])}")
    if any(test not in (settings.get("tests") or {}) for settings in own):
        sources = ((run.judge_settings().get("tests") or {}).get(test) for run in runs)
        if source := next(filter(None, sources), None):
            overrides.append(f"judge.tests.{test}={_typed(source)}")
    return overrides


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
