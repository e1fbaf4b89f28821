"""A run's parts, put together under Lightning's Trainer."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from omegaconf import OmegaConf

from chessexp.config.compose import Config
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.loading.filters import Filter
from chessexp.errors import ChessexpError, one_line
from chessexp.files import write_json
from chessexp.models.blocks import compile_network
from chessexp.models.model_file import MODEL_FILE, save_model
from chessexp.models.optimizers import build_optimizer, build_scheduler
from chessexp.models.registry import count_parameters
from chessexp.training.callbacks.checkpoints import (
    CheckpointFiles,
    Checkpoints,
    last_good_checkpoint,
)
from chessexp.training.callbacks.progress import Progress
from chessexp.training.hardware import cluster_environment, hardware_arguments, keep_freed_memory
from chessexp.training.lightning_module import ChessModule
from chessexp.training.processes import cpu_threads, is_first_rank
from chessexp.training.run_folder import SUMMARY_FILE
from chessexp.training.settings import total_steps
from chessexp.training.signals import STOP_SIGNALS, Stopped, handling
from chessexp.training.starting_model import starting_network
from chessexp.training.summary import summarise
from chessexp.training.tracking.metrics_file import MetricsFile
from chessexp.training.tracking.wandb_logging import wandb_logger

VALIDATIONS = 10
FEWEST_STEPS_BETWEEN_VALIDATIONS = 200


def check_parts(config: Config) -> None:
    """Build what needs no data, so that a wrong setting or a missing engine is found now."""
    Filter.from_settings(config["data"]["filter"])
    optimizer = build_optimizer(starting_network(config), config["optim"])
    build_scheduler(optimizer, config["optim"], 1)
    for callback in build_callbacks(config):
        if hasattr(callback, "check"):
            callback.check()


def build_callbacks(config: Config) -> list[Callback]:
    callbacks = []
    for name, settings in (config["callbacks"] or {}).items():
        if settings is None:
            continue
        try:
            callback = instantiate(OmegaConf.create({name: settings}), _convert_="all")[name]
        except InstantiationException as error:
            raise ChessexpError(
                f"callbacks.{name}: {one_line(error.__cause__ or error)}"
            ) from error
        if not isinstance(callback, Callback):
            raise ChessexpError(f"callbacks.{name} needs a _target_ that is a Lightning Callback.")
        callbacks.append(callback)
    return callbacks


def open_data(config: Config) -> PositionsDataModule:
    folders = [Path(folder) for folder in config["data"]["dir"]]
    return PositionsDataModule(folders, config["data"], config["seed"])


class Training:
    """One rank's share of a run. Building it checks the data and devices, and writes nothing."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = Path(config["run"]["dir"])
        self.hardware = hardware_arguments(config)
        self.data = open_data(config)
        self.steps = total_steps(config, self.data.steps_per_epoch)

    def fit(self) -> None:
        """Train from the last good checkpoint to the end, then write the model and the summary."""
        config, settings = self.config, self.config["trainer"]
        torch.set_num_threads(cpu_threads(config))
        if self.hardware["accelerator"] == "cpu":
            keep_freed_memory()
        validate_every = settings["val_check_interval"] or max(
            FEWEST_STEPS_BETWEEN_VALIDATIONS, -(-self.steps // VALIDATIONS)
        )
        progress = Progress(
            settings["log_every_n_steps"], validate_every, settings["enable_progress_bar"]
        )
        checkpoints = Checkpoints(config["checkpoint"]["every_steps"], validate_every)
        try:
            with _quiet_lightning():
                self._fit(progress, checkpoints)
        except Stopped as stopped:
            if not is_first_rank():
                # A failure here would have srun kill the first rank before it has requeued.
                raise SystemExit(0) from None
            stopped.pass_on()

    def _fit(self, progress: Progress, checkpoints: Checkpoints) -> None:
        config, first_rank = self.config, is_first_rank()
        module = self._module()
        resumed_step, checkpoint = last_good_checkpoint(self.folder)
        metrics_file = MetricsFile(self.folder, module.batch_size, resumed_step)
        if first_rank:
            self._announce(module, resumed_step)
        with wandb_logger(config) if first_rank else nullcontext() as wandb:
            trainer = self._trainer(
                logger=[metrics_file, *([wandb] if wandb else [])],
                # A checkpoint comes after all else that happens at its step.
                callbacks=[progress, *build_callbacks(config), checkpoints],
                val_check_interval=checkpoints.validate_every,
            )
            try:
                with handling(STOP_SIGNALS, checkpoints.note_signal):
                    trainer.fit(module, self.data, ckpt_path=checkpoint, weights_only=True)
                if module.validated_step != self.steps:
                    trainer.validate(module, self.data, verbose=False)
            finally:
                progress.close()
                metrics_file.save()
            if not first_rank:
                return
            summary = summarise(config, module, self.data, progress, resumed_step)
            self._save_model(module, summary)
            if wandb:
                wandb.experiment.summary.update(
                    {key: value for key, value in summary.items() if key != "metrics"}
                )
                if config["logger"]["log_model"]:
                    wandb.log_model(self.folder)
        write_json(self.folder / SUMMARY_FILE, summary)

    def _module(self) -> ChessModule:
        network = starting_network(self.config)
        if self.config["trainer"]["compile"]:
            compile_network(network)
        return ChessModule(
            network,
            self.config["optim"],
            total_steps=self.steps,
            batch_size=self.config["data"]["batch_size"],
            seed=self.config["seed"],
        )

    def _trainer(self, **arguments: Any) -> Trainer:
        return Trainer(
            **self.hardware,
            **arguments,
            plugins=[cluster_environment(), CheckpointFiles(self.config["checkpoint"]["keep"])],
            default_root_dir=self.folder,
            max_steps=self.steps,
            max_epochs=-1,
            check_val_every_n_epoch=None,
            log_every_n_steps=self.config["trainer"]["log_every_n_steps"],
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            inference_mode=False,  # compiled blocks and cached tensors serve training too
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )

    def _announce(self, module: ChessModule, resumed_step: int) -> None:
        parameters = count_parameters(module.network)
        hardware = self.hardware
        print(
            f"Training {self.config['model']['name']} ({parameters:,} parameters) for "
            f"{self.steps:,} steps of {module.batch_size}, from {self.data.train_positions:,} "
            f"positions, on {hardware['devices'] * hardware['num_nodes']} x "
            f"{hardware['accelerator']} in {hardware['precision']}.\nRun folder: {self.folder}"
            + (f"\nResuming from step {resumed_step}." if resumed_step else ""),
            file=sys.stderr,
        )

    def _save_model(self, module: ChessModule, summary: dict[str, Any]) -> None:
        # No paths: the model file is made to be shared.
        facts = ("seed", "positions_seen", "train_positions", "data_fingerprint", "git_commit")
        training = {key: summary[key] for key in (*facts, "metrics")}
        training["optim"] = self.config["optim"]
        training["filter"] = self.config["data"]["filter"]
        training["batch_size"] = module.batch_size
        save_model(
            self.folder / MODEL_FILE,
            module.network,
            self.config["model"],
            training=training,
            half=self.config["store_half"],
        )


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips and its guesses at mistakes, which are about choices made here."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
