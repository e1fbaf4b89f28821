"""The settings under `data.filter`, and the filters that judge each row on its own."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from chessexp.datamodules.position_features import material_balance
from chessexp.datamodules.row_groups import Mask, numbers, tokens_of
from chessexp.datamodules.time_controls import SPEEDS
from chessexp.errors import ChessexpError

_SHORTEST = dict(zip(SPEEDS, (0, *SPEEDS.values()), strict=False))
_EXACT_CONTROL = re.compile(r"(\d+)\+(\d+)")
_SWITCHES = ("winner_only", "loser_only", "keep_draws", "decisive_only")
_NO_SUBSET: dict[str, Any] = {"subset_size": None, "same_size_as": None}
_LOWEST = {"max_duplicates": 1, "subset_size": 1, "subset_seed": 0}


class RowTest(NamedTuple):
    """One filter. A row fails it where the first of its columns is null."""

    setting: str  # as the user would type it
    columns: tuple[str, ...]
    passes: Callable[[pa.Table], Mask]


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which training rows to keep. conf/data/filter/none.yaml explains each key."""

    winner_only: bool = False
    loser_only: bool = False
    keep_draws: bool = False
    decisive_only: bool = False
    min_material: float | None = None
    max_material: float | None = None
    min_elo: float | None = None
    max_elo: float | None = None
    min_ply: float | None = None
    max_ply: float | None = None
    min_clock: float | None = None
    player: str | Sequence[str] | None = None
    time_control: str | Sequence[str] | None = None
    max_duplicates: int | None = None
    subset_size: int | None = None
    same_size_as: str | Mapping[str, Any] | None = None
    subset_unit: str = "positions"
    subset_seed: int | None = None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any] | None) -> Self:
        keys = [field.name for field in dataclasses.fields(cls)]
        if not isinstance(settings, Mapping | None):
            raise ChessexpError(
                f"data.filter={settings} is not a group of keys. "
                f"To choose a preset, write data/filter={settings}."
            )
        settings = dict(settings or {})
        for key, value in settings.items():
            if key not in keys:
                raise ChessexpError(f"data.filter has no key {key}. Use one of: {', '.join(keys)}.")
            if key in _LOWEST and value is not None:
                settings[key] = whole_number(f"data.filter.{key}", value, _LOWEST[key])
        return cls(**settings)

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combination()
        self.reference()

    def _check_values(self) -> None:
        for key, value in vars(self).items():
            if key in _SWITCHES and value not in (True, False):
                raise ChessexpError(
                    f"data.filter.{key}={value} is not a switch. Use true or false."
                )
            is_bound = key.startswith(("min_", "max_")) and value is not None
            if is_bound and (isinstance(value, bool) or not isinstance(value, int | float)):
                raise ChessexpError(f"data.filter.{key}={value} is no number. Give one, or null.")
        for control in _listed(self.time_control):
            if control not in SPEEDS and not _EXACT_CONTROL.fullmatch(control):
                raise ChessexpError(
                    f"data.filter.time_control={control} is unknown. Use seconds and increment, "
                    f"such as 180+2, or one of: {', '.join(SPEEDS)}."
                )
        if self.subset_unit not in ("positions", "games"):
            raise ChessexpError(
                f"data.filter.subset_unit={self.subset_unit} is unknown. Use positions or games."
            )

    def _check_combination(self) -> None:
        for first, second in (
            ("winner_only", "loser_only"),
            ("keep_draws", "decisive_only"),
            ("subset_size", "same_size_as"),
        ):
            if getattr(self, first) and getattr(self, second):
                raise ChessexpError(
                    f"data.filter.{first} and data.filter.{second} contradict each other. "
                    "Set only one of them."
                )

    def reference(self) -> "Filter | None":
        """Return the filter whose size `same_size_as` asks for: this one, with those changes.

        So a control stays as large as its rival when a study adds a filter to both.
        """
        if self.same_size_as is None:
            return None
        changes = self.same_size_as
        changes = dict(changes if isinstance(changes, Mapping) else _read_preset(str(changes)))
        inherited = vars(self) | _NO_SUBSET
        if changes.keys() & _SWITCHES:
            inherited |= dict.fromkeys(_SWITCHES, False)
        return Filter.from_settings(inherited | changes)

    def row_tests(self) -> Iterator[RowTest]:
        outcomes = {
            "winner_only": (1, 0) if self.keep_draws else (1,),
            "loser_only": (-1, 0) if self.keep_draws else (-1,),
            "decisive_only": (-1, 1),
        }
        for key, value in vars(self).items():
            setting = f"data.filter.{key}={str(value).lower() if key in _SWITCHES else value}"
            side, _, quantity = key.partition("_")
            if value is None or value is False:
                continue
            if key in outcomes and value:
                yield RowTest(setting, ("outcome",), partial(_ended_in, outcomes[key]))
            elif side in ("min", "max") and quantity != "duplicates":
                column = "tokens" if quantity == "material" else quantity
                compare = np.greater_equal if side == "min" else np.less_equal
                yield RowTest(setting, (column,), partial(_within, column, compare, value))
            elif key == "player":
                yield RowTest(setting, ("player",), partial(_played_by, _listed(value)))
            elif key == "time_control":
                columns = ("base_seconds", "increment_seconds")
                yield RowTest(setting, columns, partial(_played_at, _listed(value)))


def whole_number(key: str, value: Any, lowest: int) -> int:
    """Return a count that may have been typed as 1e6."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or value % 1 != 0 or value < lowest:
        raise ChessexpError(f"{key}={value} is not usable. Give a whole number, {lowest} or more.")
    return int(value)


def _read_preset(name: str) -> dict[Any, Any]:
    folder = files("chessexp.conf") / "data" / "filter"
    presets = {file.name.removesuffix(".yaml"): file for file in folder.iterdir()}
    if name not in presets:
        raise ChessexpError(
            f"data.filter.same_size_as={name} is not a preset. Give a mapping such as "
            f"{{min_ply:10}}, or one of: {', '.join(sorted(presets))}."
        )
    preset = dict(yaml.safe_load(presets[name].read_bytes()))
    preset.pop("defaults", None)
    return preset


def _listed(value: Any) -> list[str]:
    """Return one name or several as a list, in the form in which names are compared."""
    if value is None:
        return []
    several = isinstance(value, Sequence) and not isinstance(value, str)
    return [str(item).strip().lower() for item in (value if several else [value])]


def _ended_in(outcomes: Sequence[int], table: pa.Table) -> Mask:
    return np.isin(numbers(table, "outcome"), outcomes)


def _within(column: str, compare: np.ufunc, bound: float, table: pa.Table) -> Mask:
    values = material_balance(tokens_of(table)) if column == "tokens" else numbers(table, column)
    return compare(values, bound)


def _played_by(names: Sequence[str], table: pa.Table) -> Mask:
    # Arrow and Python lower-case a few letters differently, so Python does both sides.
    present = pc.unique(table["player"]).drop_null().to_pylist()
    wanted = [name for name in present if name.strip().lower() in names]
    return pc.is_in(table["player"], pa.array(wanted, pa.string())).to_numpy()


def _played_at(controls: Sequence[str], table: pa.Table) -> Mask:
    base = numbers(table, "base_seconds")
    increment = numbers(table, "increment_seconds").astype(np.int64)
    length = base + 40 * increment
    passed = np.zeros(len(table), bool)
    for control in controls:
        if exact := _EXACT_CONTROL.fullmatch(control):
            passed |= (base == int(exact[1])) & (increment == int(exact[2]))
        else:
            passed |= (_SHORTEST[control] <= length) & (length < SPEEDS[control])
    return passed
