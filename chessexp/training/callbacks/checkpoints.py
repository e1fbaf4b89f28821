"""Checkpoints: written whole or not at all, verified before use, pruned, and saved on a signal."""

import io
import os
import pickle
import re
import signal
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from chessexp.errors import ChessexpError, one_line
from chessexp.files import atomic_path
from chessexp.training.signals import STOP_SIGNALS, Stopped, install

FORMAT_VERSION = 1
VERSION_KEY = "chessexp_format_version"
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
            # torch.load does not verify the archive's checksums.
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:
                    raise zipfile.BadZipFile
            version = torch.load(path, map_location="cpu", weights_only=True)[VERSION_KEY]
        except (zipfile.BadZipFile, pickle.PickleError, *_DAMAGE):
            print(f"warning: {path} is damaged, so it is skipped.", file=sys.stderr)
            continue
        if version > FORMAT_VERSION:
            raise ChessexpError(f"{path} was written by a newer chessexp. Upgrade chessexp.")
        return step, path
    return 0, None


_DAMAGE = (EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)


class CheckpointFiles(TorchCheckpointIO):
    """Writes atomically, and keeps the newest few. A full disk costs a checkpoint, not the run."""

    def __init__(self, keep: int) -> None:
        super().__init__()
        self.keep = keep

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        path = Path(path)
        content = io.BytesIO()  # torch.save hides why a write failed
        torch.save({**checkpoint, VERSION_KEY: FORMAT_VERSION}, content)
        try:
            with atomic_path(path) as partial:
                partial.write_bytes(content.getbuffer())
        except OSError as error:
            print(f"warning: {path.name} was not saved: {one_line(error)}", file=sys.stderr)
            return
        saved = list(list_checkpoints(path.parent.parent).values())
        if path in saved:
            # Any with a later step were found damaged when this run resumed.
            for stale in set(saved) - set(saved[: saved.index(path) + 1][-self.keep :]):
                stale.unlink(missing_ok=True)


class Checkpoints(Callback):
    """Saves every so many steps, at the end, and before it obeys a signal to stop."""

    def __init__(self, every_steps: int, validate_every: int) -> None:
        self.every_steps = every_steps
        self.validate_every = validate_every
        self._signal = 0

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

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        step = trainer.global_step
        if trainer.world_size == 1 or step % STEPS_BETWEEN_VOTES == 0:
            self._stop_if_asked(trainer)
        # Lightning would skip this step's validation on resuming from before it.
        if step % self.validate_every and self._is_due(trainer):
            self._save(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and self._is_due(trainer):
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._stop_if_asked(trainer, save=False)

    def _is_due(self, trainer: Trainer) -> bool:
        step = trainer.global_step
        return step % self.every_steps == 0 or step == trainer.max_steps

    def _stop_if_asked(self, trainer: Trainer, save: bool = True) -> None:
        number = self._signal
        if trainer.world_size > 1:
            vote = torch.tensor(number, device=trainer.strategy.root_device)
            number = int(trainer.strategy.reduce(vote, reduce_op="max"))
        if number:
            if save:
                self._save(trainer)
            if trainer.is_global_zero:
                print(
                    f"\nStopped at step {trainer.global_step} by {signal.Signals(number).name}. "
                    "The same command continues from there.",
                    file=sys.stderr,
                )
            raise Stopped(number)

    def _save(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            logger.save()  # so that no row before a checkpoint is ever missing
        name = f"step-{trainer.global_step:08d}.ckpt"
        path = Path(trainer.default_root_dir) / CHECKPOINT_FOLDER / name
        trainer.save_checkpoint(path, weights_only=False)
