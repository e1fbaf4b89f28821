"""Results in Weights & Biases: a judged run's, a study's report, and the dashboard's panels.

The files are written first, and nothing that goes wrong here is more than a warning.
"""

import json
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import chess.pgn

from chessexp.caching import digest
from chessexp.config.stored import read_versioned
from chessexp.config.training import LoggerSettings
from chessexp.errors import ChessexpError, one_line
from chessexp.evaluation.measures.openings import rank_rows
from chessexp.evaluation.metrics import ON_REQUEST, VALIDATION_METRICS, estimate
from chessexp.evaluation.pgn_export import REPLAYS, replay_page
from chessexp.files import write_json
from chessexp.studies.listing import read_listing
from chessexp.studies.study_runs import Run, Study, read_study
from chessexp.training.run_folder import RunRecord, read_metrics, read_stored_config
from chessexp.training.tracking import is_installed

log = logging.getLogger(__name__)

LOGGED_FILE = "wandb/results.json"  # the id that results went to, and a digest of them


def log_judgements(folder: Path) -> None:
    """Add what the run's folder holds to its W&B run, unless that has it already."""
    with _errors_as_warning("judge"):
        config, stored = read_stored_config(folder) or {}, RunRecord.read(folder)
        if stored is None or not _uses_wandb(config):
            return
        study = read_study(folder)
        [run] = study.runs
        state = _state(stored.wandb_id, {stage: vars(j) for stage, j in run.judgements.items()})
        if not run.judgements or state == read_versioned(folder / LOGGED_FILE):
            return
        from chessexp.training.tracking.records import X_AXIS, Record, add_results

        figures = {X_AXIS: run.summary["positions_seen"], **_figures(study, run)}
        # An uploaded record's summary replaces the run's, so it has to repeat training's.
        summary = {key: value for key, value in run.summary.items() if key != "metrics"}
        summary |= run.summary["metrics"] | figures
        if add_results(Record.of_run(folder, config), summary, figures | _media(study, run)):
            write_json(folder / LOGGED_FILE, state)


def _figures(study: Study, run: Run) -> dict[str, Any]:
    """Return each metric with the interval that its measure gave, if the stage's file has it."""
    figures: dict[str, Any] = {}
    for stage, judged in run.judgements.items():
        for name, games in judged.tallies.items():
            if (key := run.metric_key(stage, name)) in run.scores:
                own = name.removeprefix(f"{stage.rpartition('/')[0]}/")  # less its test's name
                ends = judged.summary
                if f"{own}_low" not in ends:
                    ends = estimate(games, study.metrics[key]).fields(own)
                figures[f"test/{key}"] = run.scores[key].value
                figures |= {f"test/{key}{end}": ends[own + end] for end in ("_low", "_high")}
    return {key: value for key, value in figures.items() if value is not None}


def _media(study: Study, run: Run) -> dict[str, Any]:
    slices = []
    for (column, label, key), score in run.slices.items():
        games = {game: list(tally) for game, tally in (score.games or {}).items()}
        found = estimate(games, study.metrics[key])
        named = {"metric": key, "column": column, "label": label}
        slices.append(named | {"value": score.value, "low": found.low, "high": found.high})
    openings = run.judgements.get("openings")
    ranks = rank_rows(openings.summary) if openings else []
    media = _tables({"test/slices": slices, "test/opening_ranks": ranks})
    if "match" in run.judgements and (pgn := run.folder / "games/judged-match.pgn").is_file():
        import wandb

        with pgn.open(encoding="utf-8") as file:
            played = islice(iter(lambda: chess.pgn.read_game(file), None), REPLAYS)
            media["test/replays"] = [
                wandb.Html(replay_page(game), inject=False, data_is_not_path=True)
                for game in played
            ]
    return media


def log_report(
    study: Study,
    report: Mapping[str, Any],
    tables: Mapping[str, Sequence[Mapping[str, Any]]],
    drawings: Sequence[Any],
) -> None:
    """Add the report to the study's own W&B run, which is the same one each time."""
    with _errors_as_warning("report"):
        first = next((run for run in study.runs if _uses_wandb(run.config)), None)
        if first is None or study.parts or first.folder.resolve() == study.folder.resolve():
            return  # several studies, or a run on its own, have no folder for the record
        logged = read_versioned(study.folder / LOGGED_FILE) or {}
        state = _state(logged.get("wandb_id") or uuid.uuid4().hex[:12], report)
        if state == logged:
            return
        import wandb
        from PIL import Image

        from chessexp.training.tracking.records import Record, add_results

        # The id is stored first, so that a report that fails half-way leaves no second run.
        write_json(study.folder / LOGGED_FILE, state | {"digest": None})
        record = replace(
            Record.of_run(first.folder, first.config),
            folder=study.folder.resolve(),
            id=state["wandb_id"],
            name="report",
            job_type="report",
            config={key: report[key] for key in ("study", "question", "deciding_metric")},
        )
        media = _tables({f"report/{name}": rows for name, rows in tables.items()})
        for drawing in drawings:
            image = wandb.Image(Image.open(drawing.png()), caption=drawing.title)
            media[f"figures/{drawing.name}"] = image
        if add_results(record, {"report/answer": " ".join(report["answer"])}, media):
            write_json(study.folder / LOGGED_FILE, state)


def dashboard_sections(folder: Path, name: str) -> dict[str, list[str]]:
    """Return the panels of what the study's runs have logged, or before any has ended, will log."""
    from chessexp.studies.sweeping.sweep_file import load_sweep
    from chessexp.training.tracking.workspace import CURVES, choose_sections

    def logged_as(key: str) -> str:
        return key if key in VALIDATION_METRICS | ON_REQUEST else f"test/{key}"

    with suppress(ChessexpError):
        study = read_study(folder)
        main = [study.deciding_metric, *(key for key, m in study.metrics.items() if m.main)]
        logged = {key for run in study.runs for row in read_metrics(run.folder) for key in row}
        return choose_sections([logged_as(key) for key in main if key], logged.__contains__)
    primary, started = (
        read_listing(folder).get("primary"),
        map(read_stored_config, folder.glob("*/")),
    )
    plays = any(config and config.get("callbacks") for config in started)
    with suppress(ChessexpError):
        sweep = load_sweep(name)
        primary, plays = primary or sweep.primary, plays or "callbacks" in repr(sweep)
    results = [logged_as(primary or "top1")]
    return choose_sections(results, lambda key: plays or key not in CURVES["Play"])


def _tables(tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, Any]:
    import wandb

    made = {}
    for key, rows in tables.items():
        if columns := list(dict.fromkeys(column for row in rows for column in row)):
            cells = [list(map(row.get, columns)) for row in rows]
            made[key] = wandb.Table([*columns], cells, allow_mixed_types=True)
    return made


def _uses_wandb(config: Mapping[str, Any]) -> bool:
    return LoggerSettings.of(config.get("logger") or {}).uses_wandb and is_installed("wandb")


def _state(wandb_id: str, results: Mapping[str, Any]) -> dict[str, Any]:
    content = digest(json.dumps(results).encode())
    return {"format_version": 1, "wandb_id": wandb_id, "digest": content}


@contextmanager
def _errors_as_warning(command: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a dead service raises errors of sockets, threads and its own
        log.warning(
            f"W&B lacks the results ({one_line(error) or type(error).__name__}). They are saved, "
            f"and `chessexp {command} FOLDER` tries again."
        )
