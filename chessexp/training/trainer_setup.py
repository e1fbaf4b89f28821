"""Lightning's Trainer, from the settings under `trainer`."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from chessexp.config.run_config import RunConfig
from chessexp.models.model_file import packages_of
from chessexp.training.callbacks.checkpoints import CheckpointFiles
from chessexp.training.feeding import RunData
from chessexp.training.hardware import cluster_environment, device_arguments
from chessexp.training.parts import trainer_objects

_AS_IN_LIGHTNING = {
    *("max_time", "accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm"),
    *("sync_batchnorm", "deterministic", "benchmark", "inference_mode", "detect_anomaly"),
    *("num_sanity_val_steps", "log_every_n_steps", "enable_model_summary"),
}


def build_trainer(
    config: RunConfig, network: torch.nn.Module, data: RunData, steps: int, **more: Any
) -> Trainer:
    """`more` are further arguments of the Trainer, such as its loggers and callbacks."""
    settings = config.trainer
    profiler, plugins = trainer_objects(settings)
    about = config.model_dump(mode="json", include={"model", "optim"})
    about |= {"data": {"batch_size": config.data.batch_size}}
    about |= {"packages": packages_of(config.model.name, network)}
    least_epochs = (settings.min_epochs or 0) * settings.epoch_steps(data.steps_per_epoch)
    least_steps = max(settings.min_steps or 0, math.ceil(least_epochs))
    return Trainer(
        **device_arguments(settings),
        **settings.model_dump(include=_AS_IN_LIGHTNING),
        **more,
        profiler=profiler,
        plugins=[
            cluster_environment(),
            CheckpointFiles(config.checkpoint.keep, about),
            *plugins,
        ],
        default_root_dir=config.folder,
        max_steps=steps,
        min_steps=min(least_steps, steps) or None,
        # The stream of batches never ends, so Lightning sees one long epoch.
        max_epochs=-1,
        check_val_every_n_epoch=None,
        limit_val_batches=data.validation_limit(),
        use_distributed_sampler=False,
    )


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips and its guesses at mistakes, which are about choices made here."""
    levels = dict.fromkeys(("lightning.pytorch", "lightning.fabric"), logging.WARNING)
    for asked_for in ("profilers", "callbacks.model_summary", "callbacks.early_stopping"):
        levels[f"lightning.pytorch.{asked_for}"] = logging.INFO
    with warnings.catch_warnings(), ExitStack() as restore:
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")
        for name, level in levels.items():
            logger = logging.getLogger(name)
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        yield
