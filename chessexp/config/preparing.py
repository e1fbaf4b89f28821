"""The settings that decide what a prepared set holds."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from chessexp.config.section import Count, Positive, Section, Switch, Whole, plain
from chessexp.notation.time_controls import EXACT_CONTROL, SPEEDS


def _time_control(name: str) -> str:
    if name not in SPEEDS and not EXACT_CONTROL.fullmatch(name):
        raise ValueError(f"{', '.join(SPEEDS)}, or seconds and increment such as 180+2")
    return name


TimeControl = Annotated[
    str, BeforeValidator(lambda name: str(name).strip().lower()), AfterValidator(_time_control)
]


class PrepareSettings(Section):
    """conf/data/default.yaml explains each. A setting that a manifest lacks has its default."""

    prefix: ClassVar[str] = "data."

    min_elo: Annotated[Whole, BeforeValidator(lambda elo: 0 if elo is None else elo)] = 2000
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

    @staticmethod
    def from_config(data: "Mapping[str, Any] | PrepareSettings") -> "PrepareSettings":
        """Return these settings alone, from all that `data` holds."""
        keys = PrepareSettings.model_fields
        return PrepareSettings(**{k: value for k, value in plain(data).items() if k in keys})

    def to_json(self) -> dict[str, Any]:
        return self.to_dict()

    def changed(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)
