"""Lightning's Trainer from a config, with the callbacks, loggers and plugins that it names."""

import logging
import math
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.profilers import Profiler
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from chessexp.config.run_config import WATCHES_ONLY, RunConfig, replace_text
from chessexp.config.section import build
from chessexp.config.training import LoggerSettings, TrainerSettings
from chessexp.models.interface import check_columns
from chessexp.models.model_file import packages_of
from chessexp.models.optimizers import build_optimizer, build_scheduler
from chessexp.notation.probing import column_functions
from chessexp.training.callbacks.checkpoints import CheckpointFiles
from chessexp.training.callbacks.monitoring import monitor_sign
from chessexp.training.hardware import cluster_environment, device_arguments
from chessexp.training.lightning_module import RunData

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
            CheckpointFiles(config.checkpoint.keep, about, settings.world_size),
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


def check_buildable(config: RunConfig, network: torch.nn.Module) -> None:
    """Build what needs no data, so that a wrong setting or a missing engine is found now."""
    check_columns(network)
    column_functions(config.data.filter.columns())
    build_scheduler(build_optimizer(network, config.optim), config.optim, 100)
    with tempfile.TemporaryDirectory() as scratch:  # building a logger may make its folder
        settings = replace_text(config.to_dict(), config.folder_as_written, scratch)
        build_loggers(LoggerSettings.of(settings["logger"]), Path(scratch))
        trainer_objects(TrainerSettings.of(settings["trainer"]))
        for callback in callbacks_of(settings["callbacks"]):
            if hasattr(callback, "check"):
                callback.check()
    monitor_sign(config.checkpoint)


def callbacks_of(callbacks: Mapping[str, Mapping[str, Any] | None]) -> list[Callback]:
    settings = {
        f"callbacks.{name}": {key: value for key, value in own.items() if key != WATCHES_ONLY}
        for name, own in callbacks.items()
        if own is not None
    }
    # Lightning's weight averaging would average the networks' integer tables too, and ruin them.
    return [build(key, own, Callback, use_buffers=False) for key, own in settings.items()]


def build_loggers(logger: LoggerSettings, folder: Path) -> list[Logger]:
    return [build(key, own, Logger, save_dir=str(folder)) for key, own in logger.others().items()]


def trainer_objects(trainer: TrainerSettings) -> tuple[Profiler | str | None, list[Any]]:
    """Return the profiler and the plugins."""
    profiler: Any = trainer.profiler
    if isinstance(profiler, dict):
        profiler = build("trainer.profiler", profiler, Profiler)
    return profiler, [build("trainer.plugins", own, object) for own in trainer.plugins or []]
