"""Uploading the W&B runs that compute nodes recorded offline."""

import os
import subprocess
import sys
from pathlib import Path

from chessexp.errors import ChessexpError
from chessexp.training.run_folder import LOCK_FILE, is_locked


def unsynced_parts(folder: Path) -> list[Path]:
    """Return the offline records under a study or a run. A resumed run has one for each start."""
    folder = folder.expanduser().resolve()
    patterns = ("wandb/offline-run-*/*.wandb", "*/wandb/offline-run-*/*.wandb")
    records = sorted(path for pattern in patterns for path in folder.glob(pattern))
    if not records:
        raise ChessexpError(
            f"{folder} holds no offline W&B runs. Give a study's or a run's folder."
        )
    training = {path.parents[2] for path in records if is_locked(path.parents[2] / LOCK_FILE)}
    for run in sorted(training):
        print(f"{run.name} is still training, so it is left for next time.", file=sys.stderr)
    return [
        path.parent
        for path in records
        if path.parents[2] not in training and not path.with_suffix(".wandb.synced").exists()
    ]


def sync(parts: list[Path]) -> None:
    from chessexp.training.tracking.wandb_mode import online_obstacle

    os.environ.pop("WANDB_MODE", None)  # often set to offline for a whole cluster
    if obstacle := online_obstacle():
        raise ChessexpError(f"Nothing was uploaded: {obstacle}.")
    # One call, because wandb puts the parts of a run in order.
    command = [sys.executable, "-P", "-m", "wandb", "sync", "--yes", *map(str, parts)]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
    if left := [part for part in parts if not any(part.glob("*.wandb.synced"))]:
        raise ChessexpError(
            f"{len(left)} of {len(parts)} records were not uploaded; wandb's output is above. "
            "The same command tries them again."
        )
