"""The filters that judge each row on its own."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chessexp.config.filters import OUTCOME_SWITCHES, FilterSettings
from chessexp.datamodules.loading.position_features import material_balance
from chessexp.datamodules.loading.row_groups import Mask, numbers, tokens_of
from chessexp.notation.time_controls import EXACT_CONTROL, SPEEDS

_SHORTEST = dict(zip(SPEEDS, (0, *SPEEDS.values()), strict=False))


class RowTest(NamedTuple):
    """One filter. A row fails it where the first of its columns is null."""

    setting: str  # as the user would type it
    columns: tuple[str, ...]
    passes: Callable[[pa.Table], Mask]


class Filter(FilterSettings):
    """The settings, as tests on rows."""

    def row_tests(self) -> Iterator[RowTest]:
        outcomes = {
            "winner_only": (1, 0) if self.keep_draws else (1,),
            "loser_only": (-1, 0) if self.keep_draws else (-1,),
            "decisive_only": (-1, 1),
        }
        for key, value in self.to_dict().items():
            setting = (
                f"data.filter.{key}={str(value).lower() if key in OUTCOME_SWITCHES else value}"
            )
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
        if exact := EXACT_CONTROL.fullmatch(control):
            passed |= (base == int(exact[1])) & (increment == int(exact[2]))
        else:
            passed |= (_SHORTEST[control] <= length) & (length < SPEEDS[control])
    return passed
