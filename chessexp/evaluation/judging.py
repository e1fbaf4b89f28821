"""Judging a player by several measures, and the files that keep the results.

Each stage is stored in `judged/` as it ends, so a restart skips it.
"""

import json
import logging
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from chessexp import migrations
from chessexp.caching import digest_file
from chessexp.config.judging import STAGES, JudgeSettings
from chessexp.config.stored import Damaged, read_stored
from chessexp.errors import ChessexpError
from chessexp.evaluation.measures import (
    find_measure,
    load_measure,
    metric_clash,
    run_measure,
)
from chessexp.evaluation.measuring import Context, GamesMeasure, Measure
from chessexp.evaluation.metrics import Tallies
from chessexp.evaluation.pgn_export import write_games
from chessexp.files import write_text
from chessexp.outputs import Place
from chessexp.players.backends import usable_device
from chessexp.players.loading import load_player
from chessexp.players.settings import PlaySettings

FORMAT_VERSION = 1
SETTINGS_FILE = "judged/settings.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judgement:
    """One stage's file."""

    model: str | None  # the digest of the weights that were judged
    play_for: str | None
    exam: dict[str, Any]  # the measure's cache key: runs compare where it is equal
    engine: str | None
    summary: dict[str, Any]  # what the stage's own command prints with --json
    tallies: Tallies
    lower_is_better: list[str] = field(default_factory=list)  # metrics
    slices: dict[str, dict[str, Tallies]] = field(default_factory=dict)  # by column, then label
    # A digest of what else the result rests on, such as the games' clocks. None matches any.
    details: str | None = None


def model_digest(run_folder: Path) -> str | None:
    return digest_file(run_folder / "model.safetensors")


def write_judgement(folder: Path, stage: str, judgement: Judgement) -> None:
    stored = {"format_version": FORMAT_VERSION, **vars(judgement)}
    write_text(_path(folder, stage), json.dumps(stored, allow_nan=False) + "\n")


def read_judgement(folder: Path, stage: str) -> Judgement | None:
    """Return the stage's result, or None if it is missing or damaged and must be made again."""
    try:
        stored = read_stored(_path(folder, stage), Judgement, FORMAT_VERSION)
    except Damaged:
        return None
    return stored and replace(stored, exam=migrations.upgrade_cache_key(stage, stored.exam))


def judged_stages(folder: Path) -> list[str]:
    """Return the stages that the folder has a file for: the default ones, then by name."""
    files = set(folder.glob("judged/[!.]*.json")) - {folder / SETTINGS_FILE}
    stages = {file.stem for file in files}
    return [stage for stage in STAGES if stage in stages] + sorted(stages.difference(STAGES))


def _path(folder: Path, stage: str) -> Path:
    return folder / "judged" / f"{stage}.json"


def load_stage(name: str, judge: JudgeSettings, split: str = "test") -> Measure:
    """Return the measure with the settings that `judge` gives it."""
    settings = judge.of_measure(name)
    if issubclass(find_measure(name)[1], GamesMeasure):
        shared = {"games": judge.games, "max_games": judge.max_games, "split": split}
        if taken := sorted(settings.keys() & shared):
            raise ChessexpError(
                f"{judge.prefix}measures.{name}.{taken[0]} cannot be set, since all measures get "
                "the same held-out games. Remove it."
            )
        settings |= shared
    context = Context(PlaySettings(seed=judge.seed), key=partial(judge.key, name))
    return load_measure(name, settings, context)


def load_stages(judge: JudgeSettings, split: str = "test") -> list[Measure]:
    """Return the measures of `judge.stages`, having checked the settings of any others too."""
    measures = {name: load_stage(name, judge, split) for name in (*judge.stages, *judge.measures)}
    return [measures[name] for name in judge.stages]


def check_judging(judge: JudgeSettings, *, here: bool = False) -> None:
    """Raise now what judging would raise later: a bad setting, a missing file or engine.

    `here` says that this machine will judge, so that it must have the device.
    """
    for measure in load_stages(judge):
        with measure.naming_keys():
            measure.check()
    if here and judge.stages:
        _check_device(judge.device)


def judging_code(judge: JudgeSettings) -> dict[str, str]:
    """Return digests of the plugins' code that these settings use; nothing for built-in ones."""
    return {name: code for stage in load_stages(judge) for name, code in stage.code().items()}


def _check_device(device: str) -> None:
    if device != "cpu":
        try:
            usable_device(device)
        except ChessexpError as error:
            raise ChessexpError(f"judge.device={device}: {error}") from error


@dataclass(frozen=True)
class Judge:
    """Judges one PLAYER into one folder. It is loaded only if a stage needs it."""

    player: Place
    model: str | None  # a digest that changes when the player does
    folder: Path
    settings: JudgeSettings  # with `data`, which decides the test games

    def bring_up_to_date(self) -> list[str]:
        """Run the stages whose stored result is missing or out of date, and return their names.

        A stage that fails does not stop the others; its error is raised at the end.
        """
        judged, failures = [], dict[str, list[str]]()
        for stage in self.settings.stages:
            try:
                measure = load_stage(stage, self.settings)
                with measure.naming_keys():
                    judged += [stage] if self._update(stage, measure) else []
            except ChessexpError as error:
                failures.setdefault(str(error), []).append(stage)
        if failures:
            causes = (f"{', '.join(stages)}: {cause}" for cause, stages in failures.items())
            raise ChessexpError(f"Judging {self.folder} failed at {' Also at '.join(causes)}")
        return judged

    def _update(self, stage: str, measure: Measure) -> bool:
        pgn = self.folder / "games" / f"judged-{stage}.pgn"
        measure.context.data_dirs = [Path(d) for data in self.settings.data for d in data.dir]
        measure.context.save_games = partial(write_games, pgn)
        settings, details = self.settings, measure.details()
        key = measure.cache_key() | ({"code": code} if (code := measure.code()) else {})
        stored = read_judgement(self.folder, stage)
        asked = (self.model, settings.play_for, key)
        is_same = stored and (stored.model, stored.play_for, stored.exam) == asked
        if stored and is_same and stored.details in (None, details):
            return False
        _check_device(settings.device)
        if stored and stored.exam.get("code") != key.get("code"):
            _path(self.folder, stage).unlink()  # or a failure would leave it in the report
        log.info("judging %s: %s", self.folder.name, stage)
        play = PlaySettings(seed=settings.seed, play_for=settings.play_for, device=settings.device)
        # A player for each stage, so that one stage's random draws do not depend on another's.
        with load_player(self.player, play) as player:
            result = run_measure(measure, player)
        self._check_metrics(measure, set(result.tallies))
        metrics = filter(None, map(measure.metric, result.tallies))
        lower = [metric.name for metric in metrics if not metric.higher_is_better]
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
            if stored.exam.get("code") == load_stage(other, self.settings).code():
                raise metric_clash(measure.plugin, shared[0], f"the measure {other!r}")
