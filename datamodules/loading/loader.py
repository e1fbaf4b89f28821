"""Batches from selected rows: an endless shuffled stream to train on, and fixed held-out sets."""

import hashlib
import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from chessexp.datamodules.loading.batch_fields import (
    GAME_NUMBER,
    NO_COLUMNS,
    BatchColumns,
    Fields,
    WindowMemory,
    as_batch,
    as_items,
    decode_group,
    flatten_games,
    join_rows,
    restore_games,
    shuffle_games,
    take_rows,
)
from chessexp.datamodules.loading.row_groups import (
    legal_moves_of,
    numbers,
)
from chessexp.datamodules.loading.selection import Selection, column_code, loader_code
from chessexp.errors import ChessexpError
from chessexp.notation.batches import NOISE_COLUMNS, Batch
from chessexp.notation.moves import NO_MOVE

_SPARSE = 8  # rows read for each one kept, from which the kept rows are worth caching


class ShuffledBatches:
    """Batch k depends only on the selection, the sizes, the seed and k.

    An epoch permutes the row groups and cuts them into windows of about `window` kept rows. Each
    window is shuffled, by rows or with `columns.history` by games; end to end they make the epoch,
    less its last partial batch.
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
        self,
        start: int = 0,
        *,
        rank: int = 0,
        ranks: int = 1,
        micro_batches: int = 1,
        pin: bool = False,
    ) -> Generator[Batch, None, None]:
        """Yield this rank's micro-batches of batch `start` and of every batch after it."""
        if self.batch_size % ranks:
            raise ChessexpError(
                f"data.batch_size={self.batch_size} does not split evenly across {ranks} devices. "
                f"Use a multiple of {ranks}, such as {self.batch_size + -self.batch_size % ranks}."
            )
        share, size = self.batch_size // ranks, self.batch_size // ranks // micro_batches
        mine = [slice(at, at + size) for at in range(rank * share, (rank + 1) * share, size)]
        parts: list[Fields] = []  # a batch may begin in one window and end in another
        wanted = self.batch_size
        for window in self._read_ahead(start):
            at, end = 0, len(window["move"])
            while at < end:
                taken = min(wanted, end - at)
                parts.append(take_rows(window, slice(at, at + taken)))
                at, wanted = at + taken, wanted - taken
                if not wanted:
                    rows = join_rows(parts)
                    yield from (as_batch(take_rows(rows, part), pin) for part in mine)
                    parts, wanted = [], self.batch_size
            # The window after the next is about to be loaded into this one's memory.
            parts = [{name: values.copy() for name, values in part.items()} for part in parts]

    def _read_ahead(self, start: int) -> Iterator[Fields]:
        """Yield windows while a thread loads the next, also across the end of an epoch.

        Arrow and NumPy release the GIL, so a thread does it without a worker's copies.
        """
        plans = self._plan_windows(start)
        memories = itertools.cycle([WindowMemory(), WindowMemory()])
        with ThreadPoolExecutor(1, thread_name_prefix="chessexp-loader") as thread:
            loading = thread.submit(self._load_window, next(memories), *next(plans))
            for plan in plans:
                window = loading.result()
                loading = thread.submit(self._load_window, next(memories), *plan)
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

    def _load_window(
        self, memory: WindowMemory, epoch: int, number: int, groups: list[int], used: slice
    ) -> Fields:
        if self._window_count == 1 and not self._only_window:
            self._only_window = self._read_all(groups)
        random, size = self._random(epoch, number + 1), int(self.selection.counts[groups].sum())
        parts: Iterable[Fields] = self._only_window or self._read(groups)
        noise = memory.array("noise", size, np.empty((0, NOISE_COLUMNS), np.float32))
        if self.columns.history:
            parts = list(parts)
            places, noise = shuffle_games([part[GAME_NUMBER] for part in parts], random)
        else:
            places, noise = random.permutation(size), random.random(dtype=np.float32, out=noise)
        window: Fields = {"noise": noise}
        # Rows go straight to their shuffled places, so the window is held and copied only once.
        for rows in parts:
            here, places = places[: len(rows["move"])], places[len(rows["move"]) :]
            for name, values in rows.items():
                window[name] = memory.array(name, size, values)
                as_items(window[name])[here] = as_items(values)
        return take_rows(window, used)

    def _read_all(self, groups: list[int]) -> list[Fields]:
        """Rows that lie scattered over a large set are cached, so later starts read only them."""
        selection, size = self.selection, len(self.selection)
        if sum(selection.groups[index].rows for index in groups) < _SPARSE * size:
            return list(self._read(groups))

        def gather() -> Fields:
            memory, gathered, at = WindowMemory(), {}, 0
            for rows in self._read(groups):
                for name, values in rows.items():
                    gathered[name] = memory.array(name, size, values)
                    gathered[name][at : at + len(values)] = values
                at += len(rows["move"])
            return flatten_games(gathered)

        code = column_code([*self.columns.inputs, *self.columns.targets], selection.groups)
        return [
            restore_games(selection.cached([self.columns, code, loader_code(__name__)], gather))
        ]

    def _read(self, groups: list[int]) -> Iterator[Fields]:
        for index, table in self.selection.scan(*self.columns.to_read(), only=groups):
            yield decode_group(self.selection, index, table, self.columns)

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
        self._batches = [_trimmed(take_rows(rows, part)) for part in np.array_split(mine, count)]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        return (as_batch(rows, pin=False) for rows in self._batches)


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
        parts.append(decode_group(selection, index, table, columns) | {"game_ids": game_ids})
        lists.append(table.select(["legal_moves"]).filter(kept))
    return join_rows(parts) | {"legal_moves": legal_moves_of(pa.concat_tables(lists))}


def _trimmed(rows: Fields) -> Fields:
    most_moves = (rows["legal_moves"] != NO_MOVE).sum(axis=1).max()
    return rows | {"legal_moves": rows["legal_moves"][:, :most_moves]}
