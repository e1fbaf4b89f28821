"""The settings under `data`: what a prepared set holds, and which of its rows are loaded."""

import glob
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from importlib.resources import files
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from chessexp.config.section import (
    Count,
    NotNegative,
    Number,
    OneOrMany,
    Positive,
    Section,
    Switch,
    Text,
    Whole,
    plain,
)
from chessexp.errors import ChessexpError, did_you_mean
from chessexp.notation.ratings import MAX_RATING
from chessexp.notation.time_controls import EXACT_CONTROL, SPEEDS


def _time_control(name: str) -> str:
    if name not in SPEEDS and not EXACT_CONTROL.fullmatch(name):
        raise ValueError(f"{', '.join(SPEEDS)}, or seconds and increment such as 180+2")
    return name


TimeControl = Annotated[
    str, BeforeValidator(lambda name: str(name).strip().lower()), AfterValidator(_time_control)
]


class PrepareSettings(Section):
    """conf/data/default.yaml explains each."""

    prefix: ClassVar[str] = "data."

    min_elo: Annotated[Whole, BeforeValidator(lambda elo: 0 if elo is None else elo)] = 0
    assumed_elo: Annotated[Count, Field(le=MAX_RATING)] | None = None
    time_controls: list[TimeControl] | None = None
    keep_bots: Switch = False
    keep_abandoned: Switch = False
    max_games: Count | None = None
    sample_fraction: Annotated[Positive, Field(le=1)] = 1.0
    sample_seed: Whole = 0
    shard_positions: Count = 1 << 20

    @field_validator("time_controls", mode="wrap")
    @classmethod
    def _in_one_order(cls, names: Any, check: Any) -> list[str] | None:
        listed = names if names is None or isinstance(names, list) else str(names).split(",")
        return sorted(set(check(listed) or ())) or None


OUTCOME_SWITCHES = ("winner_only", "loser_only", "keep_draws", "decisive_only")
BOUND_KEYS = (
    *("min_material", "max_material", "min_elo", "max_elo"),
    *("min_ply", "max_ply", "min_clock"),
)
_CONTRADICTIONS = (
    ("winner_only", "loser_only"),
    ("keep_draws", "decisive_only"),
    ("subset_size", "same_size_as"),
)


class Bounds(Section):
    """Both ends are included."""

    prefix: ClassVar[str] = "data.filter.where.COLUMN."

    min: Number | None = None
    max: Number | None = None


def _conditions(where: Any) -> Any:
    if not isinstance(where := plain(where), dict | None):
        raise ChessexpError(
            f"data.filter.where={where} is not a mapping of columns. "
            "Write it as in 'data.filter.where={pieces:{max:10},phase:[endgame]}'."
        )
    # Null lifts a condition, and no conditions are the same setting as none.
    return {
        column: _condition(column, value)
        for column, value in (where or {}).items()
        if value is not None
    } or None


def _condition(column: str, value: Any) -> Bounds | tuple[Any, ...]:
    key = f"data.filter.where.{column}"
    if isinstance(value, dict):
        try:
            bounds = Bounds(**value)
        except ChessexpError as error:
            raise ChessexpError(str(error).replace(Bounds.prefix, f"{key}.")) from None
        if bounds.min is not None and bounds.max is not None and bounds.min > bounds.max:
            raise ChessexpError(f"{key} has min={bounds.min} above max={bounds.max}. Swap them.")
        if bounds != Bounds():
            return bounds
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(each, str | int | float) for each in values):
        raise ChessexpError(
            f"{key}={value} keeps nothing in particular. Give bounds such as {{min:1,max:5}}, "
            "or a list of the values to keep."
        )
    return tuple(values)


Where = Annotated[dict[str, Bounds | tuple[Any, ...]] | None, BeforeValidator(_conditions)]


class FilterSettings(Section):
    """Which training rows to keep. conf/data/filter/none.yaml explains each key."""

    prefix: ClassVar[str] = "data.filter."

    winner_only: Switch = False
    loser_only: Switch = False
    keep_draws: Switch = False
    decisive_only: Switch = False
    min_material: Number | None = None
    max_material: Number | None = None
    min_elo: Number | None = None
    max_elo: Number | None = None
    min_ply: Number | None = None
    max_ply: Number | None = None
    min_clock: Number | None = None
    player: Text | tuple[Text, ...] | None = None
    time_control: Annotated[tuple[TimeControl, ...], OneOrMany] | None = None
    where: Where = None
    max_duplicates: Count | None = None
    subset_size: Count | None = None
    same_size_as: Text | dict[str, Any] | None = None
    subset_unit: Literal["positions", "games"] = "positions"
    subset_seed: Whole | None = None

    @classmethod
    def from_settings(cls, settings: "Mapping[str, Any] | FilterSettings | None") -> Self:
        if not isinstance(settings, Mapping | FilterSettings | None):
            raise ChessexpError(
                f"data.filter={settings} is not a group of keys. "
                f"To choose a preset, write data/filter={settings}."
            )
        return cls.of(settings)  # type: ignore[arg-type]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for first, second in _CONTRADICTIONS:
            if getattr(self, first) and getattr(self, second):
                raise ChessexpError(
                    f"data.filter.{first} and data.filter.{second} contradict each other. "
                    "Set only one of them."
                )
        self.reference()
        return self

    def reference(self) -> Self | None:
        """Return the filter whose size `same_size_as` asks for: this one, with those changes.

        So a control stays as large as its reference when a study adds a filter to both.
        """
        if self.same_size_as is None:
            return None
        reference = self.same_size_as
        changes = reference if isinstance(reference, dict) else _read_preset(reference)
        cleared: dict[str, Any] = {"subset_size": None, "same_size_as": None}
        if changes.keys() & OUTCOME_SWITCHES:
            cleared |= dict.fromkeys(OUTCOME_SWITCHES, False)
        if isinstance(added := changes.get("where"), dict):
            where = plain(self.where or {})
            for column, new in added.items():
                are_bounds = isinstance(new, dict) and isinstance(where.get(column), dict)
                where[column] = where[column] | new if are_bounds else new
            changes = changes | {"where": where}
        return self.but(**cleared | changes)

    def columns(self) -> list[str]:
        """Return the columns that this filter and its `same_size_as` reference test."""
        names = [key.partition("_")[2] for key in BOUND_KEYS if getattr(self, key) is not None]
        names += ["outcome" for key in OUTCOME_SWITCHES if getattr(self, key)]
        names += [key for key in ("player", "time_control") if getattr(self, key)]
        reference = self.reference()
        return sorted({*names, *(self.where or ()), *(reference.columns() if reference else ())})


def shipped_presets() -> dict[str, Any]:
    folder = files("chessexp.conf") / "data" / "filter"
    return {file.name.removesuffix(".yaml"): file for file in folder.iterdir()}


def _read_preset(name: str) -> dict[str, Any]:
    presets = shipped_presets()
    if name not in presets:
        hint = did_you_mean(name, presets) or f"The presets: {', '.join(sorted(presets))}."
        raise ChessexpError(
            f"data.filter.same_size_as={name} is not a preset. {hint} "
            "A mapping such as {min_ply:10} also works."
        )
    preset = dict(yaml.safe_load(presets[name].read_bytes()))
    preset.pop("defaults", None)
    return preset


LATER, UNSEEN_PLAYERS = "later", "unseen_players"


def _day(value: Any) -> str:
    """YAML reads 2024-06-30 as a date, and PGN writes it with dots."""
    with suppress(ValueError):
        return datetime.strptime(str(value).replace(".", "-"), "%Y-%m-%d").date().isoformat()
    raise ValueError("a day such as 2024-06-30")


class Holdout(Section):
    """Games that are left out of training and validation, to be tests of their own."""

    prefix: ClassVar[str] = "data.holdout."

    after: Annotated[str, BeforeValidator(_day)] | None = None
    players: Annotated[Positive, Field(lt=1)] | None = None

    @property
    def tests(self) -> list[str]:
        """The names of the tests that these settings make."""
        return [LATER] * bool(self.after) + [UNSEEN_PLAYERS] * bool(self.players)


NO_HOLDOUT = Holdout()

# The keys that act when batches are loaded. The others decide what is prepared, and where.
LOADER_KEYS = frozenset(
    {
        "filter",
        "holdout",
        "balance",
        "mix",
        "batch_size",
        "shuffle_window",
        "max_validation_positions",
    }
)


class DataSettings(PrepareSettings):
    """conf/data/default.yaml explains each."""

    source: Text | list[Text] | None = None
    dir: Text | list[Text] | None = None
    month: Text | None = None
    workers: Count | None = None
    filter: Annotated[FilterSettings, BeforeValidator(FilterSettings.from_settings)] = Field(
        default_factory=FilterSettings
    )
    holdout: Holdout = NO_HOLDOUT
    balance: Literal["elo"] | None = None
    mix: list[NotNegative] | None = None
    batch_size: Count = 256
    shuffle_window: Count = 1 << 20
    max_validation_positions: Count | None = 20_000
    # Filled in by composing and by training.
    stated: list[str] = Field(default_factory=list)  # the preparation settings that were chosen
    sets: list[dict[str, Any]] = Field(default_factory=list)  # what each set was prepared from

    @model_validator(mode="before")
    @classmethod
    def _given_keys_are_stated(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"stated": sorted(values.keys() & PrepareSettings.model_fields.keys())} | values

    def but(self, **changes: Any) -> Self:
        stated = {*self.stated, *changes.keys() & PrepareSettings.model_fields.keys()}
        return super().but(**{"stated": sorted(stated)} | changes)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.mix is not None and self.balance is not None:
            raise ChessexpError(
                "data.mix and data.balance both decide the shares of training. Set one to null."
            )
        names = self.dir if isinstance(self.dir, list) else [self.dir or ""]
        if not any(map(glob.has_magic, names)):  # a glob's sets are counted when it is expanded
            self.check_mix(len(names))
        return self

    def check_mix(self, sets: int) -> None:
        if self.mix is not None and (len(self.mix) != sets or not any(self.mix)):
            raise ChessexpError(
                f"data.mix={self.mix} does not weigh the {sets} set(s) of data.dir. Give one "
                "number for each, not all 0, as in 'data.dir=[a,b]' 'data.mix=[3,1]'."
            )

    def columns(self) -> list[str]:
        """Return the columns by which training rows are chosen."""
        holdout = self.holdout
        names = ["date"] * bool(holdout.after) + ["player", "opponent"] * bool(holdout.players)
        return sorted({*self.filter.columns(), *names, *filter(None, [self.balance])})

    @property
    def prepare_settings(self) -> PrepareSettings:
        return PrepareSettings(**self.model_dump(include=set(PrepareSettings.model_fields)))

    def chosen_preparation(self) -> dict[str, Any]:
        """Return the preparation settings that are more than a default."""
        settings, defaults = self.prepare_settings.to_dict(), PrepareSettings().to_dict()
        return {k: v for k, v in settings.items() if k in self.stated or v != defaults[k]}

    def preparation(self) -> dict[str, Any]:
        """Return the settings that are equal for runs which share a prepared set."""
        return {key: value for key, value in self.to_dict().items() if key not in LOADER_KEYS}
