"""The settings under `judge`."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from chessexp.config.data import LATER, NO_HOLDOUT, UNSEEN_PLAYERS, Holdout
from chessexp.config.section import Count, OneOrMany, Section, Switch, Text, Whole
from chessexp.errors import ChessexpError

STAGES = ("move_matching", "openings", "match", "collapse")  # those judged by default

# The settings of a measure that have a key of their own. Any other is measures.MEASURE.SETTING.
SHORT_KEYS = {
    "move_matching": {"skip_plies": "skip_plies", "by": "by"},
    "openings": {"book": "book", "max_games": "book_games", "lines": "opening_lines"},
    "match": {"opponent": "opponent", "games": "match_games", "time_control": "time_control"},
    "collapse": {"positions": "collapse_positions", "nodes": "collapse_nodes"},
    "puzzles": {"file": "puzzles", "max_puzzles": "max_puzzles"},
}
SHARED_KEYS = (
    "games",
    "max_games",
    "include_trained",
    "new_games",
)  # of measures on games

Names = Annotated[
    tuple[Text, ...],
    OneOrMany,
    BeforeValidator(lambda names: names or []),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
]


class TrainingData(Section):
    """What some of a study's runs learn from. Its tests come from there, or must avoid it."""

    prefix: ClassVar[str] = "judge.data."

    dir: Names = ()  # prepared sets
    holdout: Holdout = NO_HOLDOUT
    models: Names = ()  # those that the runs started from


class JudgeSettings(Section):
    """conf/judge/default.yaml explains each."""

    prefix: ClassVar[str] = "judge."

    stages: Names = STAGES
    games: Text | None = None
    tests: Annotated[dict[Text, Text], BeforeValidator(lambda tests: tests or {})] = Field(
        default_factory=dict
    )
    include_trained: Switch = False
    new_games: Switch = False
    play_for: Literal["win", "draw", "loss"] | None = None
    device: Text = "cpu"
    seed: Whole = 0
    # A command reads all of a file. A judge meets it once for every run, so it has limits.
    max_games: Count | None = 1000
    book_games: Count | None = 50_000
    max_puzzles: Count | None = 1000
    # None leaves each of these at its measure's default.
    skip_plies: Whole | None = None
    by: Names = ()
    book: Text | None = None
    opening_lines: Whole | None = None
    opponent: Text | None = None
    match_games: Count | None = None
    time_control: Text | None = None
    collapse_positions: Count | None = None
    collapse_nodes: Count | None = None
    puzzles: Text | None = None
    measures: dict[str, dict[str, Any]] = Field(default_factory=dict)
    # Of all the study's runs, filled in by `sweep` and `judge`. Empty is the judged run's own.
    data: tuple[TrainingData, ...] = ()

    @model_validator(mode="after")
    def _one_key_for_each_setting(self) -> Self:
        for measure, settings in self.measures.items():
            for setting in settings.keys() & SHORT_KEYS.get(measure, {}):
                raise ChessexpError(
                    f"{self.prefix}measures.{measure}.{setting} has a key of its own. "
                    f"Write {self.key(measure, setting)}."
                )
        return self

    @model_validator(mode="after")
    def _tests_have_plain_names(self) -> Self:
        taken = ("val", "train", *self._holdout_tests)
        for name in self.tests:
            if not re.fullmatch(r"\w[\w-]*", name) or name in taken:
                raise ChessexpError(
                    f"{self.prefix}tests cannot have a test named {name!r}. Use letters, digits "
                    "and underscores, and not val, train or the name of a test of data.holdout."
                )
        return self

    @property
    def _holdout_tests(self) -> list[str]:
        made = {test for data in self.data for test in data.holdout.tests}
        return [test for test in (LATER, UNSEEN_PLAYERS) if test in made]

    @property
    def further_tests(self) -> list[str]:
        return [*self.tests, *self._holdout_tests]

    def with_data(self, data: Iterable[TrainingData]) -> Self:
        """Return the settings for a study of runs with this data, in whatever order they come."""
        distinct = {each.but(dir=sorted(each.dir)) for each in data}
        return self.but(data=sorted(distinct, key=repr))

    def of_measure(self, measure: str) -> dict[str, Any]:
        """Return the settings that are given for a measure, under its own names.

        >>> judge = JudgeSettings(match_games=4, measures={"match": {"opening_plies": 8}})
        >>> judge.of_measure("match")
        {'games': 4, 'opening_plies': 8}
        """
        short = {own: getattr(self, key) for own, key in SHORT_KEYS.get(measure, {}).items()}
        given = short | self.measures.get(measure, {})
        return {setting: value for setting, value in given.items() if value is not None}

    def key(self, measure: str, setting: str) -> str:
        """Return the key that a user types for a measure's setting."""
        general = setting if setting in SHARED_KEYS else f"measures.{measure}.{setting}"
        return self.prefix + SHORT_KEYS.get(measure, {}).get(setting, general)

    def request(self) -> tuple[Any, ...]:
        """Return all that the stages read, without the settings of the other measures."""
        stages = [(stage, self.of_measure(stage)) for stage in self.stages]
        shared = [getattr(self, key) for key in (*SHARED_KEYS, "tests")]
        others = self.data if len(self.data) > 1 else ()  # a run's own data never changes
        return stages, shared, others, self.play_for, self.device, self.seed
