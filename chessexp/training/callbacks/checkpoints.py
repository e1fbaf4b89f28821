"""Checkpoints: written whole or not at all, verified before use, pruned, and saved on a signal."""

import io
import logging
import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from chessexp.config.stored import Damaged
from chessexp.errors import one_line
from chessexp.files import atomic_path
from chessexp.migrations import upgrade_checkpoint
from chessexp.models.model_file import (
    CHECKPOINT_VERSION,
    SETTINGS_KEY,
    VERSION_KEY,
    read_checkpoint,
)
from chessexp.models.model_paths import GAMES_KEY
from chessexp.training.processes import STOP_SIGNALS, Stopped, install

log = logging.getLogger(__name__)

CHECKPOINT_FOLDER = "checkpoints"
# Agreeing on a signal makes the ranks wait for their devices, so they do it only this often.
STEPS_BETWEEN_VOTES = 10


def list_checkpoints(run_folder: Path) -> dict[int, Path]:
    """Return the checkpoints by step, oldest first."""
    paths = (run_folder / CHECKPOINT_FOLDER).glob("*.ckpt")
    matches = [(re.fullmatch(r"step-(\d+)", path.stem), path) for path in paths]
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def last_good_checkpoint(run_folder: Path) -> tuple[int, Path | None]:
    for step, path in reversed(list_checkpoints(run_folder).items()):
        try:
            read_checkpoint(path)
        except Damaged:
            log.warning(f"{path} is damaged, so it is skipped.")
            continue
        return step, path
    return 0, None


class CheckpointFiles(TorchCheckpointIO):
    """Writes atomically, and keeps the newest few. A full disk costs a checkpoint, not the run."""

    def __init__(self, keep: int, settings: dict[str, Any], devices: int) -> None:
        super().__init__()
        self.keep, self.devices = keep, devices
        self.about = {VERSION_KEY: CHECKPOINT_VERSION, SETTINGS_KEY: settings}

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return upgrade_checkpoint(read_checkpoint(Path(path)), self.devices)

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        path = Path(path)
        content = io.BytesIO()  # torch.save hides why a write failed
        torch.save(checkpoint | self.about, content)
        try:
            with atomic_path(path) as partial:
                partial.write_bytes(content.getbuffer())
        except OSError as error:
            log.warning(f"{path.name} was not saved: {one_line(error)}")
            return
        saved = list(list_checkpoints(path.parent.parent).values())
        if path in saved:
            # Any with a later step were found damaged when this run resumed.
            for stale in set(saved) - set(saved[: saved.index(path) + 1][-self.keep :]):
                stale.unlink(missing_ok=True)


class Checkpoints(Checkpoint):
    """Saves every so many steps, at the end, and before it obeys a signal to stop.

    Lightning skips a step's validation on resuming from before it, so a checkpoint waits for it.
    A signal does not, unless the run `needs_every_validation` to decide its course.
    """

    def __init__(
        self,
        every_steps: int,
        validate_every: int,
        needs_every_validation: bool = False,
        training_record: str | None = None,
    ) -> None:
        self.training_record = training_record
        self.every_steps = every_steps
        self.validate_every = validate_every
        self.needs_every_validation = needs_every_validation
        self._signal = 0

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        checkpoint[GAMES_KEY] = self.training_record
        checkpoint["stopped_early"] = (
            trainer.should_stop and trainer.global_step < trainer.max_steps
        )

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        trainer.should_stop = checkpoint.get("stopped_early", False)

    def note_signal(self, number: int, frame: object) -> None:
        if number == self._signal == signal.SIGINT:
            raise Stopped(number)
        if number == signal.SIGINT:
            with suppress(OSError):  # not print, which the signal may have interrupted
                os.write(2, b"\nSaving a checkpoint first. Press Ctrl-C again to stop now.\n")
        self._signal = self._signal or number

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        # Lightning has just set its own SIGTERM handler, which saves nothing, and under DDP it
        # polls for that signal with a broadcast that waits for the device at every step.
        install(STOP_SIGNALS, self.note_signal)
        trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if not pl_module.has_stepped:
            return
        step = trainer.global_step
        if step == trainer.max_steps:
            trainer.should_stop = True  # which makes Lightning validate, as callbacks expect
        is_due = step % self.validate_every == 0 or _is_ending(trainer)
        will_validate = is_due and trainer.enable_validation
        if not (will_validate and self.needs_every_validation):
            self._obey_signal(trainer)
        if not will_validate:
            self._save_if_due(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._save_if_due(trainer)
            self._obey_signal(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._stop_if_asked(trainer, save=False)

    def _save_if_due(self, trainer: Trainer) -> None:
        if trainer.global_step % self.every_steps == 0 or _is_ending(trainer):
            self._save(trainer)

    def _obey_signal(self, trainer: Trainer) -> None:
        if trainer.world_size == 1 or trainer.global_step % STEPS_BETWEEN_VOTES == 0:
            self._stop_if_asked(trainer)

    def _stop_if_asked(self, trainer: Trainer, save: bool = True) -> None:
        number = self._signal
        if trainer.world_size > 1:
            vote = torch.tensor(number, device=trainer.strategy.root_device)
            number = int(trainer.strategy.reduce(vote, reduce_op="max"))
        if number:
            if save:
                self._save(trainer)
            if trainer.is_global_zero:
                log.info(
                    f"\nStopped at step {trainer.global_step} by {signal.Signals(number).name}. "
                    "The same command continues from there."
                )
            raise Stopped(number)

    def _save(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            logger.save()  # so that no row before a checkpoint is ever missing
        name = f"step-{trainer.global_step:08d}.ckpt"
        path = Path(trainer.default_root_dir) / CHECKPOINT_FOLDER / name
        trainer.save_checkpoint(path, weights_only=False)


def _is_ending(trainer: Trainer) -> bool:
    return trainer.should_stop and trainer.global_step >= (trainer.min_steps or 0)
