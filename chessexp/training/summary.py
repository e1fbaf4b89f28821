"""What `summary.json` says about a finished run."""

import json
import math
import shutil
import subprocess
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import Timer

from chessexp.config.run_config import RunConfig
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.models.registry import count_parameters
from chessexp.training.callbacks.progress import Progress
from chessexp.training.lightning_module import ChessModule
from chessexp.training.run_folder import FORMAT_VERSION, RunRecord


def summarise(
    config: RunConfig | Mapping[str, Any],
    module: ChessModule,
    data: PositionsDataModule,
    progress: Progress,
    resumed_step: int,
) -> dict[str, Any]:
    config = RunConfig.of(config)
    record = RunRecord.read(config.folder) or RunRecord({})
    return {
        "format_version": FORMAT_VERSION,
        "name": config.run.name,
        "study": config.run.study,
        "model": config.model.name,
        "parameters": count_parameters(module.network),
        "steps": module.global_step,
        **_facts(config.seed, module, data),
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


def provenance(config: RunConfig, module: ChessModule, data: PositionsDataModule) -> dict[str, Any]:
    """Return how a model was made. It has no paths, since a model file is made to be shared."""
    return _facts(config.seed, module, data) | {
        "optim": config.optim.to_dict(),
        "filter": config.data.filter.to_dict(),
        "mix": config.data.mix,
        "batch_size": module.batch_size,
    }


def _facts(seed: int, module: ChessModule, data: PositionsDataModule) -> dict[str, Any]:
    metrics = module.latest_metrics
    return {
        "seed": seed,
        "train_positions": data.train_positions,
        "positions_seen": module.positions_seen,
        "metrics": {name: v if math.isfinite(v) else None for name, v in metrics.items()},
        "data_fingerprint": data.fingerprint,
        "git_commit": git_commit(),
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
    origin = json.loads(distribution("chessexp").read_text("direct_url.json") or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
