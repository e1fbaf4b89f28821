"""One run under Lightning's Trainer, from its first weights to its model and `summary.json`."""

import json
import logging
import math
import shutil
import subprocess
from contextlib import ExitStack, nullcontext
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import ProgressBar, Timer
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from chessexp.config.run_config import RunConfig
from chessexp.config.section import flatten
from chessexp.errors import ChessexpError, one_line
from chessexp.evaluation.game_sources import record_of, trained_games
from chessexp.files import write_json
from chessexp.models.interface import compile_network
from chessexp.models.model_file import MODEL_FILE, read_checkpoint, save_model
from chessexp.models.model_paths import GAMES_KEY
from chessexp.models.registry import count_parameters
from chessexp.notation.trained_games import TrainedGames
from chessexp.training.callbacks.checkpoints import (
    Checkpoints,
    last_good_checkpoint,
)
from chessexp.training.callbacks.monitoring import BEST_MODEL_FILE, BestModel, KnownMonitors
from chessexp.training.callbacks.progress import MetricsFile, Progress
from chessexp.training.forecast_calibration import ForecastCalibration
from chessexp.training.hardware import (
    cuda_hidden,
    device_arguments,
    explaining_memory,
    keep_constants_local,
    keep_freed_memory,
)
from chessexp.training.lightning_module import ChessModule, Diverged, RunData
from chessexp.training.processes import STOP_SIGNALS, Stopped, handling, is_first_rank, threads_for
from chessexp.training.run_folder import DIVERGED_FILE, FORMAT_VERSION, SUMMARY_FILE, RunRecord
from chessexp.training.starting_model import starting_model
from chessexp.training.tracking import is_installed
from chessexp.training.trainer_setup import (
    build_loggers,
    build_trainer,
    callbacks_of,
    quiet_lightning,
)

log = logging.getLogger(__name__)


class Training:
    """One rank's share of a run. Building it checks the data and devices, and writes nothing."""

    def __init__(self, config: RunConfig) -> None:
        self.config, self.folder = config, config.folder
        self.hardware = device_arguments(config.trainer)
        self.network = starting_model(config).network
        self.data = RunData(
            config.data, config.trainer, config.seed, self.network, config.reads_validation
        )
        self.steps = config.total_steps(self.data.steps_per_epoch)
        self.module = ChessModule(
            self.network,
            config.optim,
            total_steps=self.steps,
            batch_size=config.data.batch_size,
            seed=config.seed,
        )
        self.start = self._given_checkpoint()
        self.calibration = None
        if config.calibrate_forecast:
            self.calibration = ForecastCalibration(self.network, self.data, config.data.mix)

    def _given_checkpoint(self) -> tuple[int, Path | None]:
        """Return the step and the file of `ckpt_path`."""
        if self.config.ckpt_path is None:
            return 0, None
        path = Path(self.config.ckpt_path)
        if (step := read_checkpoint(path)["global_step"]) > self.steps:
            raise ChessexpError(
                f"ckpt_path={path} is at step {step}, past this run's {self.steps}. "
                "Raise the budget."
            )
        return step, path

    def fit(self) -> None:
        """Train from the last good checkpoint to the end, then write the model and the summary."""
        torch.set_num_threads(threads_for(self.config.trainer))
        if on_cpu := self.hardware["accelerator"] == "cpu":
            keep_freed_memory()
        try:
            with (
                quiet_lightning(),
                cuda_hidden() if on_cpu else nullcontext(),
                explaining_memory(self.config.data.batch_size, self.config.trainer),
            ):
                self._fit()
        except Stopped as stopped:
            if not is_first_rank():
                # A failure here would have srun kill the first rank before it has requeued.
                raise SystemExit(0) from None
            stopped.pass_on()
        except Diverged as error:
            # By every rank, since one that exits first can get the first one killed.
            found = {"step": error.step, "message": str(error)}
            write_json(self.folder / DIVERGED_FILE, {"format_version": FORMAT_VERSION, **found})
            raise
        except MisconfigurationException as error:
            raise ChessexpError(f"Lightning refuses these settings: {one_line(error)}") from error

    def _fit(self) -> None:
        config, settings, first_rank = self.config, self.config.trainer, is_first_rank()
        resumed_step, checkpoint = max(
            last_good_checkpoint(self.folder), self.start, key=lambda found: found[0]
        )
        module, own = self.module, callbacks_of(config.callbacks)
        if settings.compile:
            compile_network(self.network)
        keep_constants_local(module)
        validate_every = config.steps_between_validations(self.data.steps_per_epoch)
        has_own_bar = any(isinstance(callback, ProgressBar) for callback in own)
        show_bar = settings.enable_progress_bar and not has_own_bar
        progress = Progress(settings.log_every_n_steps, validate_every, show_bar)
        best = BestModel(config.checkpoint, lambda: self._save_model(BEST_MODEL_FILE))
        record = self._training_record if first_rank else None  # no other rank writes a file
        checkpoints = Checkpoints(
            config.checkpoint.every_steps, validate_every, config.steers_by_metrics, record
        )
        metrics_file = MetricsFile(self.folder, module.batch_size, resumed_step)
        if first_rank:
            self._announce(resumed_step)
        with ExitStack() as stack:
            wandb = None
            if first_rank and config.logger.uses_wandb and not is_installed("wandb"):
                log.info("wandb is not installed, so the curves go to metrics.csv alone.")
            elif first_rank and config.logger.uses_wandb:
                from chessexp.training.tracking.wandb_logging import wandb_logger

                wandb = stack.enter_context(wandb_logger(config))
            others = build_loggers(config.logger, self.folder)
            trainer = build_trainer(
                config,
                self.network,
                self.data,
                self.steps,
                logger=[metrics_file, *others, *([wandb] if wandb else [])],
                # A checkpoint comes after all else that happens at its step.
                callbacks=[progress, KnownMonitors(), *own, best, checkpoints],
                val_check_interval=validate_every * settings.accumulate_grad_batches,
                enable_progress_bar=has_own_bar,
            )
            for logger in others:
                logger.log_hyperparams(flatten(config.to_dict()))
            try:
                with handling(STOP_SIGNALS, checkpoints.note_signal):
                    trainer.fit(module, self.data, ckpt_path=checkpoint, weights_only=True)
                if module.validated_step != module.global_step and trainer.limit_val_batches:
                    trainer.validate(module, self.data, verbose=False)
            finally:
                progress.close()
                metrics_file.save()
            if not first_rank:
                return
            summary = self._summary(progress, resumed_step)
            summary["best"] = best.result
            if self.calibration:
                summary["forecast"] = self.calibration.apply(trainer.strategy.root_device)
            # Both before W&B is told, so that nothing it does can cost the result.
            self._save_model(MODEL_FILE)
            write_json(self.folder / SUMMARY_FILE, summary)
            if wandb:
                wandb.log_summary({key: summary[key] for key in summary if key != "metrics"})
                if config.logger.log_model:
                    wandb.log_model(self.folder)

    def _announce(self, resumed_step: int) -> None:
        config, hardware = self.config, self.hardware
        log.info(
            f"Training {config.model.name} ({count_parameters(self.network):,} parameters) for "
            f"{self.steps:,} steps of {config.data.batch_size}, from "
            f"{self.data.train_positions:,} positions, on {config.trainer.world_size} x "
            f"{hardware['accelerator']} in {hardware['precision']}.\nRun folder: {self.folder}"
            + (f"\nResuming from step {resumed_step}." if resumed_step else "")
        )
        if not self.data.validation_positions and config.trainer.limit_val_batches != 0:
            log.info(
                "One game in a hundred is held out for validation, and none of these is, so the "
                "run is not validated. Measure it on other games with `chessexp evaluate`."
            )

    @cached_property
    def _training_record(self) -> str:
        """The games that the filters keep for this run, and those of the model it started from."""
        start = self.config.init_from or self.config.ckpt_path
        earlier = trained_games(Path(start)) if start else TrainedGames()
        return earlier.followed_by(record_of(self.data.batches.selection)).encode()

    def _save_model(self, name: str) -> None:
        config = self.config
        # No paths, since a model file is made to be shared.
        training = self._provenance() | {
            "optim": config.optim.to_dict(),
            "filter": config.data.filter.to_dict(),
            "mix": config.data.mix,
            "balance": config.data.balance,
            "holdout": config.data.holdout.to_dict(),
            "batch_size": config.data.batch_size,
            GAMES_KEY: self._training_record,
        }
        settings, half = config.model.to_dict(), config.store_half
        save_model(self.folder / name, self.network, settings, training=training, half=half)

    def _provenance(self) -> dict[str, Any]:
        """Return what both the model file and the summary say about the training."""
        metrics = self.module.latest_metrics
        return {
            "seed": self.config.seed,
            "train_positions": self.data.train_positions,
            "positions_seen": self.module.positions_seen,
            "metrics": {name: v if math.isfinite(v) else None for name, v in metrics.items()},
            "data_fingerprint": self.data.fingerprint,
            "git_commit": git_commit(),
        }

    def _summary(self, progress: Progress, resumed_step: int) -> dict[str, Any]:
        config, module, data = self.config, self.module, self.data
        record = RunRecord.read(config.folder) or RunRecord({})
        return {
            "format_version": FORMAT_VERSION,
            "name": config.run.name,
            "study": config.run.study,
            "model": config.model.name,
            "parameters": count_parameters(module.network),
            "steps": module.global_step,
            **self._provenance(),
            "passes": module.positions_seen / data.train_positions,
            "resumed_from_step": resumed_step,
            "extended_from_steps": record.earlier_steps,
            "stopped_early": _why_early(module.trainer),
            "positions_per_second": module.positions_seen / (progress.training_seconds or math.inf),
            "training_seconds": progress.training_seconds,
            "devices": config.trainer.world_size,
            "device_hours": progress.device_seconds / 3600,
            "accelerator": module.trainer.strategy.root_device.type,
            "precision": module.trainer.precision,
            "held_out_fingerprint": data.held_out_fingerprint,
            "data_dirs": config.data.dir,
            "init_from": config.init_from,
            "code": record.code or {},
            "code_changed": record.code_changed,
        }


def _why_early(trainer: Any) -> str | None:
    if trainer.global_step >= trainer.max_steps:
        return None
    timers = [callback for callback in trainer.callbacks if isinstance(callback, Timer)]
    is_out_of_time = any((timer.time_remaining() or 1) <= 0 for timer in timers)
    cause = "trainer.max_time" if is_out_of_time else "a callback"
    return f"{cause} ended it at step {trainer.global_step} of {trainer.max_steps}"


def git_commit() -> str | None:
    """Return the commit of chessexp itself, in a checkout or installed from a git URL."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
        return done.stdout.strip() or None
    installed = next(iter(distributions(name="chessexp")), None)  # None in a bare source tree
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
