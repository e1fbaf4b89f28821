"""Prepared folders as a `LightningDataModule`."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningDataModule

from chessexp.config.data import DataSettings
from chessexp.datamodules.loading.batch_fields import BatchColumns
from chessexp.datamodules.loading.loader import (
    HeldOutBatches,
    ShuffledBatches,
    fingerprint_rows,
)
from chessexp.datamodules.loading.row_groups import group_rows, list_row_groups, read_row_groups
from chessexp.datamodules.loading.selection import Selection, held_out_rows, training_rows
from chessexp.datamodules.manifest import fingerprint_of, read_manifest
from chessexp.errors import ChessexpError
from chessexp.notation.batches import Batch
from chessexp.notation.probing import check_inputs

log = logging.getLogger(__name__)

_REMEDIES = {
    "training": "Prepare more games.",
    "validation": "Comparing runs and watching a val/ metric need some, so prepare at least a "
    "few hundred games. A single run without such a callback or schedule needs none.",
}


class PositionsDataModule(LightningDataModule):
    """Filters the data on construction, so its sizes are known before a Trainer exists.

    The training stream never ends, so train by `max_steps`. The loaders split rows across ranks
    themselves, so set `use_distributed_sampler=False`. `history` is for a network that
    `needs_history`: its batches hold whole games, and none that begins at a FEN. One game in a
    hundred is for validation, so a small set may have none: `needs_validation=False` accepts that.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        data: DataSettings | Mapping[str, Any],
        seed: int,
        *,
        input_columns: Sequence[str] = (),
        target_columns: Sequence[str] = (),
        history: bool = False,
        needs_validation: bool = True,
    ) -> None:
        super().__init__()
        data = DataSettings.of(data)
        self.batch_size, window = data.batch_size, data.shuffle_window
        self.holdout, most = data.holdout, data.max_validation_positions

        self.folders = [Path(folder) for folder in folders]
        manifests = [read_manifest(folder) for folder in self.folders]
        self._validation = held_out_rows(
            manifests, "validation", most, data.holdout, history=history
        )
        self._test = held_out_rows(manifests, "test", most, history=history)
        groups = list_row_groups([m for m in manifests if m.split_games("train")][:1], "train")
        if needs_validation and not len(self._validation) and self._validation.notes:
            notes = " ".join(self._validation.notes)
            raise ChessexpError(f"{notes} None is left. Leave out less, or prepare other games.")
        if not groups or (needs_validation and not len(self._validation)):
            split = "validation" if groups else "training"
            raise ChessexpError(
                f"There are no {split} games in {', '.join(map(str, folders))}. About 1 game "
                f"in 100 is held out for validation, and 1 for test. {_REMEDIES[split]}"
            )
        self.validation_positions = len(self._validation)
        self.columns = BatchColumns(tuple(input_columns), tuple(target_columns), history)
        if input_columns:  # real games may show a leak that made-up ones do not
            [table] = read_row_groups(groups[:1], self.columns.to_read())
            check_inputs(input_columns, group_rows(groups[0], table))
        selection = training_rows(manifests, data, seed, history=history)
        for note in (*selection.notes, *self._validation.notes):
            log.info(note)
        self.batches = ShuffledBatches(
            selection,
            batch_size=self.batch_size,
            window=window,
            seed=seed,
            columns=self.columns,
        )
        self.train_positions = len(self.batches.selection)
        self.steps_per_epoch = self.batches.steps_per_epoch
        self.fingerprint = fingerprint_of(manifests)  # of the prepared rows, before any filter
        self.held_out_fingerprint = fingerprint_rows([self._validation, self._test])
        self.batches_consumed = 0
        self.micro_batches = 1  # how many each rank's share of a batch is split into

    def train_dataloader(self) -> "_Reopened":
        return _Reopened(self._stream)

    def val_dataloader(self) -> HeldOutBatches | list[Batch]:
        return self._held_out_batches(self._validation) if self.validation_positions else []

    def test_dataloader(self) -> HeldOutBatches:
        return self._held_out_batches(self._test)

    def on_before_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        # Counted here and not in the stream, which Lightning reads one batch ahead.
        if self.trainer is not None and self.trainer.training:
            self.batches_consumed += 1
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"batches_consumed": self.batches_consumed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batches_consumed = int(state_dict["batches_consumed"])

    def _held_out_batches(self, selection: Selection) -> HeldOutBatches:
        size = self.batch_size // self.micro_batches
        return HeldOutBatches(selection, batch_size=size, columns=self.columns, **self._place())

    def _stream(self) -> Iterator[Batch]:
        pin = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        return self.batches.stream(
            self.batches_consumed, micro_batches=self.micro_batches, pin=pin, **self._place()
        )

    def _place(self) -> dict[str, int]:
        if self.trainer is None:
            return {"rank": 0, "ranks": 1}
        return {"rank": self.trainer.global_rank, "ranks": self.trainer.world_size}


class _Reopened:
    """An iterable that opens its stream late, so it starts from the state restored by then."""

    def __init__(self, open_stream: Callable[[], Iterator[Batch]]) -> None:
        self._open_stream = open_stream

    def __iter__(self) -> Iterator[Batch]:
        return self._open_stream()
