"""Judging every finished run alike. Each stage is stored as it ends, so a restart skips it."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chessexp.config.judging import JudgeSettings
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging.judge_settings import judge_settings
from chessexp.evaluation.judging.judgements import (
    SETTINGS_FILE,
    STAGES,
    Judgement,
    forget_judgement,
    judged_stages,
    model_digest,
    read_judgement,
    write_judgement,
)
from chessexp.evaluation.measures.base import Examination, Measure
from chessexp.evaluation.measures.functions import metric_clash
from chessexp.evaluation.measures.loading import load_measure
from chessexp.evaluation.measures.registry import MEASURES
from chessexp.files import write_json
from chessexp.players.loading import load_player
from chessexp.studies.study_runs import Run, Study
from chessexp.training.run_folder import SUMMARY_FILE

PASSING_KEYS = ("stages", "device")  # they choose the work and its place, not a result

Judge = JudgeSettings | Mapping[str, Any]


def check_judging(judge: Judge, *, here: bool = False) -> None:
    """Raise now what judging would raise later: a bad setting, a missing file or engine.

    `here` says that this machine will judge, so that it must have the device.
    """
    settings = JudgeSettings.of(judge)
    for measure in _measures(settings):
        measure.check()
    if here and settings.stages:
        _check_device(settings.device)


def judging_code(judge: Judge) -> dict[str, str]:
    """Return digests of the plugins' code that these settings use; nothing for built-in ones."""
    codes = (measure.code() for measure in _measures(JudgeSettings.of(judge)))
    return {name: digest for code in codes for name, digest in code.items()}


def _measures(settings: JudgeSettings) -> list[Measure]:
    return [load_measure(stage, Examination(settings)) for stage in settings.stages]


def _check_device(device: str) -> None:
    if device != "cpu":
        from chessexp.players.backends import usable_device  # torch is slow to import

        try:
            usable_device(device)
        except ChessexpError as error:
            raise ChessexpError(f"judge.device={device}: {error}") from error


def judge_study(study: Study, changes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Judge each run by its latest settings and `changes`. Return `judged` or `error` for each."""
    wanted = [judge_settings(_latest_settings(run) | dict(changes)) for run in study.runs]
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
    own = set(MEASURES.names()).difference(MEASURES.built_in)
    settings["stages"] = [*stages, *(stage for stage in judged_stages(run.folder) if stage in own)]
    return settings | (read_versioned(run.folder / SETTINGS_FILE) or {}).get("judge", {})


def judge_run(run_folder: Path, judge: Judge) -> list[str]:
    """Run the stages whose stored result is missing or out of date, and return their names.

    A stage that fails does not stop the others; its error is raised at the end.
    """
    settings = judge_settings(judge)
    examiner = _Examiner(Path(run_folder), JudgeSettings.of(settings))
    # Remembered, so that a bare `chessexp judge` never replaces results with smaller ones.
    remembered = {key: value for key, value in settings.items() if key not in PASSING_KEYS}
    write_json(examiner.folder / SETTINGS_FILE, {"format_version": 1, "judge": remembered})
    judged, failures = [], dict[str, list[str]]()
    for stage in settings["stages"]:
        try:
            if examiner.bring_up_to_date(stage):
                judged.append(stage)
        except ChessexpError as error:
            failures.setdefault(str(error), []).append(stage)
    if failures:
        causes = (f"{', '.join(stages)}: {cause}" for cause, stages in failures.items())
        raise ChessexpError(f"Judging {run_folder} failed at {' Also at '.join(causes)}")
    return judged


class _Examiner:
    """One run's stages. The model and the games are loaded only if a stage needs them."""

    def __init__(self, folder: Path, settings: JudgeSettings) -> None:
        summary, self.model = read_versioned(folder / SUMMARY_FILE), model_digest(folder)
        if summary is None or self.model is None:
            raise ChessexpError(f"{folder} holds no finished run. Finish its training first.")
        self.folder, self.settings = folder, settings
        self.examination = Examination(
            settings,
            [Path(data) for data in summary.get("data_dirs", ())],
            pgn=folder / "games" / "judged-match.pgn",
            progress=sys.stderr.isatty(),
        )

    def bring_up_to_date(self, stage: str) -> bool:
        measure, settings = load_measure(stage, self.examination), self.settings
        exam, details = _exam(measure), measure.details()
        stored = read_judgement(self.folder, stage)
        asked = (self.model, settings.play_for, exam)
        is_same = stored and (stored.model, stored.play_for, stored.exam) == asked
        if stored and is_same and stored.details in (None, details):
            return False
        _check_device(settings.device)
        if stored and stored.exam.get("code") != exam.get("code"):
            forget_judgement(self.folder, stage)  # or a failure would leave it in the report
        print(f"judging {self.folder.name}: {stage}", file=sys.stderr)
        # A player for each stage, so that nothing a measure does to it can reach the next.
        with load_player(self.folder, **measure.chosen("seed", "play_for", "device")) as player:
            result = measure(player)
        self._check_metrics(measure, set(result.tallies))
        lower = list(measure.lower_is_better)
        judgement = Judgement(
            *asked, result.engine, result.summary, result.tallies, lower, result.slices, details
        )
        write_judgement(self.folder, stage, judgement)
        return True

    def _check_metrics(self, measure: Measure, metrics: set[str]) -> None:
        """The report knows a metric by its name alone."""
        for other in judged_stages(self.folder):
            stored = other != measure.plugin.name and read_judgement(self.folder, other)
            if not stored or not (shared := sorted(metrics.intersection(stored.tallies))):
                continue
            if other not in self.settings.stages:
                remedy = f", or delete judged/{other}.json if that measure is given up"
                raise metric_clash(measure.plugin, shared[0], f"the measure {other!r}", remedy)
            # If its code has changed, it may have given the name up. Its own turn will tell.
            if stored.exam.get("code") == load_measure(other, self.examination).code():
                raise metric_clash(measure.plugin, shared[0], f"the measure {other!r}")


def _exam(measure: Measure) -> dict[str, Any]:
    return measure.exam() | ({"code": code} if (code := measure.code()) else {})
