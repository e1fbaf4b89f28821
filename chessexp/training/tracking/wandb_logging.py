"""A run's record in Weights & Biases."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from chessexp.config.compose import Config
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_file import MODEL_FILE
from chessexp.training.run_folder import RECORD_FILE, folder_name
from chessexp.training.tracking.wandb_mode import checked_settings, choose_mode, online_obstacle

X_AXIS = "positions_seen"
SECONDS_TO_START = 30


class PositionsWandbLogger(WandbLogger):
    """Puts positions seen in every row, so that runs with different batches share an x axis."""

    def __init__(self, run: wandb.Run, batch_size: int) -> None:
        super().__init__(experiment=run, save_dir=run.settings.root_dir)
        self.batch_size = batch_size
        self._step = 0

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._step = self._step if step is None else step
        super().log_metrics({**metrics, X_AXIS: self._step * self.batch_size}, self._step)

    def log_model(self, folder: Path) -> None:
        artifact = wandb.Artifact(f"model-{self.experiment.id}", type="model")
        artifact.add_file(str(folder / MODEL_FILE))
        alias = folder_name(self.experiment.name).replace("=", "-")
        self.experiment.log_artifact(artifact, aliases=["latest", alias])


@contextmanager
def wandb_logger(config: Config) -> Iterator[PositionsWandbLogger | None]:
    """Open the folder's W&B run, the same one after every resume, and always finish it."""
    run = _start(config)
    if run is None:
        yield None
        return
    status = 1
    try:
        run.define_metric(X_AXIS)
        run.define_metric("*", step_metric=X_AXIS)
        yield PositionsWandbLogger(run, config["data"]["batch_size"])
        status = 0
    finally:
        run.finish(exit_code=status)


def _start(config: Config) -> wandb.Run | None:
    wanted = config["logger"]["mode"]
    if wanted == "online" and (obstacle := online_obstacle()):
        raise ChessexpError(f"logger.mode=online, but {obstacle}. Or set logger.mode=offline.")
    mode = choose_mode(wanted)
    if mode == "disabled":
        return None
    checked_settings()
    if mode == "online":
        try:
            return _init(config, "online")
        except wandb.Error as error:
            problem = f"W&B refused the run: {one_line(error)}"
            if wanted == "online":
                raise ChessexpError(f"{problem}. Or set logger.mode=offline.") from error
            print(f"warning: {problem}", file=sys.stderr)
            wandb.teardown()  # its service would hold on to the run's id
    print("W&B is offline; `chessexp sync FOLDER` uploads the run later.", file=sys.stderr)
    return _init(config, "offline")


def _init(config: Config, mode: Any) -> wandb.Run:
    run, logger = config["run"], config["logger"]
    record = read_versioned(Path(run["dir"]) / RECORD_FILE) or {}
    return wandb.init(
        mode=mode,
        dir=run["dir"],
        id=record["wandb_id"],
        resume="allow",
        reinit="create_new",  # leave alone a run that the caller has open
        project=logger["project"],
        entity=logger["entity"],
        group=run["study"],
        name=run["name"],
        job_type="train",
        tags=[str(tag) for tag in logger["tags"]],
        config=config,
        settings=wandb.Settings(
            console="off", quiet=True, silent=mode == "offline", init_timeout=SECONDS_TO_START
        ),
    )
