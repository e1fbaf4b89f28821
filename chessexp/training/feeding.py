"""The data as a run's Trainer takes it: in pieces for accumulation, or a few batches for ever."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from torch import nn

from chessexp.config.data import DataSettings
from chessexp.config.trainer import TrainerSettings, batches_of
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.models.network_columns import input_columns, needs_history, target_columns
from chessexp.notation.batches import Batch


def data_dirs(data: DataSettings) -> list[Path]:
    return [Path(name) for name in ([data.dir] if isinstance(data.dir, str) else data.dir or [])]


class RunData(PositionsDataModule):
    """A step's batch is the same however many ranks and pieces it is cut into."""

    def __init__(
        self,
        data: DataSettings,
        trainer: TrainerSettings,
        seed: int,
        network: nn.Module,
        needs_validation: bool = True,
    ) -> None:
        super().__init__(
            data_dirs(data),
            data,
            seed,
            input_columns=input_columns(network),
            target_columns=target_columns(network),
            history=needs_history(network),
            needs_validation=needs_validation,
        )
        self.settings = trainer
        self.pieces = trainer.accumulate_grad_batches

    def validation_limit(self) -> float:
        """Return Lightning's `limit_val_batches`, which counts pieces."""
        limit = self.settings.limit_val_batches if self.validation_positions else 0
        if limit is None:
            return 1.0
        if isinstance(limit, int) or not limit:
            return int(limit) * self.pieces
        return batches_of(limit, -(-self.validation_positions * self.pieces // self.batch_size))

    def _stream(self) -> Iterator[Batch]:
        assert self.trainer is not None
        step, self.batches_consumed = self.trainer.global_step, 0
        if not self.settings.overfit_batches:
            self.batches_consumed = step
            return super()._stream()
        few = self.settings.epoch_steps(self.steps_per_epoch) * self.pieces
        repeated = itertools.cycle(itertools.islice(super()._stream(), few))
        return itertools.islice(repeated, step * self.pieces, None)
