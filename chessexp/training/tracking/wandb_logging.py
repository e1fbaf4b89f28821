"""A run's record in Weights & Biases. Nothing that goes wrong with it may cost the result."""

import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from chessexp.config.compose import Config
from chessexp.errors import one_line
from chessexp.models.model_file import MODEL_FILE
from chessexp.training.run_folder import folder_name
from chessexp.training.signals import Stopped
from chessexp.training.tracking.wandb_parts import Part
from chessexp.training.tracking.wandb_start import start_run

X_AXIS = "positions_seen"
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
        with self._harmlessly():
            super().log_metrics({**metrics, X_AXIS: self._step * self.batch_size}, self._step)

    def log_summary(self, facts: Mapping[str, Any]) -> None:
        with self._harmlessly():
            self.experiment.summary.update(dict(facts))

    def log_model(self, folder: Path) -> None:
        with self._harmlessly():
            artifact = wandb.Artifact(f"model-{self.experiment.id}", type="model")
            artifact.add_file(str(folder / MODEL_FILE))
            alias = folder_name(self.experiment.name).replace("=", "-")
            self.experiment.log_artifact(artifact, aliases=["latest", alias])

    @contextmanager
    def _harmlessly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a dead service raises errors of sockets, threads and its own
            if not self._has_failed:
                print(f"warning: W&B failed, and training goes on: {error!r}", file=sys.stderr)
            self._has_failed = True


@contextmanager
def wandb_logger(config: Config) -> Iterator[PositionsWandbLogger | None]:
    """Open the folder's W&B run, the same one after every resume, and finish it in bounded time."""
    run = start_run(config)
    if run is None:
        yield None
        return
    part = Part(Path(run.settings.sync_file))
    if not run.offline:
        part.mark(delivered=False)  # which is how a kill leaves it
    exit_code, is_preempted = FAILED, False
    try:
        run.define_metric(X_AXIS)
        run.define_metric("*", step_metric=X_AXIS)
        yield PositionsWandbLogger(run, config["data"]["batch_size"])
        exit_code = 0
    except Stopped as stopped:
        is_preempted = stopped.number != signal.SIGINT
        exit_code = FAILED if is_preempted else KILLED
        raise
    finally:
        if problem := _finish(run, exit_code, is_preempted):
            print(
                f"warning: W&B lacks some of the run ({problem}); "
                "`chessexp sync FOLDER` uploads it later.",
                file=sys.stderr,
            )
        elif not run.offline:
            part.mark(delivered=True)


def _finish(run: wandb.Run, exit_code: int, is_preempted: bool) -> str | None:
    """End the run, and return what kept it from being delivered, if anything did."""
    log = Path(run.settings.log_internal)
    try:
        if is_preempted:
            run.mark_preempting()  # with an exit code other than 0, W&B then shows "preempted"
        run.finish(exit_code=exit_code)
        # `finish` succeeds after the uploader has given up. Only its log tells.
        return "an upload failed" if b"filestream: fatal error" in log.read_bytes() else None
    except TimeoutError:
        return f"no answer within {run.settings.finish_timeout:g} s"
    except Exception as error:
        return one_line(error) or type(error).__name__
