"""Judging a player by several measures, and the files that keep the results.

Each stage is stored in `judged/` as it ends, so a restart skips it. A measure on games runs once
for each test: its stage on the further test `club` is `club/MEASURE`, with metrics `club/METRIC`.
"""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from chessexp import migrations
from chessexp.caching import digest_file
from chessexp.config.data import LATER, Holdout
from chessexp.config.judging import SHARED_KEYS, STAGES, JudgeSettings, TrainingData
from chessexp.config.stored import Damaged, read_stored
from chessexp.datamodules.loading.selection import Selection, held_out_rows, holdout_test_rows
from chessexp.datamodules.manifest import Manifest, is_prepared, read_manifest
from chessexp.datamodules.schema import SPLITS
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import (
    TRAINED_ON,
    Sample,
    load_games,
    prepared_folder,
    sample_pgn,
    sample_prepared,
    trained_games,
)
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
from chessexp.notation.trained_games import TrainedGames
from chessexp.outputs import Place
from chessexp.players.backends import usable_device
from chessexp.players.loading import load_player
from chessexp.players.settings import PlaySettings

FORMAT_VERSION = 1
SETTINGS_FILE = "judged/settings.json"
MAIN_TEST = ""
FEW_GAMES = 30  # on so few, top-1 is known to about 3 points either way
_ALLOWING_KEYS = ("include_trained", "new_games")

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
    # Which of `include_trained` and `new_games` let it score games that the player may have met.
    allowed_by: list[str] = field(default_factory=list)


def model_digest(run_folder: Path) -> str | None:
    return digest_file(run_folder / "model.safetensors")


def write_judgement(folder: Path, stage: str, judgement: Judgement) -> None:
    stored = {"format_version": FORMAT_VERSION, **vars(judgement)}
    write_text(_path(folder, stage), json.dumps(stored, allow_nan=False, default=dict) + "\n")


def read_judgement(folder: Path, stage: str) -> Judgement | None:
    """Return the stage's result, or None if it is missing or damaged and must be made again."""
    try:
        stored = read_stored(_path(folder, stage), Judgement, FORMAT_VERSION)
    except Damaged:
        return None
    return stored and replace(stored, exam=migrations.upgrade_cache_key(stage, stored.exam))


def judged_stages(folder: Path) -> list[str]:
    """Return the stages that the folder has a file for: the default ones, then by name."""
    further = sorted(f"{f.parent.name}/{f.stem}" for f in folder.glob("judged/*/[!.]*.json"))
    files = set(folder.glob("judged/[!.]*.json")) - {folder / SETTINGS_FILE}
    stages = {file.stem for file in files}
    return [s for s in STAGES if s in stages] + sorted(stages.difference(STAGES)) + further


def _path(folder: Path, stage: str) -> Path:
    return folder / "judged" / f"{stage}.json"


def _on_test(test: str, name: str) -> str:
    return f"{test}/{name}" if test else name


def _is_on_games(measure: str) -> bool:
    return issubclass(find_measure(measure)[1], GamesMeasure)


def load_stage(name: str, judge: JudgeSettings) -> Measure:
    """Return the measure with the settings that `judge` gives it."""
    settings = judge.of_measure(name)
    if _is_on_games(name):
        shared = {key: getattr(judge, key) for key in SHARED_KEYS} | {"split": "all"}
        if taken := sorted(settings.keys() & shared):
            raise ChessexpError(
                f"{judge.prefix}measures.{name}.{taken[0]} cannot be set, since all measures get "
                "the same held-out games. Remove it."
            )
        settings |= shared
    context = Context(PlaySettings(seed=judge.seed), key=partial(judge.key, name))
    return load_measure(name, settings, context)


def load_stages(judge: JudgeSettings) -> list[Measure]:
    """Return the measures of `judge.stages`, having checked the settings of any others too."""
    measures = {name: load_stage(name, judge) for name in (*judge.stages, *judge.measures)}
    return [measures[name] for name in judge.stages]


def check_judging(judge: JudgeSettings, *, here: bool = False) -> None:
    """Raise now what judging would raise later: a bad setting, a missing file or engine.

    `here` says that this machine will judge, so that it must have the device.
    """
    for measure in load_stages(judge):
        with measure.naming_keys():
            measure.check()
    for source in judge.tests.values():
        next(load_games(source, split="all"))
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


def _sets(data: Sequence[TrainingData]) -> list[tuple[Manifest, Holdout]]:
    """Return each prepared set once for each holdout, in an order that no path affects."""
    manifests = {folder: read_manifest(folder) for each in data for folder in each.dir}
    found = {
        (manifests[folder].fingerprint, repr(each.holdout)): (manifests[folder], each.holdout)
        for each in data
        for folder in each.dir
    }
    return [found[key] for key in sorted(found)]


def sample_split(
    data: Sequence[TrainingData], split: str, most: int | None, avoid: Sequence[TrainedGames] = ()
) -> Sample:
    """Draw from a split of all the sets, without the games that a holdout sets apart."""
    rows = [held_out_rows([manifest], split, None, holdout) for manifest, holdout in _sets(data)]
    return sample_prepared(rows, most, avoid)


def _holdout_rows(data: Sequence[TrainingData], test: str) -> list[Selection]:
    """Where holdouts differ, a game must be later, or of an unseen player, by all of them."""
    sets = [(manifest, holdout) for manifest, holdout in _sets(data) if test in holdout.tests]
    if test == LATER:
        strictest: dict[str, Any] = {"after": max(str(own.after) for _, own in sets)}
    else:  # a smaller share of the players lies within a larger one
        strictest = {"players": min(own.players or 1 for _, own in sets)}
    return [holdout_test_rows([manifest], own.but(**strictest), test) for manifest, own in sets]


class StudyTests:
    """The games of each test. They follow from the settings alone, so every player gets the same.

    A game that any run could have trained on is left out, whatever that run's filter kept.
    """

    def __init__(self, judge: JudgeSettings) -> None:
        self.judge, self._drawn = judge, cache(self._draw)

    def sample(self, test: str, most: int | None) -> Sample:
        if not (sample := self._drawn(test, most)).games:
            remedy = "Prepare more games, since one in a hundred is for the test"
            if trained := sample.skipped[TRAINED_ON]:
                remedy = f"All {trained:,} may be among the training games. Change the data"
            elif test:
                remedy = "Change data.holdout"
            raise ChessexpError(
                f"There are no test games{test and f' in the test {test}'}. {remedy}, or name "
                f"other games with judge.{'tests' if test else 'games'}."
            )
        return sample

    def check(self) -> None:
        """Refuse a test without games, and say how many each has."""
        if not any(map(_is_on_games, self.judge.stages)):
            return
        for test in (MAIN_TEST, *self.judge.further_tests):
            count = len(self.sample(test, self.judge.max_games).games)
            name = f"test {test}" if test else "main test"
            if count >= min(FEW_GAMES, self.judge.max_games or FEW_GAMES):
                log.info(f"The {name} has {count:,} games.")
            else:
                log.warning(
                    f"The {name} has too few games to tell runs apart: {count}. Prepare more "
                    "games, or name some hundreds of other ones with judge.games or judge.tests."
                )

    def _draw(self, test: str, most: int | None) -> Sample:
        judge = self.judge
        source = judge.tests.get(test) if test else judge.games
        if source is None and not test:
            return sample_split(judge.data, "test", most, self._starting_models)
        avoid = [*self._starting_models, *self._training_games]
        if source is None:
            rows = _holdout_rows(judge.data, test)
        elif folder := prepared_folder(source):
            manifest = read_manifest(folder)
            # What is left of a training set includes the validation games, which runs are tuned on.
            is_own = any(own.fingerprint == manifest.fingerprint for own, _ in self._present_sets)
            splits = ["test"] if is_own and not judge.include_trained else SPLITS
            rows = [held_out_rows([manifest], split) for split in splits]
        else:
            return sample_pgn(source, most, avoid)
        return sample_prepared(rows, most, avoid)

    @cached_property
    def _present_sets(self) -> list[tuple[Manifest, Holdout]]:
        """For a run whose data is gone, its own model is among `models`."""
        return _sets([d for d in self.judge.data if all(is_prepared(Path(f)) for f in d.dir)])

    @cached_property
    def _training_games(self) -> list[TrainedGames]:
        return [
            TrainedGames.of(held_out_rows([manifest], "train", None, holdout).game_ids())
            for manifest, holdout in (() if self.judge.include_trained else self._present_sets)
        ]

    @cached_property
    def _starting_models(self) -> list[TrainedGames]:
        judge = self.judge
        files = {Path(model) for data in judge.data for model in data.models}
        records = [trained_games(f) for f in files if f.exists() and not judge.include_trained]
        return [record.listed() if judge.new_games else record for record in records]


@dataclass(frozen=True)
class Judge:
    """Judges one PLAYER into one folder. It is loaded only if a stage needs it."""

    player: Place
    model: str | None  # a digest that changes when the player does
    folder: Path
    settings: JudgeSettings  # with `data`, which decides the test games
    is_run: bool = False  # its training data is in `settings.data`, so the tests avoid all of it

    def bring_up_to_date(self) -> list[str]:
        """Run the stages whose stored result is missing or out of date, and return their names.

        A stage that fails does not stop the others; its error is raised at the end.
        """
        judged, failures = [], dict[str, list[str]]()
        tests = StudyTests(self.settings)
        settings = self.settings.but(new_games=True) if self.is_run else self.settings
        for test, name in product((MAIN_TEST, *settings.further_tests), settings.stages):
            if test and not _is_on_games(name):
                continue
            stage = _on_test(test, name)
            try:
                measure = load_stage(name, settings)
                measure.context.sample = partial(tests.sample, test)
                with measure.naming_keys():
                    judged += [stage] if self._update(test, measure) else []
            except ChessexpError as error:
                failures.setdefault(str(error), []).append(stage)
        if failures:
            causes = (f"{', '.join(stages)}: {cause}" for cause, stages in failures.items())
            raise ChessexpError(f"Judging {self.folder} failed at {' Also at '.join(causes)}")
        return judged

    def _update(self, test: str, measure: Measure) -> bool:
        stage = _on_test(test, measure.plugin.name)
        pgn = self.folder / "games" / f"judged-{stage.replace('/', '-')}.pgn"
        measure.context.save_games = partial(write_games, pgn)
        settings, details = self.settings, measure.details()
        key = measure.cache_key() | ({"code": code} if (code := measure.code()) else {})
        # A run's tests hold no game that it may have met, unless their digest shows it.
        flags = () if self.is_run or not isinstance(measure, GamesMeasure) else _ALLOWING_KEYS
        allowed_by = [flag for flag in flags if getattr(settings, flag)]
        stored = read_judgement(self.folder, stage)
        if stored and (stored.model, stored.play_for) == (self.model, settings.play_for):
            asked = {name: value for name, value in stored.exam.items() if name != TRAINED_ON}
            is_same = asked == key and stored.details in (None, details)
            if (
                is_same
                and stored.allowed_by == allowed_by
                and not _has_other_engine(stored, measure)
            ):
                return False
        _check_device(settings.device)
        if stored and stored.exam.get("code") != key.get("code"):
            _path(self.folder, stage).unlink()  # or a failure would leave it in the report
        log.info("judging %s: %s", self.folder.name, stage)
        play = PlaySettings(seed=settings.seed, play_for=settings.play_for, device=settings.device)
        # A player for each stage, so that one stage's random draws do not depend on another's.
        with load_player(self.player, play) as player:
            result = run_measure(measure, player)
        if not test:
            self._check_metrics(measure, set(result.tallies))
        read = measure.last_read if isinstance(measure, GamesMeasure) else None
        if read and read.skipped[TRAINED_ON]:  # then it did not meet the same test as the others
            key[TRAINED_ON] = read.skipped[TRAINED_ON]

        def named(tallies: Tallies) -> Tallies:
            return {_on_test(test, metric): games for metric, games in tallies.items()}

        metrics = filter(None, map(measure.metric, result.tallies))
        judgement = Judgement(
            *(self.model, settings.play_for, key, result.engine, result.summary),
            tallies=named(result.tallies),
            lower_is_better=[_on_test(test, m.name) for m in metrics if not m.higher_is_better],
            slices={
                column: {label: named(tallies) for label, tallies in labels.items()}
                for column, labels in result.slices.items()
            },
            details=details,
            allowed_by=allowed_by,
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


def _has_other_engine(stored: Judgement, measure: Measure) -> bool:
    with suppress(ChessexpError):  # on a machine without the engine, the result stands
        return stored.engine is not None and measure.engine_version() not in (None, stored.engine)
    return False
