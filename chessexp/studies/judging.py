"""Judging a study's finished runs alike, each by the settings that it last had."""

from collections.abc import Iterator, Mapping, Sequence
from os.path import exists
from pathlib import Path
from typing import Any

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
)
from chessexp.evaluation.measures import registry
from chessexp.files import write_json
from chessexp.models.model_paths import MODEL_FILE
from chessexp.outputs import Place
from chessexp.studies.listing import data_of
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
    return Judge(folder, model, folder, settings, is_run=True).bring_up_to_date()


def study_settings(study: Study) -> JudgeSettings:
    """Return the study's own tests, on which `Judge(PLAYER, digest, folder, these)` judges anyone.

    They are the settings that most of its runs last had.
    """
    latest = [_latest_settings(run) | {"play_for": None, "data": []} for run in study.runs]
    return JudgeSettings.of(max(latest, key=latest.count)).with_data(_study_data(study))


def training_data(config: Mapping[str, Any], folders: Sequence[Place]) -> TrainingData:
    """Return what a run with this config and these prepared sets learns from."""
    models = [model for key in ("init_from", "ckpt_path") if (model := config.get(key))]
    holdout = config.get("data", {}).get("holdout") or {}
    return TrainingData(dir=list(folders), holdout=holdout, models=models)


def _own_data(folder: Path, config: Mapping[str, Any], summary: Mapping[str, Any]) -> TrainingData:
    data = training_data(config, data_of(folder, summary))
    # Where those files are gone, its model still tells what it trained on.
    return data if _is_present(data) else data.but(models=[(folder / MODEL_FILE).resolve()])


def _is_present(data: TrainingData) -> bool:
    return all(is_prepared(Path(each)) for each in data.dir) and all(map(exists, data.models))


def _study_data(study: Study) -> Iterator[TrainingData]:
    """Yield each run's data, and that of the runs which it was last judged beside."""
    for run in study.runs:
        remembered = [TrainingData.of(each) for each in _latest_settings(run).get("data") or ()]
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
    outcomes = []
    for run, settings in zip(study.runs, wanted, strict=True):
        outcome: dict[str, Any] = {"name": run.name, "judged": [], "error": None}
        try:
            outcome["judged"] = judge_run(run.folder, settings)
        except ChessexpError as error:
            outcome["error"] = str(error)
        outcomes.append(outcome)
    return outcomes


def _latest_settings(run: Run) -> dict[str, Any]:
    settings = dict(run.config.get("judge") or {})
    # A run without stages was trained to be judged later, which is now.
    stages = JudgeSettings.of({"stages": settings.get("stages")}).stages or STAGES
    # A user's measure that was added after training is kept up to date too.
    own = {plugin.name for plugin in registry().plugins() if not plugin.is_built_in}
    settings["stages"] = [*stages, *(stage for stage in judged_stages(run.folder) if stage in own)]
    return settings | (read_versioned(run.folder / SETTINGS_FILE) or {}).get("judge", {})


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
