"""A run's record in Weights & Biases. Nothing that goes wrong with it may cost the result."""

import logging
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from chessexp.config.run_config import RunConfig
from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_file import MODEL_FILE
from chessexp.training.processes import Stopped
from chessexp.training.run_folder import RunRecord, folder_name
from chessexp.training.tracking import group_name
from chessexp.training.tracking.syncing import (
    Part,
    checked_settings,
    choose_mode,
    deleted_ids,
    online_obstacle,
    parts_to_send,
    successor,
    upload,
)

log = logging.getLogger(__name__)

X_AXIS = "positions_seen"
FAILED, KILLED = 1, 255  # exit codes, as W&B shows them
SECONDS_TO_START = 30
SECONDS_TO_CATCH_UP = 60
SECONDS_TO_FINISH = 45  # well within the two minutes that SLURM leaves a job to requeue itself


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
        yield PositionsWandbLogger(run, config.data.batch_size)
        exit_code = 0
    except Stopped as stopped:
        is_preempted = stopped.number != signal.SIGINT
        exit_code = FAILED if is_preempted else KILLED
        raise
    finally:
        if problem := _finish(run, exit_code, is_preempted):
            log.warning(
                f"W&B lacks some of the run ({problem}); `chessexp sync FOLDER` uploads it later."
            )
        elif not run.offline:
            part.mark(delivered=True)


def _finish(run: wandb.Run, exit_code: int, is_preempted: bool) -> str | None:
    """End the run, and return what kept it from being delivered, if anything did."""
    own_log = Path(run.settings.log_internal)
    try:
        if is_preempted:
            run.mark_preempting()  # with an exit code other than 0, W&B then shows "preempted"
        run.finish(exit_code=exit_code)
        # `finish` succeeds after the uploader has given up. Only its log tells.
        return "an upload failed" if b"filestream: fatal error" in own_log.read_bytes() else None
    except TimeoutError:
        return f"no answer within {run.settings.finish_timeout:g} s"
    except Exception as error:
        return one_line(error) or type(error).__name__


def start_run(config: RunConfig) -> wandb.Run | None:
    """Return the run, which carries the whole config; None if W&B is off or cannot run at all."""
    wanted = config.logger.mode
    if wanted == "online" and (obstacle := online_obstacle()):
        raise ChessexpError(f"logger.mode=online, but {obstacle}. Or set logger.mode=offline.")
    mode = choose_mode(wanted)
    if mode == "disabled":
        return None
    checked_settings()
    if mode == "online":
        try:
            return _start_online(config)
        except wandb.Error as error:
            problem = f"W&B refused the run: {one_line(error)}"
            if wanted == "online":
                raise ChessexpError(f"{problem}. Or set logger.mode=offline.") from error
            log.warning(problem)
            wandb.teardown()  # its service would hold on to the run's id
    try:
        run = _init(config, "offline")
    except Exception as error:  # its service may fail to start in any way
        log.warning(f"training without W&B, which failed: {one_line(error)}")
        return None
    log.info("W&B is offline; `chessexp sync FOLDER` uploads the run later.")
    return run


def _start_online(config: RunConfig) -> wandb.Run:
    folder = config.folder
    if earlier := parts_to_send(folder):  # first, so that the curves arrive in order
        upload(earlier, SECONDS_TO_CATCH_UP)
    while True:
        try:
            return _init(config, "online")
        except wandb.Error as error:
            record = _record(folder)
            if record.wandb_id not in deleted_ids(str(error)) or checked_settings().sweep_id:
                raise
        deleted, record.wandb_id = record.wandb_id, successor(record.wandb_id)
        record.write(folder)
        log.info(f"W&B's run {deleted} was deleted; using {record.wandb_id}.")


def _init(config: RunConfig, mode: Any) -> wandb.Run:
    folder, logger, stated = config.folder, config.logger, checked_settings()
    record = _record(folder)
    place: dict[str, Any] = {
        "id": record.wandb_id,
        "project": record.wandb_project or logger.project,
        "entity": record.wandb_entity or logger.entity,
    }
    run = wandb.init(
        **({} if stated.sweep_id else place),  # `wandb agent` has chosen all three
        mode=mode,
        dir=folder,
        resume="allow",
        reinit="create_new",  # leave alone a run that the caller has open
        group=group_name(config.run.study),
        name=config.run.name,
        job_type="train",
        tags=[str(tag) for tag in logger.tags],
        config=config.to_dict(),
        settings=wandb.Settings(
            console="off",
            quiet=True,
            silent=mode == "offline",
            init_timeout=SECONDS_TO_START,
            finish_timeout=stated.finish_timeout or SECONDS_TO_FINISH,
            finish_timeout_raises=True,
        ),
    )
    if run.id != record.wandb_id:
        record.wandb_id, record.wandb_project = run.id, run.project
        record.wandb_entity = run.entity or None
        record.write(folder)
    return run


def _record(folder: Path) -> RunRecord:
    record = RunRecord.read(folder)
    assert record is not None, "the folder is claimed before W&B starts"
    return record
