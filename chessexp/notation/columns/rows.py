"""Whole games as columns, each read or computed when it is first asked for."""

import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chessexp.errors import ChessexpError
from chessexp.plugins import Plugin, Registry

Values = NDArray[Any]
Column = Callable[["Rows"], Values]

# Each stored column's type in `Rows`. Unknown is NaN in a float, and "" in text.
STORED: dict[str, type] = {
    "tokens": np.uint8,
    "move": np.int64,
    "game_id": np.uint64,
    "ply": np.int64,
    "elo": np.float32,
    "opponent_elo": np.float32,
    "player": np.object_,
    "outcome": np.float32,
    "base_seconds": np.float32,
    "increment_seconds": np.float32,
    "clock": np.float32,
}
_DERIVED = ("phase", "pieces", "material", "think_time", "opponent_clock", "time_control")
COLUMNS = Registry(
    "column",
    dict.fromkeys(STORED, f"{__name__}:STORED")
    | {name: f"chessexp.notation.columns.built_in:{name}" for name in _DERIVED},
)


class Rows:
    """`rows[NAME]` is a read-only array with a value for each row. Games are whole and in order.

    `read` gives the columns named in `given`; any other is computed by its function.
    """

    def __init__(
        self, count: int, read: Callable[[str], Values], given: Iterable[str] = STORED
    ) -> None:
        self._count, self._read, self._given = count, read, frozenset(given)
        self._values: dict[str, Values] = {}
        self._under_way: list[str] = []

    @classmethod
    def of(cls, columns: dict[str, Values]) -> "Rows":
        return cls(len(columns["ply"]), columns.__getitem__, columns)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, name: str) -> bool:
        return name in COLUMNS.names()

    def __getitem__(self, name: str) -> Values:
        values = self._computed(name)
        if not is_text(values) and (categories := categories_of(name)):
            values = self._values[name] = _read_only(np.array([*categories, ""]).take(values))
        return values

    def _computed(self, name: str) -> Values:
        """Return what the column's function gave, which may be places in its categories."""
        if self._under_way and self._under_way[-1] not in COLUMNS.built_in:
            check_column(name)
        if name not in self._values:
            values = self._read(name) if name in self._given else self._derive(name)
            self._values[name] = _read_only(values)
        return self._values[name]

    def names_read(self) -> list[str]:
        """Return the columns asked for so far, also by other columns."""
        return list(self._values)

    def numbers(self, name: str) -> Values:
        """Return a column as a network gets it: float32, int64 or bool.

        Text becomes its place in the function's `categories`, or -1 where unknown.
        """
        values = self._computed(name)
        if not is_text(values):
            kinds = {"f": np.float32, "b": np.bool_}
            return values.astype(kinds.get(values.dtype.kind, np.int64))
        if not (categories := categories_of(name)):
            raise ChessexpError(
                f"{column_plugin(name)} gives text, which a network cannot take. Use a column of "
                "numbers, or list its values in the function's attribute `categories`."
            )
        return np.select([values == each for each in categories], list(range(len(categories))), -1)

    def _derive(self, name: str) -> Values:
        plugin, function = column_plugin(name), column_function(name)
        if name in self._under_way:
            circle = " -> ".join([*self._under_way[self._under_way.index(name) :], name])
            raise ChessexpError(f"{plugin} is computed from itself ({circle}). Break that circle.")
        self._under_way.append(name)
        try:
            # Arithmetic that gives NaN is no fault: that is how unknown is written.
            with plugin.blamed(), np.errstate(divide="ignore", invalid="ignore"):
                values = function(self)
                if np.ma.isMaskedArray(values):
                    values = np.ma.filled(values.astype(float), np.nan)
                values = np.asarray(values)
        finally:
            self._under_way.pop()
        return _checked(plugin, values, len(self))


def _checked(plugin: Plugin, values: Values, count: int) -> Values:
    if values.shape != (count,):
        raise ChessexpError(
            f"{plugin} gave the shape {values.shape} for {count} rows. "
            f"Make {plugin.target} return an array with one value a row."
        )
    if values.dtype == object and all(isinstance(each, str | None) for each in values):
        values = np.array([each or "" for each in values], str)
    if values.dtype.kind not in "biufUT":
        raise ChessexpError(
            f"{plugin} gave values of the type {values.dtype}. Make {plugin.target} return "
            "numbers, with NaN for unknown, or text."
        )
    if categories := categories_of(plugin.name):
        if is_text(values):
            is_listed = np.isin(values, [*categories, ""])
        else:
            is_listed = (values >= -1) & (values < len(categories)) & (values.dtype.kind in "iu")
        if not is_listed.all():
            raise ChessexpError(
                f"{plugin} gave {values[~is_listed][0]!s}, which is neither among its categories "
                "nor a whole number that is a place in them. Add it, or drop `categories`."
            )
    return values


def _read_only(values: Values) -> Values:
    values = values.view()
    values.flags.writeable = False
    return values


def is_text(values: Values) -> bool:
    return values.dtype.kind in "UTO"


def is_known(values: Values) -> NDArray[np.bool_]:
    known: NDArray[np.bool_] = values != "" if is_text(values) else ~np.isnan(values)
    return known


def check_column(name: str) -> None:
    """Refuse a name that a user gave, if no package offers it, two do, or it cannot be imported."""
    _find(name, tuple(sys.path))
    if name not in STORED:
        column_function(name)


def column_plugin(name: str) -> Plugin:
    """A built-in name means the built-in column, so a package that takes it breaks no default."""
    return COLUMNS.own(name) if name in COLUMNS.built_in else _find(name, tuple(sys.path))


def column_function(name: str) -> Column:
    return _load(column_plugin(name), tuple(sys.path))


def column_attribute(name: str, attribute: str) -> tuple[Any, ...]:
    return () if name in STORED else tuple(getattr(column_function(name), attribute, ()))


def categories_of(name: str) -> tuple[str, ...]:
    return column_attribute(name, "categories")


@lru_cache(maxsize=256)
def _find(name: str, search_path: tuple[str, ...]) -> Plugin:
    """Reading the entry points takes longer than a move, so it is done once for a search path."""
    return COLUMNS.find(name)


@lru_cache(maxsize=256)
def _load(plugin: Plugin, search_path: tuple[str, ...]) -> Column:
    function: Column = plugin.load()
    return function
