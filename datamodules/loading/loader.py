"""Batches from selected rows: an endless shuffled stream to train on, and fixed held-out sets."""

import hashlib
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from chessexp.datamodules.loading.row_groups import (
    group_rows,
    last_moves_of,
    legal_moves_of,
    numbers,
    stored_sources,
    tokens_of,
)
from chessexp.datamodules.loading.selection import Selection
from chessexp.errors import ChessexpError
from chessexp.notation.batches import NOISE_COLUMNS, UNKNOWN_RATING, Batch, Positions, Targets
from chessexp.notation.moves import NO_MOVE
from chessexp.notation.outcomes import Outcome

Fields = dict[str, NDArray[Any]]  # arrays of one length, by the name of a batch's field

_COLUMNS = ("tokens", "move", "ply", "elo", "opponent_elo", "outcome")
_INPUT, _TARGET = "input/", "target/"  # lead the names of an architecture's columns in `Fields`


class BatchColumns(NamedTuple):
    """The columns that an architecture reads, and those that it is taught."""

    inputs: Sequence[str] = ()
    targets: Sequence[str] = ()

    def to_read(self) -> list[str]:
        return sorted({*_COLUMNS, *stored_sources([*self.inputs, *self.targets])})


NO_COLUMNS = BatchColumns()


class ShuffledBatches:
    """Batch k depends only on the selection, the sizes, the seed and k.

    An epoch permutes the row groups and cuts them into windows of about `window` kept rows. Each
    window is shuffled; end to end they make the epoch, less its last partial batch.
    """

    def __init__(
        self,
        selection: Selection,
        *,
        batch_size: int,
        window: int,
        seed: int,
        columns: BatchColumns = NO_COLUMNS,
    ) -> None:
        if len(selection) < batch_size:
            raise ChessexpError(
                f"Only {len(selection):,} training positions are left, fewer than one batch of "
                f"data.batch_size={batch_size}. Lower it, loosen the filters or prepare more games."
            )
        self.selection = selection
        self.columns = columns
        self.batch_size = batch_size
        self.seed = seed % 2**64
        self.steps_per_epoch = len(selection) // batch_size
        self._window_count = math.ceil(len(selection) / window)
        self._only_window: list[Fields] = []  # a set that fits one window is read once

    def stream(
        self, start: int = 0, *, rank: int = 0, ranks: int = 1, pin: bool = False
    ) -> Generator[Batch, None, None]:
        """Yield this rank's slice of batch `start` and of every batch after it."""
        if self.batch_size % ranks:
            raise ChessexpError(
                f"data.batch_size={self.batch_size} does not split evenly across {ranks} devices. "
                f"Use a multiple of {ranks}, such as {self.batch_size + -self.batch_size % ranks}."
            )
        share = self.batch_size // ranks
        mine = slice(rank * share, (rank + 1) * share)
        pieces: list[Fields] = []  # a batch may begin in one window and end in another
        wanted = self.batch_size
        for window in self._read_ahead(start):
            at, end = 0, len(window["move"])
            while at < end:
                taken = min(wanted, end - at)
                pieces.append(_rows(window, slice(at, at + taken)))
                at, wanted = at + taken, wanted - taken
                if not wanted:
                    yield _batch(_rows(_joined(pieces), mine), pin)
                    pieces, wanted = [], self.batch_size

    def _read_ahead(self, start: int) -> Iterator[Fields]:
        """Yield windows while a thread loads the next, also across the end of an epoch.

        Arrow and NumPy release the GIL, so a thread does it without a worker's copies.
        """
        plans = self._plan_windows(start)
        with ThreadPoolExecutor(1, thread_name_prefix="chessexp-loader") as thread:
            loading = thread.submit(self._load_window, *next(plans))
            for plan in plans:
                window = loading.result()
                loading = thread.submit(self._load_window, *plan)
                yield window

    def _plan_windows(self, start: int) -> Iterator[tuple[int, int, list[int], slice]]:
        """Yield each window's epoch, number, row groups, and which of its rows are used."""
        counts = self.selection.counts
        first_epoch, step = divmod(start, self.steps_per_epoch)
        begin, end = step * self.batch_size, self.steps_per_epoch * self.batch_size
        for epoch in itertools.count(first_epoch):
            order = self._random(epoch, 0).permutation(np.flatnonzero(counts))
            offsets = counts[order].cumsum() - counts[order]
            # Equal windows: a small last one would be poorly mixed, and too short to hide a load.
            windows = offsets * self._window_count // len(self.selection)
            for number in np.unique(windows).tolist():
                inside = windows == number
                offset, size = int(offsets[inside][0]), int(counts[order[inside]].sum())
                used = slice(max(begin - offset, 0), min(end - offset, size))
                if used.start < used.stop:
                    yield epoch, number, sorted(order[inside].tolist()), used
            begin = 0

    def _load_window(self, epoch: int, number: int, groups: list[int], used: slice) -> Fields:
        if self._window_count == 1 and not self._only_window:
            self._only_window = list(self._read(groups))
        random, size = self._random(epoch, number + 1), int(self.selection.counts[groups].sum())
        places = random.permutation(size)
        window: Fields = {"noise": random.random((size, NOISE_COLUMNS), np.float32)}
        # Rows go straight to their shuffled places, so the window is held and copied only once.
        for rows in self._only_window or self._read(groups):
            here, places = np.split(places, [len(rows["move"])])
            for name, values in rows.items():
                if name not in window:
                    window[name] = np.empty((size, *values.shape[1:]), values.dtype)
                elif values.dtype != window[name].dtype:
                    raise ChessexpError(
                        f"The column {name.partition('/')[2]!r} gives {values.dtype} for some "
                        f"games and {window[name].dtype} for others. Make it return one type."
                    )
                _as_items(window[name]).put(here, _as_items(values))
        return _rows(window, used)

    def _read(self, groups: list[int]) -> Iterator[Fields]:
        for index, table in self.selection.scan(*self.columns.to_read(), only=groups):
            yield _decode(self.selection, index, table, self.columns)

    def _random(self, epoch: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(epoch, purpose)))


class HeldOutBatches:
    """One rank's share of held-out rows, in stored order, with legal moves and game ids."""

    def __init__(
        self,
        selection: Selection,
        *,
        batch_size: int,
        rank: int = 0,
        ranks: int = 1,
        columns: BatchColumns = NO_COLUMNS,
    ) -> None:
        if len(selection) < ranks:
            raise ChessexpError(
                f"{len(selection)} held-out positions are too few for {ranks} device(s). "
                "Prepare more games, or raise data.max_validation_positions."
            )
        # Every rank gets as many batches as the others, none of them empty.
        count = min(math.ceil(len(selection) / batch_size), len(selection) // ranks)
        mine = np.array_split(np.arange(len(selection)), ranks)[rank]
        rows = _read_held_out(selection, columns)
        self._batches = [_trimmed(_rows(rows, part)) for part in np.array_split(mine, count)]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        return (_batch(rows, pin=False) for rows in self._batches)


def fingerprint_rows(selections: Sequence[Selection]) -> str:
    """Return a digest of which positions are selected, whatever their folder or order."""
    digest = hashlib.sha256()
    for selection in selections:
        games = [np.empty(0, np.uint64)]
        games += [numbers(t, "game_id")[selection.kept(i)] for i, t in selection.scan("game_id")]
        digest.update(np.sort(np.concatenate(games)).astype("<u8").tobytes())
    return digest.hexdigest()[:16]


def _read_held_out(selection: Selection, columns: BatchColumns) -> Fields:
    parts, lists = [], []
    for index, table in selection.scan(*{*columns.to_read(), "game_id", "legal_moves"}):
        kept = selection.kept(index)
        game_ids = numbers(table, "game_id").view(np.int64)[kept]
        parts.append(_decode(selection, index, table, columns) | {"game_ids": game_ids})
        lists.append(table.select(["legal_moves"]).filter(kept))
    return _joined(parts) | {"legal_moves": legal_moves_of(pa.concat_tables(lists))}


def _trimmed(rows: Fields) -> Fields:
    most_moves = (rows["legal_moves"] != NO_MOVE).sum(axis=1).max()
    return rows | {"legal_moves": rows["legal_moves"][:, :most_moves]}


def _decode(selection: Selection, index: int, table: pa.Table, columns: BatchColumns) -> Fields:
    """Return one row group's kept rows. Columns are computed first, while its games are whole."""
    ratings = [numbers(table, column, UNKNOWN_RATING) for column in ("elo", "opponent_elo")]
    rows: Fields = {
        "tokens": tokens_of(table),
        "last_moves": last_moves_of(table),
        "ratings": np.stack(ratings, axis=1),
        "move": numbers(table, "move"),
        "outcome": numbers(table, "outcome", Outcome.UNKNOWN - 1) + 1,
    }
    whole = group_rows(selection.groups[index], table)
    for role, names in ((_INPUT, columns.inputs), (_TARGET, columns.targets)):
        rows |= {role + name: whole.numbers(name) for name in names}
    if selection.counts[index] == len(table):
        return rows
    places = np.flatnonzero(selection.kept(index))
    return {name: values.take(places, axis=0) for name, values in rows.items()}


def _as_items(values: NDArray[Any]) -> NDArray[Any]:
    """View each row as one item, which NumPy moves with one copy."""
    return values if values.ndim == 1 else values.view(f"V{values[0].nbytes}").ravel()


def _rows(rows: Fields, which: slice | NDArray[Any]) -> Fields:
    return {name: values[which] for name, values in rows.items()}


def _joined(parts: Sequence[Fields]) -> Fields:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _batch(rows: Fields, pin: bool) -> Batch:
    """Copy the rows into tensors of their own, so that a batch never keeps its window alive."""
    rows = rows | {"play_for": np.full(len(rows["move"]), Outcome.UNKNOWN, np.int8)}
    t = {name: _tensor(values, pin) for name, values in rows.items()}
    inputs, targets = (
        {name.removeprefix(role): t[name] for name in t if name.startswith(role)}
        for role in (_INPUT, _TARGET)
    )
    return Batch(
        Positions(t["tokens"], t["last_moves"], t["ratings"], t["play_for"]).with_columns(inputs),
        Targets(t["move"], t["outcome"], t.get("noise")).with_columns(targets),
        t.get("legal_moves"),
        t.get("game_ids"),
    )


def _tensor(values: NDArray[Any], pin: bool) -> torch.Tensor:
    tensor = torch.from_numpy(values.copy())
    return tensor.pin_memory() if pin else tensor
