"""Selecting a set's rows by filter, subset or mix, which costs one bit of memory a row."""

import copy
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chessexp.datamodules.loading.filters import Filter, RowTest
from chessexp.datamodules.loading.row_groups import (
    Mask,
    RowGroup,
    group_rows,
    list_row_groups,
    numbers,
    read_row_groups,
    stored_sources,
    tokens_of,
)
from chessexp.datamodules.manifest import read_manifest
from chessexp.errors import ChessexpError
from chessexp.notation.columns import is_known
from chessexp.notation.tokens import MAX_TOKENS

ROWS_SORTED_AT_ONCE = 1 << 22
_BIN_SHIFT = np.uint64(48)  # random keys are counted in bins by their top 16 bits
_RECORD = np.dtype([("position", "u8"), ("key", "u8"), ("group", "u4"), ("row", "u4")])
_LACKING = {
    "outcome": "results",
    "elo": "ratings",
    "clock": "clocks",
    "player": "players' names",
    "time_control": "time controls",
}


class Selection:
    """The rows that are kept from each of a list of row groups. It starts with all of them."""

    def __init__(self, groups: Sequence[RowGroup]) -> None:
        self.groups = list(groups)
        self.counts = np.array([group.rows for group in groups], np.int64)
        self._bits: dict[int, NDArray[np.uint8]] = {}

    def __len__(self) -> int:
        return int(self.counts.sum())

    def kept(self, index: int) -> Mask:
        rows = self.groups[index].rows
        if index not in self._bits:
            return np.ones(rows, bool)
        return np.unpackbits(self._bits[index], count=rows).view(bool)

    def narrow(self, index: int, passed: Mask) -> None:
        kept = self.kept(index) & passed
        self._bits[index] = np.packbits(kept)
        self.counts[index] = np.count_nonzero(kept)

    def scan(
        self, *columns: str, only: Sequence[int] | None = None
    ) -> Iterator[tuple[int, pa.Table]]:
        """Yield the index and the unfiltered columns of each group that still has rows."""
        indices = np.flatnonzero(self.counts).tolist() if only is None else only
        tables = read_row_groups([self.groups[index] for index in indices], columns)
        return zip(indices, tables, strict=True)


def select(groups: Sequence[RowGroup] | Selection, row_filter: Filter, seed: int) -> Selection:
    """Apply the row tests, then the cap on duplicates, then the random subset."""
    selection = copy.deepcopy(groups) if isinstance(groups, Selection) else Selection(groups)
    seed = seed if row_filter.subset_seed is None else row_filter.subset_seed
    _apply_tests(selection, list(row_filter.row_tests()))
    if row_filter.max_duplicates is not None:
        cap_duplicates(selection, row_filter.max_duplicates, seed)
    size, setting = row_filter.subset_size, f"subset_size={row_filter.subset_size}"
    if reference := row_filter.reference():
        size = len(select(groups, reference, seed))
        setting = f"same_size_as={row_filter.same_size_as}"
    if size is not None:
        if size > len(selection):
            raise ChessexpError(
                f"data.filter.{setting} asks for {size:,} positions, but only "
                f"{len(selection):,} are left to draw from. Ask for fewer, or prepare more games."
            )
        draw_subset(selection, size, seed, whole_games=row_filter.subset_unit == "games")
    return selection


def _apply_tests(selection: Selection, tests: Sequence[RowTest]) -> None:
    if not tests:
        return
    total = len(selection)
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


def _random_keys(table: pa.Table, salt: int, whole_games: bool = False) -> NDArray[np.uint64]:
    """Draw a number for each row. It depends on the game and the ply, not on where they lie."""
    keys = scramble(numbers(table, "game_id") ^ scramble(np.array([salt % 2**64], np.uint64)))
    return keys if whole_games else scramble(keys + numbers(table, "ply").astype(np.uint64))


def draw_subset(selection: Selection, size: int, seed: int, *, whole_games: bool) -> None:
    """Keep exactly the `size` rows with the lowest random keys, so one game may be cut short.

    With one seed, a smaller subset is part of every larger one.
    """
    if size >= len(selection):
        return
    histogram = np.zeros(1 << 16, np.int64)
    for index, table in selection.scan("game_id", "ply"):
        bins = _random_keys(table, seed, whole_games)[selection.kept(index)] >> _BIN_SHIFT
        histogram += np.bincount(bins.astype(np.intp), minlength=len(histogram))
    last_bin = int(np.searchsorted(histogram.cumsum(), size))

    # Bins below the last are kept whole. Only the last one's few rows need sorting.
    undecided = []
    for index, table in selection.scan("game_id", "ply"):
        keys = _random_keys(table, seed, whole_games)
        selection.narrow(index, keys >> _BIN_SHIFT <= last_bin)
        rows = np.flatnonzero(selection.kept(index) & (keys >> _BIN_SHIFT == last_bin))
        undecided.append(_records(index, rows, keys))
    records = np.concatenate(undecided)
    wanted = size - histogram[:last_bin].sum()
    _drop(selection, records[np.argsort(records["key"], kind="stable")[wanted:]])


def cap_duplicates(selection: Selection, most: int, seed: int) -> None:
    """Keep `most` rows of each position, drawn at random so that no source or date is favoured."""
    parts = math.ceil(len(selection) / ROWS_SORTED_AT_ONCE)
    # Equal positions go to the same temporary file, and one file at a time is sorted in memory.
    with tempfile.TemporaryDirectory(prefix="chessexp-duplicates-") as folder:
        for index, table in selection.scan("tokens", "game_id", "ply"):
            rows = np.flatnonzero(selection.kept(index))
            # Another salt than the subset's, whose draw would else favour the rows kept here.
            records = _records(index, rows, _random_keys(table, ~seed))
            records["position"] = position_hashes(tokens_of(table))[rows]
            for part, share in _grouped(records, records["position"] % np.uint64(parts)):
                with Path(folder, str(part)).open("ab") as file:
                    file.write(share.tobytes())
        for path in Path(folder).iterdir():
            _drop(selection, _surplus(np.fromfile(path, _RECORD), most))


def _surplus(records: NDArray[np.void], most: int) -> NDArray[np.void]:
    """Return the records that come after the first `most` of their position, by key."""
    _, position, copies = np.unique(records["position"], return_inverse=True, return_counts=True)
    records = records[copies[position] > most]
    records = records[np.lexsort((records["key"], records["position"]))]
    return records[most:][records["position"][most:] == records["position"][:-most]]


def _records(index: int, rows: NDArray[np.intp], keys: NDArray[np.uint64]) -> NDArray[np.void]:
    records = np.zeros(len(rows), _RECORD)
    records["group"], records["row"], records["key"] = index, rows, keys[rows]
    return records


def _grouped(
    records: NDArray[np.void], keys: NDArray[np.unsignedinteger]
) -> Iterator[tuple[int, NDArray[np.void]]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(records[order], starts)[1:], strict=True)


def _drop(selection: Selection, records: NDArray[np.void]) -> None:
    for index, dropped in _grouped(records, records["group"]):
        passed = np.ones(selection.groups[index].rows, bool)
        passed[dropped["row"]] = False
        selection.narrow(index, passed)


def scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return SplitMix64's output for each value: one to one, and with no visible order."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


_WORD_WEIGHTS = scramble(np.arange(MAX_TOKENS // 4, dtype=np.uint64)) | np.uint64(1)


def position_hashes(tokens: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Return 64 bits for each position, equal where the tokens are."""
    return scramble(np.ascontiguousarray(tokens).view("<u4") @ _WORD_WEIGHTS)


def mix_sets(
    selection: Selection, sets: Sequence[Sequence[RowGroup]], weights: Sequence[float], seed: int
) -> None:
    """Keep as many rows as stand in the ratio of `weights`, which uses the scarcest set whole."""
    members = [np.array([group in own for group in selection.groups]) for own in map(set, sets)]
    sizes = [int(selection.counts[member].sum()) for member in members]
    for number, (size, weight) in enumerate(zip(sizes, weights, strict=True), 1):
        if weight and not size:
            raise ChessexpError(
                f"data.mix gives set {number} of data.dir a share, but the filters leave none of "
                "its training positions. Give it 0, or loosen the filters."
            )
    scale = min(size / weight for size, weight in zip(sizes, weights, strict=True) if weight)
    for member, weight in zip(members, weights, strict=True):
        own = copy.deepcopy(selection)
        own.counts[~member] = 0
        draw_subset(own, round(scale * weight), seed, whole_games=False)
        for index in np.flatnonzero(member).tolist():
            selection.narrow(index, own.kept(index))


def forecast_rows(
    folders: Sequence[Path], mix: Sequence[float] | None, most: int, seed: int
) -> Selection:
    """Return rows whose result is known, in the shares of `mix` among the sets that have any."""
    sets = [list_row_groups([read_manifest(folder)], "validation") for folder in folders]
    selection = Selection([group for groups in sets for group in groups])
    for index, table in selection.scan("outcome"):
        selection.narrow(index, table["outcome"].is_valid().to_numpy())
    if mix is not None:
        counts = dict(zip(selection.groups, selection.counts, strict=True))
        weights = [w * any(map(counts.get, groups)) for w, groups in zip(mix, sets, strict=True)]
        if not any(weights):
            return Selection([])
        mix_sets(selection, sets, weights, seed)
    draw_subset(selection, most, seed, whole_games=False)
    return selection
