"""The filters that judge each row on its own. Each is a test of one column."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chessexp.config.data import BOUND_KEYS, Bounds, FilterSettings
from chessexp.datamodules.loading.row_groups import Mask
from chessexp.errors import ChessexpError, did_you_mean
from chessexp.notation.columns import Rows, categories_of, check_column, is_text
from chessexp.notation.names import name_key, name_keys
from chessexp.notation.probing import probe_rows
from chessexp.notation.time_controls import EXACT_CONTROL


class RowTest(NamedTuple):
    """One filter. A row also fails it where the column's value is unknown."""

    setting: str  # as the user would type it
    column: str
    passes: Callable[[Rows], Mask]


class Filter(FilterSettings):
    """The settings, as tests on rows."""

    def row_tests(self) -> Iterator[RowTest]:
        draws = [0] if self.keep_draws else []
        outcomes = {
            "winner_only": [1, *draws],
            "loser_only": [-1, *draws],
            "decisive_only": [-1, 1],
        }
        for key, wanted in outcomes.items():
            if getattr(self, key):
                yield _test(f"{key}=true", "outcome", _among, wanted)
        for key in BOUND_KEYS:
            if (bound := getattr(self, key)) is not None:
                end, _, column = key.partition("_")
                yield _test(f"{key}={bound}", column, _ENDS[end], bound)
        typed = self.to_dict()
        if (names := typed["player"]) is not None:
            yield _test(f"player={names}", "player", _named, name_keys(names))
        if (controls := typed["time_control"]) is not None:
            listed = [controls] if isinstance(controls, str) else controls
            speeds = [control.strip().lower() for control in listed]
            yield _test(f"time_control={controls}", "time_control", _played_at, speeds)
        for column, condition in (self.where or {}).items():
            yield from _where(column, condition)


def _where(column: str, condition: Bounds | Sequence[Any]) -> Iterator[RowTest]:
    check_column(column)
    key, sample = f"where.{column}", probe_rows()[column]
    if sample.ndim != 1:
        raise ChessexpError(f"data.filter.{key} has many values a row. Bound another column.")
    if isinstance(condition, Bounds):
        if is_text(sample):
            example = (*categories_of(column), "VALUE")[0]
            raise ChessexpError(
                f"data.filter.{key} is text, so it has no min or max. "
                f"List the values to keep, as in {{{column}:[{example}]}}."
            )
        for end, passes in _ENDS.items():
            if (bound := getattr(condition, end)) is not None:
                yield _test(f"{key}.{end}={bound}", column, passes, bound)
        return
    setting = f"{key}=[{','.join(map(str, condition))}]"
    wanted = [str(value) for value in condition] if is_text(sample) else list(condition)
    categories = categories_of(column)
    for value in wanted:
        if categories and value not in categories:
            hint = did_you_mean(str(value), categories) or f"Use {', '.join(categories)}."
            raise ChessexpError(f"data.filter.{setting}: {column} is never {value!r}. {hint}")
        if isinstance(value, str) and not is_text(sample):
            raise ChessexpError(
                f"data.filter.{setting}: {column} holds numbers, not {value!r}. "
                f"List numbers, or give bounds as in {{{column}:{{min:1,max:5}}}}."
            )
    yield _test(setting, column, _among, wanted)


def _test(
    setting: str, column: str, passes: Callable[[str, Any, Rows], Mask], wanted: Any
) -> RowTest:
    return RowTest(f"data.filter.{setting}", column, partial(passes, column, wanted))


_ENDS: dict[str, Callable[[str, float, Rows], Mask]] = {
    "min": lambda column, bound, rows: rows[column] >= bound,
    "max": lambda column, bound, rows: rows[column] <= bound,
}


def _among(column: str, wanted: Sequence[Any], rows: Rows) -> Mask:
    # Unlike np.isin, == compares in the column's own precision, so a float32 can equal 0.1.
    passed = np.zeros(len(rows), bool)
    for value in wanted:
        passed |= rows[column] == value
    return passed


def _named(column: str, keys: frozenset[str], rows: Rows) -> Mask:
    spellings = [name for name in set(rows[column].tolist()) if name_key(name) in keys]
    return _among(column, spellings, rows)


def _played_at(column: str, controls: Sequence[str], rows: Rows) -> Mask:
    passed = _among(column, controls, rows)
    for exact in filter(None, map(EXACT_CONTROL.fullmatch, controls)):
        base, increment = map(int, exact.groups())
        passed |= (rows["base_seconds"] == base) & (rows["increment_seconds"] == increment)
    return passed
