"""Random draws from a selection: a subset, equal rating bands, a mix of sets, a cap on duplicates.

Each keeps the rows with the lowest random keys, in two passes over the shards whatever their size.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chessexp.datamodules.loading.row_groups import numbers, tokens_of
from chessexp.errors import ChessexpError
from chessexp.notation.ratings import MAX_RATING, RATING_BAND
from chessexp.notation.tokens import MAX_TOKENS

if TYPE_CHECKING:
    from chessexp.datamodules.loading.selection import Selection

Keys = NDArray[np.uint64]
Records = NDArray[np.void]

ROWS_SORTED_AT_ONCE = 1 << 20
THINNEST_BAND = 0.01  # of the rated positions; the others are cut to the thinnest band's size
_MOST_PARTITIONS = 1024
_BINS, _BIN_SHIFT = 1 << 16, np.uint64(48)  # random keys are counted in bins by their top bits
_BAND_BITS = (MAX_RATING // RATING_BAND).bit_length()
_RECORD = np.dtype([("position", "u8"), ("key", "u8"), ("row", "i8")])


def scramble(values: Keys) -> Keys:
    """Return SplitMix64's output for each value: one to one, and with no visible order."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


_WORD_WEIGHTS = scramble(np.arange(MAX_TOKENS // 4, dtype=np.uint64)) | np.uint64(1)


def position_hashes(tokens: NDArray[np.uint8]) -> Keys:
    """Return 64 bits for each position, equal where the tokens are."""
    return scramble(np.ascontiguousarray(tokens).view("<u4") @ _WORD_WEIGHTS)


def _random_keys(table: pa.Table, salt: int, whole_games: bool = False) -> Keys:
    """Draw a number for each row. It depends on the game and the ply, not on where they lie."""
    keys = scramble(numbers(table, "game_id") ^ scramble(np.array([salt % 2**64], np.uint64)))
    return keys if whole_games else scramble(keys + numbers(table, "ply").astype(np.uint64))


def draw_subset(
    selection: Selection, size: int, seed: int, *, whole_games: bool, among: slice = slice(None)
) -> None:
    """Keep exactly `size` rows of the groups `among`, so one game may be cut short.

    With one seed, a smaller subset is part of every larger one.
    """
    if size < selection.counts[among].sum():
        _keep_lowest(selection, [size], lambda t: _random_keys(t, seed, whole_games), among)


def _keep_lowest(
    selection: Selection,
    sizes: Sequence[int],
    keys_of: Callable[[pa.Table], Keys],
    among: slice = slice(None),
    columns: Sequence[str] = ("game_id", "ply"),
) -> None:
    """Cut the range of keys into equal strata, and keep the `sizes[i]` lowest rows of the ith."""
    groups = np.arange(len(selection.groups))[among][selection.counts[among] > 0]
    histogram, lowest_bins = np.zeros(_BINS, np.int64), []
    for index, table in selection.scan(*columns, only=groups.tolist()):
        bins = (keys_of(table)[selection.kept(index)] >> _BIN_SHIFT).astype(np.intp)
        np.add.at(histogram, bins, 1)
        lowest_bins.append(bins.min())
    strata = histogram.reshape(len(sizes), -1)
    quotas = (np.array(sizes)[:, None] - (strata.cumsum(axis=1) - strata)).clip(0, strata).ravel()
    is_wanted, is_split = quotas > 0, (quotas > 0) & (quotas < histogram)

    # A small subset leaves most groups with nothing, and those are not read again.
    is_empty = np.array(lowest_bins) > np.flatnonzero(quotas).max(initial=-1)
    selection.counts[groups[is_empty]] = 0
    undecided = [np.empty(0, _RECORD)]
    for index, table in selection.scan(*columns, only=groups[~is_empty].tolist()):
        keys = keys_of(table)
        bins = (keys >> _BIN_SHIFT).astype(np.intp)
        selection.narrow(index, is_wanted[bins])
        if len(rows := np.flatnonzero(selection.kept(index) & is_split[bins])):
            undecided.append(_records(selection.row_numbers(index, rows), keys[rows], bins[rows]))
    # Only a stratum's last bin needs sorting.
    records = np.concatenate(undecided)
    records = records[np.argsort(records["key"], kind="stable")]
    bins = records["position"]
    selection.drop(records["row"][np.arange(len(bins)) - bins.searchsorted(bins) >= quotas[bins]])


def _records(rows: NDArray[np.int64], keys: Keys, positions: NDArray[Any]) -> Records:
    records = np.empty(len(rows), _RECORD)
    records["row"], records["key"], records["position"] = rows, keys, positions
    return records


def mix_sets(
    selection: Selection, group_counts: Sequence[int], weights: Sequence[float], seed: int
) -> None:
    """Keep as many rows as stand in the ratio of `weights`, which uses the scarcest set whole."""
    ends = np.cumsum(group_counts).tolist()
    sets = [slice(end - count, end) for end, count in zip(ends, group_counts, strict=True)]
    sizes = [int(selection.counts[own].sum()) for own in sets]
    for number, (size, weight) in enumerate(zip(sizes, weights, strict=True), 1):
        if weight and not size:
            raise ChessexpError(
                f"data.mix gives set {number} of data.dir a share, but the filters leave none of "
                "its training positions. Give it 0, or loosen the filters."
            )
    scale = min(size / weight for size, weight in zip(sizes, weights, strict=True) if weight)
    for own, weight in zip(sets, weights, strict=True):
        draw_subset(selection, round(scale * weight), seed, whole_games=False, among=own)


def balance_ratings(selection: Selection, seed: int) -> None:
    """Keep equally many rows of each band of the mover's rating, and none without a rating."""
    before, counts = len(selection), np.zeros(1 << _BAND_BITS, np.int64)
    for index, table in selection.scan("elo"):
        ratings = numbers(table, "elo")
        selection.narrow(index, ratings > 0)
        counts += np.bincount(ratings[selection.kept(index)] // RATING_BAND, minlength=len(counts))
    if not (rated := len(selection)):
        raise ChessexpError(
            "data.balance=elo needs ratings, and the training games have none. "
            "Set it to null, or prepare games that record them."
        )
    starts = [0]  # a thin band is joined to the next, so a few rare players cannot shrink the set
    for band in np.flatnonzero(counts).tolist():
        if min(counts[starts[-1] : band].sum(), counts[band:].sum()) >= THINNEST_BAND * rated:
            starts.append(band)
    size = int(np.add.reduceat(counts, starts).min())
    strata = np.searchsorted(starts[1:], np.arange(len(counts)), side="right").astype(np.uint64)

    def keys_of(table: pa.Table) -> Keys:
        # Scrambled again, or a subset drawn from these rows would favour the largest bands.
        keys = scramble(_random_keys(table, seed)) >> np.uint64(_BAND_BITS)
        return strata[numbers(table, "elo") // RATING_BAND] << np.uint64(64 - _BAND_BITS) | keys

    _keep_lowest(selection, [size] * len(counts), keys_of, columns=("game_id", "ply", "elo"))
    edges = ", ".join(str(RATING_BAND * start) for start in starts)
    selection.notes.append(
        f"data.balance=elo keeps {len(selection):,} of {before:,} positions: {size:,} from each of "
        f"the rating bands that begin at {edges}."
        + (f" It leaves out {before - rated:,} without a rating." if rated < before else "")
    )


def cap_duplicates(selection: Selection, most: int, seed: int) -> None:
    """Keep `most` rows of each position, drawn at random so that no source or date is favoured."""
    count = min(math.ceil(len(selection) / ROWS_SORTED_AT_ONCE), _MOST_PARTITIONS)

    def capped(records: Records) -> tuple[Keys, Records]:
        records = records.take(np.lexsort((records["key"], records["position"])))
        is_surplus = _repeats(records["position"], most)
        selection.drop(records["row"][is_surplus])
        return records["position"][~is_surplus], records[~is_surplus]

    # Capping each chunk first keeps the commonest positions from swelling their partitions.
    chunks = _chunks(_repeated_rows(selection, most, seed, count))
    for records in _partitioned(map(capped, chunks), count, _RECORD):
        capped(records)


def _repeated_rows(selection: Selection, most: int, seed: int, count: int) -> Iterator[Records]:
    """Yield every row whose position comes more than `most` times, and a few others.

    Most positions come once. Finding that out by 32 bits of each spares writing their records.
    """

    def shortened(hashes: Keys) -> tuple[Keys, NDArray[np.uint32]]:
        hashes.sort()
        hashes = hashes[~_repeats(hashes, most + 1)]
        return hashes, hashes.astype(np.uint32)

    bloom = np.zeros(min(1 << len(selection).bit_length(), 1 << 29), np.uint8)  # with one hash

    def bits(hashes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each hash's byte in the Bloom filter, and the mask of its bit."""
        low = hashes.astype(np.uint32)
        return (low >> 3) & (len(bloom) - 1), 1 << (low & 7).astype(np.uint8)

    scan = selection.scan("tokens")
    chunks = _chunks(position_hashes(tokens_of(t))[selection.kept(i)] for i, t in scan)
    for short in _partitioned(map(shortened, chunks), count, np.dtype(np.uint32)):
        short.sort()
        np.bitwise_or.at(bloom, *bits(short[_repeats(short, most)]))

    for index, table in selection.scan("tokens", "game_id", "ply"):
        hashes = position_hashes(tokens_of(table))
        places, masks = bits(hashes)
        rows = np.flatnonzero(selection.kept(index) & (bloom[places] & masks > 0))
        # Another salt than the subset's, whose draw would else favour the rows kept here.
        keys = _random_keys(table, ~seed)[rows]
        yield _records(selection.row_numbers(index, rows), keys, hashes[rows])


def _repeats(ordered: NDArray[Any], most: int) -> NDArray[np.bool_]:
    """Tell which of some sorted values come after the first `most` of their kind."""
    repeats = np.zeros(len(ordered), bool)
    repeats[most:] = ordered[most:] == ordered[:-most]
    return repeats


def _chunks(arrays: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    waiting, size = [], 0
    for array in arrays:
        waiting.append(array)
        if (size := size + len(array)) >= ROWS_SORTED_AT_ONCE:
            yield np.concatenate(waiting)
            waiting, size = [], 0
    if waiting:
        yield np.concatenate(waiting)


def _partitioned(
    chunks: Iterable[tuple[Keys, NDArray[Any]]], count: int, dtype: np.dtype[Any]
) -> Iterator[NDArray[Any]]:
    """Take sorted hashes with their values. Yield the values of one range of hashes at a time."""
    edges = np.arange(1, count, dtype=np.uint64) * np.uint64((2**64 - 1) // count)
    with tempfile.TemporaryDirectory(prefix="chessexp-duplicates-") as folder:
        for hashes, values in chunks:
            for number, share in enumerate(np.split(values, hashes.searchsorted(edges))):
                try:
                    with Path(folder, str(number)).open("ab") as file:
                        file.write(share.tobytes())
                except OSError as error:
                    raise ChessexpError(
                        f"data.filter.max_duplicates cannot write to {folder} ({error.strerror}). "
                        "Set TMPDIR to a folder with more room."
                    ) from error
        for path in Path(folder).iterdir():
            yield np.fromfile(path, dtype)
