"""Opening and ending a record in Weights & Biases, for training and for what is added later.

Judging imports this, so it needs no Lightning.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import wandb

from chessexp.config.training import LoggerSettings
from chessexp.errors import ChessexpError, one_line
from chessexp.training.run_folder import RunRecord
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
SECONDS_TO_START = 30
SECONDS_TO_CATCH_UP = 60
SECONDS_TO_FINISH = 45  # well within the two minutes that SLURM leaves a job to requeue itself
# The record goes on describing the machine and command that trained the run.
_AFTER_TRAINING = {"x_disable_meta": True, "x_disable_stats": True, "x_save_requirements": False}


@dataclass(frozen=True)
class Record:
    """What `wandb.init` needs to arrive at the same W&B run every time."""

    folder: Path  # which holds `wandb/`
    id: str
    logger: LoggerSettings
    study: str
    name: str
    config: dict[str, Any]
    job_type: str = "train"

    @classmethod
    def of_run(cls, folder: Path, config: dict[str, Any]) -> "Record":
        stored, logger = RunRecord.read(folder), LoggerSettings.of(config["logger"])
        assert stored is not None, "the folder is claimed before W&B starts"
        logger = logger.but(
            project=stored.wandb_project or logger.project,
            entity=stored.wandb_entity or logger.entity,
        )
        run = config["run"]
        return cls(folder, stored.wandb_id, logger, run["study"], run["name"], config)


def start_run(record: Record, **settings: Any) -> wandb.Run | None:
    """Return the run, or None if W&B is off or cannot run at all. `settings` are W&B's own."""
    wanted = record.logger.mode
    if wanted == "online" and (obstacle := online_obstacle()):
        raise ChessexpError(f"logger.mode=online, but {obstacle}. Or set logger.mode=offline.")
    mode = choose_mode(wanted)
    if mode == "disabled":
        return None
    checked_settings()
    if mode == "online":
        try:
            return _start_online(record, settings)
        except wandb.Error as error:
            problem = f"W&B refused the run: {one_line(error)}"
            if wanted == "online":
                raise ChessexpError(f"{problem}. Or set logger.mode=offline.") from error
            log.warning(problem)
            wandb.teardown()  # its service would hold on to the run's id
    try:
        return _init(record, "offline", settings)
    except Exception as error:  # its service may fail to start in any way
        log.warning(f"going on without W&B, which failed: {one_line(error)}")
        return None


def _start_online(record: Record, settings: Mapping[str, Any]) -> wandb.Run:
    if earlier := parts_to_send(record.folder):  # first, so that the curves arrive in order
        upload(earlier, SECONDS_TO_CATCH_UP)
    while True:
        try:
            run = _init(record, "online", settings)
            Part(Path(run.settings.sync_file)).mark(delivered=False)  # as a kill leaves it
            return run
        except wandb.Error as error:
            if record.id not in deleted_ids(str(error)) or checked_settings().sweep_id:
                raise
        log.info(f"W&B's run {record.id} was deleted; using {successor(record.id)}.")
        record = replace(record, id=successor(record.id))


def _init(record: Record, mode: Any, settings: Mapping[str, Any]) -> wandb.Run:
    logger, stated = record.logger, checked_settings()
    place: dict[str, Any] = {"id": record.id, "project": logger.project, "entity": logger.entity}
    return wandb.init(
        **({} if stated.sweep_id else place),  # `wandb agent` has chosen all three
        mode=mode,
        dir=record.folder,
        resume="allow",
        reinit="create_new",  # leave alone a run that the caller has open
        group=group_name(record.study),
        name=record.name,
        job_type=record.job_type,
        tags=[str(tag) for tag in logger.tags],
        config=record.config,
        settings=wandb.Settings(
            console="off",
            quiet=True,
            silent=mode == "offline",
            init_timeout=SECONDS_TO_START,
            finish_timeout=stated.finish_timeout or SECONDS_TO_FINISH,
            finish_timeout_raises=True,
            **settings,
        ),
    )


def finish_run(run: wandb.Run, exit_code: int = 0, is_preempted: bool = False) -> None:
    """End the run in bounded time, and leave to `sync` what was not delivered."""
    part, own_log = Part(Path(run.settings.sync_file)), Path(run.settings.log_internal)
    try:
        if is_preempted:
            run.mark_preempting()  # with an exit code other than 0, W&B then shows "preempted"
        run.finish(exit_code=exit_code)
        # `finish` succeeds after the uploader has given up. Only its log tells.
        problem = "an upload failed" if b"filestream: fatal error" in own_log.read_bytes() else None
    except TimeoutError:
        problem = f"no answer within {run.settings.finish_timeout:g} s"
    except Exception as error:
        problem = one_line(error) or type(error).__name__
    if problem:
        log.warning(
            f"W&B lacks some of the run ({problem}); `chessexp sync FOLDER` uploads it later."
        )
    elif not run.offline:
        part.mark(delivered=True)


def add_results(record: Record, summary: dict[str, Any], row: dict[str, Any]) -> bool:
    """Add one row to a run that is not training, offline if need be. Return False if W&B is off."""
    stated = checked_settings()
    if stated.sweep_id and stated.run_id != record.id:
        raise ChessexpError("under `wandb agent`, it would take the results for the agent's run")
    if record.logger.mode == "online":  # which stops a training, so that none is wasted
        record = replace(record, logger=record.logger.but(mode="auto"))
    if (run := start_run(record, **_AFTER_TRAINING)) is None:
        return False
    try:
        run.summary.update(summary)
        run.log(row)
    finally:
        finish_run(run)
    return True
