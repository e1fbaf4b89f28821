"""The settings under `data.filter`."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import model_validator

from chessexp.config.preparing import TimeControl
from chessexp.config.section import Count, Number, OneOrMany, Section, Switch, Text, Whole
from chessexp.errors import ChessexpError, did_you_mean

OUTCOME_SWITCHES = ("winner_only", "loser_only", "keep_draws", "decisive_only")
_CONTRADICTIONS = (
    ("winner_only", "loser_only"),
    ("keep_draws", "decisive_only"),
    ("subset_size", "same_size_as"),
)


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

        So a control stays as large as its rival when a study adds a filter to both.
        """
        if self.same_size_as is None:
            return None
        rival = self.same_size_as
        changes = rival if isinstance(rival, dict) else _read_preset(rival)
        cleared: dict[str, Any] = {"subset_size": None, "same_size_as": None}
        if changes.keys() & OUTCOME_SWITCHES:
            cleared |= dict.fromkeys(OUTCOME_SWITCHES, False)
        return self.but(**cleared | changes)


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
