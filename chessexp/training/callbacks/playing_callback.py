"""What the callbacks that play with the network during training share."""

import signal
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.seed import isolate_rng
from torch import nn

from chessexp.errors import ChessexpError
from chessexp.players.base import Player
from chessexp.players.network import NetworkPlayer
from chessexp.training.processes import STOP_SIGNALS, handling

GAMES_FOLDER = "games"
# Of one measurement. The first against the opening explorer, at its pace, can take an hour.
MAX_SECONDS = 6 * 3600


class PlayingCallback(Callback, ABC):
    """Measures the network every `every_steps` steps and at the last one, on rank 0 alone."""

    name: str  # its key in the config's `callbacks`

    def __init__(self, every_steps: int) -> None:
        self.every_steps = self.whole_number("every_steps", every_steps, 1)
        self._seen_step = 0
        self._patient_group: Any = None

    @abstractmethod
    def measure(self, player: Player, trainer: Trainer) -> dict[str, float | None]:
        """Return the scalars to log; a `ChessexpError` costs only this measurement."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seen_step = trainer.global_step
        if trainer.world_size > 1:  # the default group gives up on a rank after 30 minutes
            timeout = timedelta(seconds=2 * MAX_SECONDS)
            self._patient_group = torch.distributed.new_group(timeout=timeout)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        step, seen, self._seen_step = trainer.global_step, self._seen_step, trainer.global_step
        # With gradient accumulation, several batches end at one step.
        if step == seen or (step % self.every_steps and step != trainer.max_steps):
            return
        scalars: dict[str, float | None] = {}
        if trainer.is_global_zero:
            try:
                with _undisturbed(pl_module.network), _interruptible():
                    scalars = self.measure(_player_with_deadline(pl_module.network, step), trainer)
            except (ChessexpError, OSError, _Interrupted) as error:
                warnings.warn(f"{self.name} skipped step {step}: {error}", stacklevel=1)
        if self._patient_group is not None:
            torch.distributed.barrier(self._patient_group)
        # Every rank records the same, so that all agree when EarlyStopping reads it.
        known = {key: float(value) for key, value in scalars.items() if value is not None}
        if known := trainer.strategy.broadcast(known):
            pl_module.record(known)

    def pgn_path(self, trainer: Trainer, label: str) -> Path:
        name = f"{label}-{trainer.global_step:08d}.pgn"
        return Path(trainer.default_root_dir) / GAMES_FOLDER / name

    def whole_number(self, key: str, value: Any, low: int, high: int | None = None) -> int:
        if type(value) is not int or value < low or (high is not None and value > high):
            allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
            raise ChessexpError(
                f"callbacks.{self.name}.{key} is {value!r}. Use a whole number {allowed}."
            )
        return value


def wandb_logger(trainer: Trainer) -> WandbLogger | None:
    return next((logger for logger in trainer.loggers if isinstance(logger, WandbLogger)), None)


@contextmanager
def _undisturbed(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        # Eagerly, since a compiled network would compile again for every new batch size.
        with isolate_rng(), torch.compiler.set_stance("force_eager"):
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


class _Interrupted(BaseException):
    """Not an Exception, so that no library on the way can swallow it."""


@contextmanager
def _interruptible() -> Iterator[None]:
    """Drop the measurement on a request to stop, which training acts on only after the step.

    SLURM kills a pre-empted job within seconds, and the checkpoint matters more than a match.
    """
    earlier = {int(number): signal.getsignal(number) for number in STOP_SIGNALS}
    handlers = {number: handler for number, handler in earlier.items() if callable(handler)}

    def interrupt(number: int, frame: Any) -> None:
        handlers[number](number, frame)
        raise _Interrupted(f"{signal.Signals(number).name} asked the run to stop.")

    with handling(handlers, interrupt):
        yield


def _player_with_deadline(network: nn.Module, step: int) -> Player:
    """It gives up on a measurement that would outlast the other ranks' timeout."""
    deadline = time.monotonic() + MAX_SECONDS

    def check_deadline() -> None:
        if time.monotonic() > deadline:
            raise ChessexpError(
                f"It took over {MAX_SECONDS // 3600} hours. Ask for fewer games or lines."
            )

    return NetworkPlayer(network, f"step {step}", before_pass=check_deadline)
