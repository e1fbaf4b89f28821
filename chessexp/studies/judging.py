"""Judging a study alike: each finished run by the settings that it last had, and its references."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from os.path import exists, isfile
from pathlib import Path
from typing import Any

from chessexp.caching import digest, digest_file
from chessexp.config.judging import STAGES, JudgeSettings, TrainingData
from chessexp.config.overrides import from_grammar, parse_override
from chessexp.config.stored import read_versioned
from chessexp.datamodules.manifest import is_prepared
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging import (
    SETTINGS_FILE,
    Judge,
    check_judging,
    judged_stages,
    model_digest,
    read_judgement,
)
from chessexp.evaluation.measures import registry
from chessexp.evaluation.measuring import plugin_code
from chessexp.files import write_json
from chessexp.models.model_paths import GRAPH_SUFFIX, MODEL_FILE
from chessexp.outputs import Place
from chessexp.players.built_in import shipped_weights
from chessexp.players.engines import split_command
from chessexp.players.loading import load_player, resolve_player
from chessexp.studies.listing import data_of
from chessexp.studies.reporting.wandb_results import log_judgements
from chessexp.studies.study_runs import Run, Study
from chessexp.training.run_folder import SUMMARY_FILE, read_stored_config

_NOT_REMEMBERED = ("stages", "device")  # they choose the work and its place, not a result


def judge_run(run_folder: Path, judge: JudgeSettings | Mapping[str, Any]) -> list[str]:
    """Run the stages whose stored result is missing or out of date, and return their names."""
    folder, settings = Path(run_folder), JudgeSettings.of(judge)
    for stage in settings.stages:
        registry().find(stage)
    summary, model = read_versioned(folder / SUMMARY_FILE), model_digest(folder)
    if summary is None or model is None:
        raise ChessexpError(f"{folder} holds no finished run. Finish its training first.")
    # Remembered, so that a bare `chessexp judge` never replaces results with smaller ones.
    remembered = {k: v for k, v in settings.to_dict().items() if k not in _NOT_REMEMBERED}
    write_json(folder / SETTINGS_FILE, {"format_version": 1, "judge": remembered})
    if not settings.data:
        settings = settings.with_data(
            [_own_data(folder, read_stored_config(folder) or {}, summary)]
        )
    try:
        judged = Judge(folder, model, folder, settings, is_run=True).bring_up_to_date()
    except ChessexpError:
        log_judgements(folder)  # those of the stages that did not fail
        raise
    log_judgements(folder)
    return judged


def judge_reference(
    player: str, folder: Path, judge: JudgeSettings | Mapping[str, Any]
) -> list[str]:
    """As `judge_run`, for any PLAYER. `judge` must name the study's tests."""
    model, settings = reference_digest(player, folder), JudgeSettings.of(judge)
    return Judge(player, model, folder, settings).bring_up_to_date()


def check_reference(name: str, player: str, folder: Path) -> None:
    """Raise now if it cannot be loaded, unless it has been judged already."""
    try:
        if reference_digest(player, folder) not in _judged_players(folder):
            load_player(player).close()
    except ChessexpError as error:
        raise ChessexpError(f"The reference {name}: {error}") from error


def reference_digest(player: str, folder: Path) -> str:
    """Return the PLAYER, then a digest of its model, of its command's files, or of its code."""
    try:
        found = resolve_player(player)
        is_engine = found.plugin and found.plugin.name == "uci"
        words = split_command(found.argument or "") if is_engine else []
    except ChessexpError:
        # On a machine without the player, its results stand until a test changes.
        for model in _judged_players(folder):
            if model.rpartition(" ")[0] == player:
                return model
        raise
    files = [Path(word.rpartition("=")[2]).expanduser() for word in words]
    if weights := found.path or shipped_weights(player):
        files = [weights, weights / MODEL_FILE, *sorted(weights.glob(f"*{GRAPH_SUFFIX}"))]
    contents = [digest_file(file) for file in files if isfile(file)]
    code = plugin_code(found.plugin) if found.plugin else {}
    return f"{player} {digest(json.dumps([contents, code]).encode())}"


def _judged_players(folder: Path) -> list[str]:
    judged = (read_judgement(folder, stage) for stage in judged_stages(folder))
    return [str(judgement.model) for judgement in judged if judgement]


def study_settings(study: Study) -> JudgeSettings:
    """Return the study's own tests, on which `Judge(PLAYER, digest, folder, these)` judges anyone.

    They are the settings that most of its runs last had.
    """
    latest = [_latest_settings(run) | {"play_for": None, "data": ()} for run in study.runs]
    return JudgeSettings.of(max(latest, key=latest.count)).with_data(_study_data(study))


def training_data(config: Mapping[str, Any], folders: Sequence[Place]) -> TrainingData:
    """Return what a run with this config and these prepared sets learns from."""
    models = [model for key in ("init_from", "ckpt_path") if (model := config.get(key))]
    holdout = config.get("data", {}).get("holdout") or {}
    return TrainingData.of({"dir": folders, "holdout": holdout, "models": models})


def _own_data(folder: Path, config: Mapping[str, Any], summary: Mapping[str, Any]) -> TrainingData:
    data = training_data(config, data_of(folder, summary))
    # Where those files are gone, its model still tells what it trained on.
    return data if _is_present(data) else data.but(models=[(folder / MODEL_FILE).resolve()])


def _is_present(data: TrainingData) -> bool:
    return all(is_prepared(Path(each)) for each in data.dir) and all(map(exists, data.models))


def _study_data(study: Study) -> Iterator[TrainingData]:
    """Yield each run's data, and that of the runs which it was last judged beside."""
    for run in study.runs:
        remembered = [TrainingData.of(each) for each in run.judge_settings().get("data") or ()]
        yield from filter(_is_present, remembered)
        yield _own_data(run.folder, run.config, run.summary)


def judge_study(study: Study, overrides: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Judge each run by its latest settings and `overrides`, which are typed as judge.KEY=VALUE.

    Return `judged` or `error` for each run.
    """
    data = list(_study_data(study))
    wanted = [_overridden(_latest_settings(run), overrides).with_data(data) for run in study.runs]
    for index, settings in enumerate(wanted):
        if settings not in wanted[:index]:
            check_judging(settings, here=True)
    return [
        _outcome(run.name, partial(judge_run, run.folder, settings))
        for run, settings in zip(study.runs, wanted, strict=True)
    ]


def judge_references(study: Study, overrides: Sequence[str] = ()) -> list[dict[str, Any]]:
    """As `judge_study`, and after it, so that they meet the tests that the runs last met."""
    if not study.references:
        return []
    settings = _overridden(study_settings(study).to_dict(), overrides).but(play_for=None)
    return [
        _outcome(own.name, partial(judge_reference, own.player, own.results.folder, settings))
        for own in study.references
    ]


def _outcome(name: str, judge: Callable[[], list[str]]) -> dict[str, Any]:
    try:
        return {"name": name, "judged": judge(), "error": None}
    except ChessexpError as error:
        return {"name": name, "judged": [], "error": str(error)}


def _latest_settings(run: Run) -> dict[str, Any]:
    settings = run.judge_settings()
    # A run without stages was trained to be judged later, which is now.
    stages = JudgeSettings.of({"stages": settings.get("stages")}).stages or STAGES
    # A user's measure that was added after training is kept up to date too.
    own = {plugin.name for plugin in registry().plugins() if not plugin.is_built_in}
    added = (stage for stage in judged_stages(run.folder) if stage in own)
    return settings | {"stages": [*stages, *added]}


def _overridden(settings: dict[str, Any], overrides: Sequence[str]) -> JudgeSettings:
    """Return the settings with the changes that were typed.

    >>> _overridden({}, ["judge.games=games (1).pgn"]).games
    'games (1).pgn'
    """
    for override in map(parse_override, overrides):
        if not (override.name.startswith(JudgeSettings.prefix) and override.values):
            raise ChessexpError(
                f"{override.key} is not a setting of judging. Write judge.KEY=VALUE, "
                "as in judge.match_games=100."
            )
        settings = _with(settings, override.name.split(".")[1:], from_grammar(override.values[0]))
    return JudgeSettings.of(settings)


def _with(settings: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    group = settings if isinstance(settings, dict) else {}
    return group | {path[0]: _with(group.get(path[0]), path[1:], value)}
