"""The callbacks, loggers and other parts that a config names."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from lightning.pytorch.profilers import Profiler

from chessexp.config.identity import WATCHES_ONLY
from chessexp.config.instantiating import build
from chessexp.config.logger import LoggerSettings
from chessexp.config.run_config import RunConfig, replace_text
from chessexp.config.trainer import TrainerSettings
from chessexp.models.network_columns import check_columns
from chessexp.models.optimizers import build_optimizer, build_scheduler
from chessexp.notation.columns import column_functions
from chessexp.training.starting_model import first_network


def try_parts(config: RunConfig) -> None:
    """Build what needs no data, so that a wrong setting or a missing engine is found now."""
    network = first_network(config.model.to_dict(), config.init_from, config.seed)
    check_columns(network)
    column_functions(config.data.filter.columns())
    build_scheduler(build_optimizer(network, config.optim), config.optim, 100)
    with tempfile.TemporaryDirectory() as scratch:  # a part may make its folder when it is built
        settings = replace_text(config.to_dict(), config.folder_as_written, scratch)
        build_loggers(LoggerSettings.of(settings["logger"]), Path(scratch))
        trainer_objects(TrainerSettings.of(settings["trainer"]))
        for callback in callbacks_of(settings["callbacks"]):
            if hasattr(callback, "check"):
                callback.check()


def callbacks_of(callbacks: Mapping[str, Mapping[str, Any] | None]) -> list[Callback]:
    return [
        build(f"callbacks.{name}", {k: v for k, v in own.items() if k != WATCHES_ONLY}, Callback)
        for name, own in callbacks.items()
        if own is not None
    ]


def build_loggers(logger: LoggerSettings, folder: Path) -> list[Logger]:
    return [build(key, own, Logger, save_dir=str(folder)) for key, own in logger.others().items()]


def trainer_objects(trainer: TrainerSettings) -> tuple[Profiler | str | None, list[Any]]:
    """Return the profiler and the plugins."""
    profiler: Any = trainer.profiler
    if isinstance(profiler, dict):
        profiler = build("trainer.profiler", profiler, Profiler)
    return profiler, [build("trainer.plugins", own, object) for own in trainer.plugins or []]
