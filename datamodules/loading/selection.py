"""Selecting a set's rows by holdout, filter, subset or mix, which costs one bit of memory a row.

A selection is made in steps, and the result of each is cached. So a study's runs, their ranks and
their restarts compute it once, and runs with other seeds share the steps that need no seed.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from chessexp.caching import Arrays, cached_arrays, user_cache
from chessexp.code_digests import digests_of, require_imported_as_stored, sources_behind
from chessexp.config.data import NO_HOLDOUT, DataSettings, FilterSettings, Holdout
from chessexp.config.section import plain
from chessexp.datamodules.loading.filters import Filter
from chessexp.datamodules.loading.holdout import (
    describe_holdout,
    holdout_columns,
    require_holdout_columns,
    sort_rows,
)
from chessexp.datamodules.loading.row_groups import (
    CACHE_NAME,
    Mask,
    RowGroup,
    group_rows,
    list_row_groups,
    numbers,
    read_row_groups,
    stored_sources,
    tokens_of,
)
from chessexp.datamodules.loading.sampling import (
    balance_ratings,
    cap_duplicates,
    draw_subset,
    mix_sets,
)
from chessexp.datamodules.manifest import Manifest, read_manifest
from chessexp.datamodules.schema import SPLITS
from chessexp.errors import ChessexpError
from chessexp.notation.columns import COLUMNS, is_known
from chessexp.notation.histories import START_TOKENS
from chessexp.notation.probing import column_functions

HELD_OUT_SEED = 0  # not the run's, so that every run of a study is validated on the same games
_DRAW_KEYS = ("max_duplicates", "subset_size", "same_size_as", "subset_unit", "subset_seed")
_LACKING = {
    "outcome": "results",
    "elo": "ratings",
    "clock": "clocks",
    "player": "players' names",
    "time_control": "time controls",
}


class Selection:
    """The rows that are kept from each of a list of row groups. It starts with all of them."""

    def __init__(self, groups: Sequence[RowGroup], stored: Arrays | None = None) -> None:
        self.groups = list(groups)
        self.counts = np.array([group.rows for group in groups], np.int64)  # 0 empties a group
        self.notes: list[str] = []  # for the user, on what was left out
        self._starts = np.append(0, np.cumsum(-(-self.counts // 8)))  # in bytes
        self._dropped = np.zeros(self._starts[-1], np.uint8)  # untouched pages cost no memory
        if stored is not None:
            self.counts, self._dropped = stored["counts"], stored["dropped"]
            self.notes = stored["notes"].tolist()

    def __len__(self) -> int:
        return int(self.counts.sum())

    def to_arrays(self) -> Arrays:
        return {"counts": self.counts, "dropped": self._dropped, "notes": np.array(self.notes, str)}

    def kept(self, index: int) -> Mask:
        rows, count = self.groups[index].rows, self.counts[index]
        if count in (0, rows):
            return np.full(rows, bool(count))
        return np.unpackbits(~self._bits(index), count=rows).view(bool)

    def narrow(self, index: int, passed: Mask) -> None:
        kept = self.kept(index) & passed
        self._bits(index)[:] = np.packbits(~kept)
        self.counts[index] = np.count_nonzero(kept)

    def row_numbers(self, index: int, rows: NDArray[np.intp]) -> NDArray[np.int64]:
        """Return what `drop` calls these rows of a group."""
        return np.asarray(8 * self._starts[index] + rows)

    def drop(self, row_numbers: NDArray[np.int64]) -> None:
        """Drop rows that are still kept, of any number of groups."""
        places, bits = np.divmod(np.sort(row_numbers), 8)
        np.bitwise_or.at(self._dropped, places, 128 >> bits.astype(np.uint8))
        np.subtract.at(self.counts, self._starts.searchsorted(places, side="right") - 1, 1)

    def _bits(self, index: int) -> NDArray[np.uint8]:
        return self._dropped[self._starts[index] : self._starts[index + 1]]

    def scan(
        self, *columns: str, only: Sequence[int] | None = None
    ) -> Iterator[tuple[int, pa.Table]]:
        """Yield the index and the unfiltered columns of each group that still has rows."""
        indices = np.flatnonzero(self.counts).tolist() if only is None else only
        tables = read_row_groups([self.groups[index] for index in indices], columns)
        return zip(indices, tables, strict=True)

    def cached(self, question: Any, compute: Callable[[], Arrays]) -> Arrays:
        """Return what was computed earlier from these very rows, or compute it."""
        kept = [xxhash.xxh3_128_hexdigest(array.data) for array in (self.counts, self._dropped)]
        return _cached(self.groups, [kept, question], compute)

    def game_ids(self) -> NDArray[np.uint64]:
        """Return the id of each game that has a row here, once and in order of value."""

        def compute() -> Arrays:
            ids = (numbers(t, "game_id")[self.kept(i)] for i, t in self.scan("game_id"))
            ordered = np.concatenate([np.empty(0, np.uint64), *map(_once_each, ids)])
            ordered.sort()
            return {"ids": _once_each(ordered)}

        return self.cached("game ids", compute)["ids"]


def _once_each(ids: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return the first of each run of equal values."""
    return np.append(ids[:1], ids[1:][ids[1:] != ids[:-1]])


class Step(NamedTuple):
    """`narrow(selection, **arguments)`. The arguments hold all that decides its result."""

    narrow: Callable[..., None]
    arguments: dict[str, Any]
    code: Any = None  # of users' columns


def _apply(groups: Sequence[RowGroup], steps: Sequence[Step]) -> Selection:
    if not (groups and steps):
        return Selection(groups)

    def compute() -> Arrays:
        selection = _apply(groups, steps[:-1])
        steps[-1].narrow(selection, **steps[-1].arguments)
        return selection.to_arrays()

    recipe = [(step.narrow.__name__, plain(step.arguments), step.code) for step in steps]
    return Selection(groups, _cached(groups, recipe, compute))


def _cached(groups: Sequence[RowGroup], question: Any, compute: Callable[[], Arrays]) -> Arrays:
    """The rows count by their content, so a set may be moved, copied or read-only."""
    rows = json.dumps([(group.digest, group.number, group.rows) for group in groups])
    key = [xxhash.xxh3_128_hexdigest(rows.encode()), loader_code(__name__), question]
    return cached_arrays(user_cache(CACHE_NAME), key, compute)


@cache
def loader_code(module: str) -> dict[str, str]:
    """Return the digests of a module and of those that it imports, released or not."""
    sources = sources_behind([sys.modules[module]])
    return {name: sources[name].digest for name in sorted(sources)}


def column_code(names: Iterable[str], groups: Sequence[RowGroup]) -> Any:
    """Return what tells one version of users' columns from another.

    Besides their code, that is their values in one row group, which may also reveal an edit to a
    file that they read.
    """
    if not (own := sorted(set(names) - set(COLUMNS.built_in))) or not groups:
        return None
    sources = sources_behind(column_functions(own))
    require_imported_as_stored(sources)
    [table] = read_row_groups(groups[:1], stored_sources(own))
    rows = group_rows(groups[0], table)
    return digests_of(sources), xxhash.xxh3_128_hexdigest(
        repr([rows[name].tolist() for name in own]).encode()
    )


def training_rows(
    manifests: Sequence[Manifest], data: DataSettings, seed: int, *, history: bool = False
) -> Selection:
    """Return the rows that a run trains on. `history` is for a network that `needs_history`."""
    sets = [list_row_groups([manifest], "train") for manifest in manifests]
    groups = [group for own in sets for group in own]
    usable = _without_holdout(manifests, data.holdout, "training")
    usable += [Step(_drop_games_without_history, {"split": "training"})] * history
    steps = _filtered(groups, usable, Filter.from_settings(data.filter), seed, data.balance)
    if data.mix is not None:
        data.check_mix(len(manifests))
        shares = {"group_counts": list(map(len, sets)), "weights": data.mix, "seed": seed}
        steps.append(Step(mix_sets, shares))
    return _apply(groups, steps)


def select(groups: Sequence[RowGroup], row_filter: Filter, seed: int) -> Selection:
    """Return the rows that pass a filter."""
    return _apply(groups, _filtered(groups, [], row_filter, seed, None))


def held_out_rows(
    manifests: Sequence[Manifest],
    split: str,
    most: int | None = None,
    holdout: Holdout = NO_HOLDOUT,
    *,
    history: bool = False,
) -> Selection:
    """Return whole games of a split, up to `most` rows, and none that `holdout` sets apart."""
    steps = _without_holdout(manifests, holdout, split)
    if most is not None:
        steps.append(Step(draw_subset, {"size": most, "seed": HELD_OUT_SEED, "whole_games": True}))
    steps += [Step(_drop_games_without_history, {"split": split})] * history
    return _apply(list_row_groups(manifests, split), steps)


def holdout_test_rows(manifests: Sequence[Manifest], holdout: Holdout, test: str) -> Selection:
    """Return the first row of each game of one of `holdout.tests`, from every split."""
    require_holdout_columns(manifests, holdout)
    groups = [group for split in SPLITS for group in list_row_groups(manifests, split)]
    return _apply(groups, [Step(_keep_test_games, {"holdout": holdout, "test": test})])


def forecast_rows(
    folders: Sequence[Path],
    mix: Sequence[float] | None,
    most: int,
    seed: int,
    holdout: Holdout = NO_HOLDOUT,
) -> Selection:
    """Return rows whose result is known, in the shares of `mix` among the sets that have any."""
    manifests = [read_manifest(folder) for folder in folders]
    sets = [list_row_groups([manifest], "validation") for manifest in manifests]
    groups, counts = [group for own in sets for group in own], list(map(len, sets))
    steps = [*_without_holdout(manifests, holdout, "validation"), Step(_drop_unknown_results, {})]
    if mix is not None:
        kept = np.split(_apply(groups, steps).counts, np.cumsum(counts)[:-1])
        weights = [weight * bool(own.any()) for weight, own in zip(mix, kept, strict=True)]
        if not any(weights):
            return Selection([])
        steps.append(Step(mix_sets, {"group_counts": counts, "weights": weights, "seed": seed}))
    steps.append(Step(draw_subset, {"size": most, "seed": seed, "whole_games": False}))
    return _apply(groups, steps)


def _without_holdout(manifests: Sequence[Manifest], holdout: Holdout, split: str) -> list[Step]:
    require_holdout_columns(manifests, holdout)
    step = Step(_drop_held_out_games, {"holdout": holdout, "split": split})
    return [step] if holdout.tests else []


def _filtered(
    groups: Sequence[RowGroup],
    usable: Sequence[Step],
    row_filter: Filter,
    seed: int,
    balance: str | None,
) -> list[Step]:
    """Add the row tests, then the cap on duplicates, the balance and the random subset."""
    steps, seed = list(usable), seed if row_filter.subset_seed is None else row_filter.subset_seed
    if columns := [test.column for test in row_filter.row_tests()]:
        tests = row_filter.but(**{key: getattr(FilterSettings(), key) for key in _DRAW_KEYS})
        steps.append(Step(_apply_tests, {"row_filter": tests}, column_code(columns, groups)))
    if row_filter.max_duplicates is not None:
        steps.append(Step(cap_duplicates, {"most": row_filter.max_duplicates, "seed": seed}))
    if balance is not None:
        steps.append(Step(balance_ratings, {"seed": seed}))
    size, setting = row_filter.subset_size, f"subset_size={row_filter.subset_size}"
    if reference := row_filter.reference():
        size = len(_apply(groups, _filtered(groups, usable, reference, seed, balance)))
        setting = f"same_size_as={row_filter.same_size_as}"
    if size is not None:
        draw = {"size": size, "seed": seed, "whole_games": row_filter.subset_unit == "games"}
        steps.append(Step(_draw_exactly, {"setting": setting, **draw}))
    return steps


def _draw_exactly(selection: Selection, setting: str, size: int, **draw: Any) -> None:
    if size > len(selection):
        raise ChessexpError(
            f"data.filter.{setting} asks for {size:,} positions, but only "
            f"{len(selection):,} are left to draw from. Ask for fewer, or prepare more games."
        )
    draw_subset(selection, size, **draw)


def _apply_tests(selection: Selection, row_filter: Filter) -> None:
    tests, total = list(row_filter.row_tests()), len(selection)
    known: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    for index, table in selection.scan(*stored_sources({test.column for test in tests})):
        rows = group_rows(selection.groups[index], table)
        for test in tests:
            has_value = is_known(rows[test.column])
            passes = has_value & test.passes(rows)
            known[test.setting] += int(np.count_nonzero(has_value))
            passed[test.setting] += int(np.count_nonzero(passes))
            selection.narrow(index, passes)
    for test in tests:
        if not known[test.setting]:
            lacking = _LACKING.get(test.column, f"values of {test.column}")
            raise ChessexpError(
                f"{test.setting} needs {lacking}, and the training games have "
                "none. Drop that filter, or prepare games that record them."
            )
    if not len(selection):
        shares = "; ".join(f"{setting} keeps {count:,}" for setting, count in passed.items())
        raise ChessexpError(
            f"The filters leave none of the {total:,} training positions ({shares}). "
            "Loosen them, or prepare more games."
        )


def _drop_held_out_games(selection: Selection, holdout: Holdout, split: str) -> None:
    games: Counter[str] = Counter()
    for index, table in selection.scan(*holdout_columns(holdout)):
        kinds, is_first = sort_rows(table, holdout), numbers(table, "ply") == 0
        games.update({kind: np.count_nonzero(rows & is_first) for kind, rows in kinds.items()})
        selection.narrow(index, ~np.any(list(kinds.values()), axis=0))
    note = f"data.holdout leaves out these {split} games: {describe_holdout(holdout, games)}."
    if split == "training" and not len(selection):
        raise ChessexpError(f"{note} None is left. Hold out less, or prepare other games.")
    selection.notes.append(note)


def _keep_test_games(selection: Selection, holdout: Holdout, test: str) -> None:
    for index, table in selection.scan(*holdout_columns(holdout)):
        selection.narrow(index, sort_rows(table, holdout)[test] & (numbers(table, "ply") == 0))


def _drop_games_without_history(selection: Selection, split: str) -> None:
    """Drop the games that begin at another position than the start."""
    before = len(selection)
    for index, table in selection.scan("tokens", "ply"):
        ply = numbers(table, "ply")
        is_usual = (tokens_of(table)[ply == 0] == np.frombuffer(START_TOKENS, np.uint8)).all(axis=1)
        selection.narrow(index, is_usual[np.cumsum(ply == 0) - 1])
    if split == "training" and not len(selection):
        raise ChessexpError(
            "This model reads a game's moves from the start position, and every training game "
            "begins at a FEN. Use another model, or other games."
        )
    if dropped := before - len(selection):
        selection.notes.append(
            f"Left out {dropped:,} {split} positions of games that begin at a FEN."
        )


def _drop_unknown_results(selection: Selection) -> None:
    for index, table in selection.scan("outcome"):
        selection.narrow(index, table["outcome"].is_valid().to_numpy())
