"""Training's logger for Weights & Biases. Nothing that goes wrong with it may cost the result."""

import logging
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from chessexp.config.run_config import RunConfig
from chessexp.models.model_file import MODEL_FILE
from chessexp.training.processes import Stopped
from chessexp.training.run_folder import RunRecord, folder_name
from chessexp.training.tracking.records import X_AXIS, Record, finish_run, start_run

log = logging.getLogger(__name__)

FAILED, KILLED = 1, 255  # exit codes, as W&B shows them


class PositionsWandbLogger(WandbLogger):
    """Puts positions seen in every row, so that runs with different batches share an x axis."""

    def __init__(self, run: wandb.Run, batch_size: int) -> None:
        super().__init__(experiment=run, save_dir=run.settings.root_dir)
        self.batch_size = batch_size
        self._step = 0
        self._has_failed = False

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._step = self._step if step is None else step
        with self._errors_as_warnings():
            super().log_metrics({**metrics, X_AXIS: self._step * self.batch_size}, self._step)

    def log_summary(self, facts: Mapping[str, Any]) -> None:
        with self._errors_as_warnings():
            self.experiment.summary.update(dict(facts))

    def log_model(self, folder: Path) -> None:
        with self._errors_as_warnings():
            artifact = wandb.Artifact(f"model-{self.experiment.id}", type="model")
            artifact.add_file(str(folder / MODEL_FILE))
            alias = folder_name(self.experiment.name).replace("=", "-")
            self.experiment.log_artifact(artifact, aliases=["latest", alias])

    @contextmanager
    def _errors_as_warnings(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a dead service raises errors of sockets, threads and its own
            if not self._has_failed:
                log.warning(f"W&B failed, and training goes on: {error!r}")
            self._has_failed = True


@contextmanager
def wandb_logger(config: RunConfig) -> Iterator[PositionsWandbLogger | None]:
    """Open the folder's W&B run, the same one after every resume, and finish it in bounded time."""
    run = start_run(Record.of_run(config.folder, config.to_dict()))
    if run is None:
        yield None
        return
    if run.offline:
        log.info("W&B is offline; `chessexp sync FOLDER` uploads the run later.")
    exit_code, is_preempted = FAILED, False
    try:
        _remember_place(run, config.folder)
        run.define_metric(X_AXIS)
        run.define_metric("*", step_metric=X_AXIS)
        yield PositionsWandbLogger(run, config.data.batch_size)
        exit_code = 0
    except Stopped as stopped:
        is_preempted = stopped.number != signal.SIGINT
        exit_code = FAILED if is_preempted else KILLED
        raise
    finally:
        finish_run(run, exit_code, is_preempted)


def _remember_place(run: wandb.Run, folder: Path) -> None:
    """Store an id that `wandb agent` chose, or one that replaces a deleted run's."""
    record = RunRecord.read(folder)
    if record and run.id != record.wandb_id:
        record.wandb_id, record.wandb_project = run.id, run.project
        record.wandb_entity = run.entity or None
        record.write(folder)
