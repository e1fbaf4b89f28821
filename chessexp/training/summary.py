"""What `summary.json` says about a finished run."""

import json
import math
import shutil
import subprocess
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from chessexp.config.compose import Config
from chessexp.config.stored import read_versioned
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.models.registry import count_parameters
from chessexp.training.callbacks.progress import Progress
from chessexp.training.lightning_module import ChessModule
from chessexp.training.run_folder import FORMAT_VERSION, RECORD_FILE
from chessexp.training.settings import world_size


def summarise(
    config: Config,
    module: ChessModule,
    data: PositionsDataModule,
    progress: Progress,
    resumed_step: int,
) -> dict[str, Any]:
    record = read_versioned(Path(config["run"]["dir"]) / RECORD_FILE) or {}
    metrics = module.latest_metrics
    return {
        "format_version": FORMAT_VERSION,
        "name": config["run"]["name"],
        "study": config["run"]["study"],
        "model": config["model"]["name"],
        "parameters": count_parameters(module.network),
        "seed": config["seed"],
        "steps": module.global_step,
        "train_positions": data.train_positions,
        "positions_seen": module.positions_seen,
        "passes": module.positions_seen / data.train_positions,
        "resumed_from_step": resumed_step,
        "extended_from_steps": record["earlier_steps"],
        "metrics": {name: v if math.isfinite(v) else None for name, v in metrics.items()},
        "positions_per_second": module.positions_seen / progress.training_seconds,
        "training_seconds": progress.training_seconds,
        "devices": world_size(config),
        "device_hours": progress.device_seconds / 3600,
        "accelerator": module.trainer.strategy.root_device.type,
        "precision": module.trainer.precision,
        "data_fingerprint": data.fingerprint,
        "held_out_fingerprint": data.held_out_fingerprint,
        "data_dirs": config["data"]["dir"],
        "init_from": config["init_from"],
        "git_commit": git_commit(),
    }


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
