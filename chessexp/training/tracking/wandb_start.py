"""Starting a run folder's W&B run: online if that can be done, and under the right id."""

import sys
from pathlib import Path
from typing import Any

import wandb

from chessexp.config.compose import Config
from chessexp.errors import ChessexpError, one_line
from chessexp.training.run_folder import RunRecord
from chessexp.training.tracking.syncing import upload
from chessexp.training.tracking.wandb_mode import checked_settings, choose_mode, online_obstacle
from chessexp.training.tracking.wandb_parts import deleted_ids, parts_to_send, successor

SECONDS_TO_START = 30
SECONDS_TO_CATCH_UP = 60
SECONDS_TO_FINISH = 45  # well within the two minutes that SLURM leaves a job to requeue itself


def start_run(config: Config) -> wandb.Run | None:
    """Return the run, which carries the whole config; None if W&B is off or cannot run at all."""
    wanted = config["logger"]["mode"]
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
            print(f"warning: {problem}", file=sys.stderr)
            wandb.teardown()  # its service would hold on to the run's id
    try:
        run = _init(config, "offline")
    except Exception as error:  # its service may fail to start in any way
        print(f"warning: training without W&B, which failed: {one_line(error)}", file=sys.stderr)
        return None
    print("W&B is offline; `chessexp sync FOLDER` uploads the run later.", file=sys.stderr)
    return run


def _start_online(config: Config) -> wandb.Run:
    folder = Path(config["run"]["dir"])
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
        print(f"W&B's run {deleted} was deleted; using {record.wandb_id}.", file=sys.stderr)


def _init(config: Config, mode: Any) -> wandb.Run:
    folder, logger, stated = Path(config["run"]["dir"]), config["logger"], checked_settings()
    record = _record(folder)
    place: dict[str, Any] = {
        "id": record.wandb_id,
        "project": record.wandb_project or logger["project"],
        "entity": record.wandb_entity or logger["entity"],
    }
    run = wandb.init(
        **({} if stated.sweep_id else place),  # `wandb agent` has chosen all three
        mode=mode,
        dir=folder,
        resume="allow",
        reinit="create_new",  # leave alone a run that the caller has open
        group=config["run"]["study"],
        name=config["run"]["name"],
        job_type="train",
        tags=[str(tag) for tag in logger["tags"]],
        config=config,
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
