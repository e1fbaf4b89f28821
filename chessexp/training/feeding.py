"""The data as a run's Trainer takes it: in pieces for accumulation, or a few batches for ever."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from lightning_utilities import apply_to_collection
from torch import Tensor, nn

from chessexp.config.data import DataSettings
from chessexp.config.trainer import TrainerSettings, batches_of
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.loading.loader import HeldOutBatches
from chessexp.models.network_columns import input_columns, target_columns
from chessexp.notation.batches import Batch


def data_dirs(data: DataSettings) -> list[Path]:
    return [Path(name) for name in ([data.dir] if isinstance(data.dir, str) else data.dir or [])]


class RunData(PositionsDataModule):
    """A step's batch is the same however many ranks and pieces it is cut into."""

    def __init__(
        self, data: DataSettings, trainer: TrainerSettings, seed: int, network: nn.Module
    ) -> None:
        inputs, targets = input_columns(network), target_columns(network)
        super().__init__(data_dirs(data), data, seed, input_columns=inputs, target_columns=targets)
        self.settings = trainer
        self.pieces = trainer.accumulate_grad_batches

    def val_dataloader(self) -> HeldOutBatches:
        size, place = self.batch_size // self.pieces, self._place()
        return HeldOutBatches(self._validation, batch_size=size, columns=self.columns, **place)

    def validation_limit(self) -> float:
        """Return Lightning's `limit_val_batches`, which counts pieces."""
        limit = self.settings.limit_val_batches
        if limit is None:
            return 1.0
        if isinstance(limit, int) or not limit:
            return int(limit) * self.pieces
        return batches_of(limit, -(-len(self._validation) * self.pieces // self.batch_size))

    def _stream(self) -> Iterator[Batch]:
        assert self.trainer is not None
        step, self.batches_consumed = self.trainer.global_step, 0
        if self.settings.overfit_batches:
            few = itertools.islice(
                super()._stream(), self.settings.epoch_steps(self.steps_per_epoch)
            )
            batches = itertools.islice(itertools.cycle(few), step, None)
        else:
            self.batches_consumed = step
            batches = super()._stream()  # type: ignore[assignment]
        return batches if self.pieces == 1 else self._in_pieces(batches)

    def _in_pieces(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            for piece in range(self.pieces):
                yield apply_to_collection(batch, Tensor, _piece, piece, self.pieces)


def _piece(rows: Tensor, piece: int, pieces: int) -> Tensor:
    return rows.chunk(pieces)[piece]
