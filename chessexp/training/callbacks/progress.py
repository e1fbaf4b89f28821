"""What a run reports as it trains: the progress bar, its speed and time, and `metrics.csv`."""

import csv
import io
import logging
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from tqdm import tqdm

from chessexp.errors import one_line
from chessexp.files import write_text
from chessexp.training.run_folder import METRICS_FILE, read_metrics

log = logging.getLogger(__name__)

SHOWN_METRICS = ("train/loss", "val/loss", "val/top1")
SECONDS_BETWEEN_WRITES = 10


class Progress(Callback):
    """Speed is by the wall clock, with compiling, checkpoints and callbacks but not validation."""

    def __init__(self, log_every: int, validate_every: int, show_bar: bool) -> None:
        self.log_every = log_every
        self.validate_every = validate_every
        self.show_bar = show_bar
        # Both go into checkpoints, so they cover every part of a resumed run.
        self.training_seconds = 0.0
        self.validation_seconds = 0.0
        self._devices = 1
        self._earlier_seconds = 0.0
        self._earlier_device_seconds = 0.0
        self._bar: tqdm | None = None
        self._last_lap = time.perf_counter()

    @property
    def device_seconds(self) -> float:
        """Count each part of a resumed run on the devices that it had."""
        seconds = self.training_seconds + self.validation_seconds - self._earlier_seconds
        return self._earlier_device_seconds + seconds * self._devices

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._devices = trainer.world_size

    def state_dict(self) -> dict[str, Any]:
        self.training_seconds += self._lap()
        return {
            "training": self.training_seconds,
            "validation": self.validation_seconds,
            "device": self.device_seconds,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.training_seconds = state_dict["training"]
        self.validation_seconds = state_dict["validation"]
        self._earlier_seconds = self.training_seconds + self.validation_seconds
        self._earlier_device_seconds = state_dict["device"]

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._lap()
        self._logged = (pl_module.positions_seen, self.training_seconds)
        self._bar = tqdm(
            desc="training",
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            dynamic_ncols=True,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            disable=not (self.show_bar and trainer.is_global_zero),
        )

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if not pl_module.has_stepped:
            return
        step = trainer.global_step
        if not (step % self.log_every and step % self.validate_every) or step == trainer.max_steps:
            self._log(pl_module)
        if self._bar is not None:
            self._bar.update()

    def _log(self, pl_module: Any) -> None:
        pl_module.log_training()  # waits for the device, so the clock is read after it
        self.training_seconds += self._lap()
        positions, seconds = self._logged
        speed = (pl_module.positions_seen - positions) / (self.training_seconds - seconds)
        pl_module.record({"train/positions_per_second": speed})
        self._logged = (pl_module.positions_seen, self.training_seconds)
        self._show(pl_module.latest_metrics)

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        seconds = self._lap()
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.training_seconds += seconds
            if pl_module.positions_seen > self._logged[0]:  # it is stopping between two rows
                self._log(pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.validation_seconds += self._lap()
        self._show(pl_module.latest_metrics)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _show(self, metrics: dict[str, float]) -> None:
        if self._bar is not None:
            shown = {name: f"{metrics[name]:.3f}" for name in SHOWN_METRICS if name in metrics}
            self._bar.set_postfix(shown, refresh=False)

    def _lap(self) -> float:
        previous, self._last_lap = self._last_lap, time.perf_counter()
        return self._last_lap - previous


class MetricsFile(Logger):
    """Writes one row per step. Lightning's own CSV logger erases its file on a resume.

    Rows after `resumed_step` are dropped, since those steps are about to be taken again.
    """

    def __init__(self, folder: Path, batch_size: int, resumed_step: int) -> None:
        super().__init__()
        self.path = folder / METRICS_FILE
        self.batch_size = batch_size
        earlier = [row for row in read_metrics(folder) if "step" in row] if resumed_step else []
        self._rows = {int(row["step"]): row for row in earlier if row["step"] <= resumed_step}
        self._written_at = float("-inf")

    @property
    def name(self) -> str:
        return ""  # so that `ModelCheckpoint` writes to the run's own checkpoints folder

    @property
    def version(self) -> str:
        return ""

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """config.yaml already has them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        step = max(self._rows, default=0) if step is None else step
        self._rows.setdefault(step, {}).update(metrics)
        if time.monotonic() - self._written_at > SECONDS_BETWEEN_WRITES:
            self.save()

    @rank_zero_only
    def save(self) -> None:
        if not self._rows:
            return
        text = io.StringIO()
        rows = [
            row | {"step": step, "positions_seen": step * self.batch_size}
            for step, row in sorted(self._rows.items())
        ]
        columns = dict.fromkeys(["step", "positions_seen", *(name for row in rows for name in row)])
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        try:
            write_text(self.path, text.getvalue())
        except OSError as error:
            log.warning(f"{METRICS_FILE} was not updated: {one_line(error)}")
        self._written_at = time.monotonic()
