"""Uploading what W&B's server lacks: runs recorded offline, or cut off while online."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from chessexp.errors import ChessexpError
from chessexp.training.run_folder import LOCK_FILE, is_locked
from chessexp.training.tracking.wandb_parts import (
    RECORDS,
    Part,
    deleted_ids,
    parts_to_send,
    successor,
)

# Left to itself, `wandb sync` retries for hours in silence. The user's own variables come first.
_PATIENCE = {
    "WANDB__GRAPHQL_RETRY_MAX": "3",
    "WANDB__FILE_STREAM_RETRY_MAX": "3",
    "WANDB__FILE_STREAM_TIMEOUT_SECONDS": "60",
    "WANDB__FILE_TRANSFER_RETRY_MAX": "3",
}
# WANDB_MODE is often offline for a whole cluster. A shared service would outlive a killed upload.
_NOT_PASSED_ON = ("WANDB_MODE", "WANDB_SERVICE", "WANDB_RUN_ID", "WANDB_SWEEP_ID")
_GAVE_UP = re.compile(r"([^\s/\[]+)\] Fatal error while uploading")


def unsynced_parts(folder: Path) -> list[Path]:
    """Return the records to upload under a study or a run. A resumed run has one for each start."""
    folder = folder.expanduser().resolve()
    runs = [run for run in (folder, *sorted(folder.glob("*/"))) if any(run.glob(RECORDS))]
    if not runs:
        raise ChessexpError(f"{folder} holds no W&B runs. Give a study's or a run's folder.")
    parts = []
    for run in runs:
        if is_locked(run / LOCK_FILE):
            print(f"{run.name} is still training, so it is left for next time.", file=sys.stderr)
        else:
            parts += [part.record.parent for part in parts_to_send(run)]
    return parts


def sync(parts: list[Path]) -> None:
    from chessexp.training.tracking.wandb_mode import online_obstacle

    os.environ.pop("WANDB_MODE", None)
    if obstacle := online_obstacle():
        raise ChessexpError(f"Nothing was uploaded: {obstacle}.")
    records = [Part(record) for folder in parts for record in folder.glob("*.wandb")]
    print(f"Uploading {len(records)} records.", file=sys.stderr)
    upload(records)
    if left := [part for part in records if not part.is_delivered]:
        raise ChessexpError(
            f"{len(left)} of {len(parts)} records were not uploaded; wandb's output is above. "
            "The same command tries them again."
        )


def upload(parts: Sequence[Part], seconds: float | None = None, as_id: str | None = None) -> None:
    """Send the parts, and leave each marked as delivered or not. `seconds` limits an attempt."""
    for part in parts:
        part.mark(delivered=False)
    # One call, because wandb puts the parts of a run in order, and sends several runs at once.
    output = _wandb_sync(
        [*(["--id", as_id] if as_id else []), *(str(part.record) for part in parts)], seconds
    )
    print(output, end="", file=sys.stderr)
    for part in parts:
        if (as_id or part.run_id) in _GAVE_UP.findall(output):  # wandb marks it synced even so
            part.mark(delivered=False)
    for run_id in deleted_ids(output):
        if orphans := [part for part in parts if (as_id or part.run_id) == run_id]:
            print(f"W&B's run {run_id} was deleted; using {successor(run_id)}.", file=sys.stderr)
            upload(orphans, seconds, successor(run_id))


def _wandb_sync(arguments: list[str], seconds: float | None) -> str:
    command = [sys.executable, "-P", "-m", "wandb", "sync", "--yes", "--no-skip-online"]
    variables = {k: v for k, v in (_PATIENCE | os.environ).items() if k not in _NOT_PASSED_ON}
    # A file and not a pipe, which wandb's service would hold open after a timeout.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*command, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=variables,
                timeout=seconds,
                check=False,
            )
        output.seek(0)
        return output.read()
