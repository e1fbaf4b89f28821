"""Judging a study's finished runs alike, each by the settings that it last had."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chessexp.config.judging import STAGES, JudgeSettings
from chessexp.config.overrides import from_grammar, parse_override
from chessexp.config.stored import read_versioned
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
from chessexp.studies.listing import data_of
from chessexp.studies.study_runs import Run, Study
from chessexp.training.run_folder import SUMMARY_FILE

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
    settings = settings.but(data=settings.data or [{"dir": data_of(folder, summary)}])
    return Judge(folder, model, folder, settings).bring_up_to_date()


def study_settings(study: Study) -> JudgeSettings:
    """Return the study's own tests, on which `Judge(PLAYER, digest, folder, these)` judges anyone.

    They are the settings that most of its runs last had.
    """
    latest = [_latest_settings(run) for run in study.runs]
    settings = JudgeSettings.of(max(latest, key=latest.count))
    own = [{"dir": data_of(study.runs[0].folder, study.runs[0].summary)}]
    return settings.but(data=settings.data or own, play_for=None)


def judge_study(study: Study, overrides: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Judge each run by its latest settings and `overrides`, which are typed as judge.KEY=VALUE.

    Return `judged` or `error` for each run.
    """
    wanted = [_overridden(_latest_settings(run), overrides) for run in study.runs]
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
