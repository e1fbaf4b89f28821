"""W&B's server: whether it can be used, found out without a prompt, and uploading what it lacks.

W&B keeps one record in the run folder for each start of a run. The server lacks those that were
recorded offline, or cut off while online.
"""

import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import requests
import wandb
from wandb.sdk import wandb_setup

from chessexp.errors import ChessexpError, one_line
from chessexp.locks import is_locked
from chessexp.training.run_folder import LOCK_FILE, SEARCH_FOLDER

log = logging.getLogger(__name__)

# Left to itself, `wandb sync` retries for hours in silence. The user's own variables come first.
_RETRY_LIMITS = {
    "WANDB__GRAPHQL_RETRY_MAX": "3",
    "WANDB__FILE_STREAM_RETRY_MAX": "3",
    "WANDB__FILE_STREAM_TIMEOUT_SECONDS": "60",
    "WANDB__FILE_TRANSFER_RETRY_MAX": "3",
}
# WANDB_MODE is often offline for a whole cluster. A shared service would outlive a killed upload.
_NOT_PASSED_ON = ("WANDB_MODE", "WANDB_SERVICE", "WANDB_RUN_ID", "WANDB_SWEEP_ID")
_GAVE_UP = re.compile(r"([^\s/\[]+)\] Fatal error while uploading")
RECORDS = "wandb/*run-*/*.wandb"
_HEADER_BYTES = 7  # all that a record holds if its process died at once
SECONDS_TO_ANSWER = 5
NOT_LOGGED_IN = "you are not logged in (run `wandb login`)"


def choose_mode(wanted: str) -> str:
    """Return online, offline or disabled for `logger.mode`."""
    if wanted != "auto":
        return wanted
    stated = os.environ.get("WANDB_MODE", "online")
    if stated != "online":
        return "disabled" if stated == "disabled" else "offline"
    return "offline" if online_obstacle() else "online"


def checked_settings() -> wandb.Settings:
    """Return W&B's settings for this process, without starting its service."""
    try:
        return wandb_setup.singleton().settings
    except ValueError as error:
        problem = one_line(error).partition(" For further information")[0]
        raise ChessexpError(f"W&B: {problem}. Correct or unset that WANDB_ variable.") from error


def online_obstacle() -> str | None:
    """Return why W&B cannot be used online, or None if it can."""
    settings = checked_settings()
    # Login's greeting asks the server for a name, and if it is down the exit can hang for ever.
    silent, settings.silent = settings.silent, True
    try:
        if not wandb.login(prompt=False, verify=False):
            return NOT_LOGGED_IN
    except wandb.Error as error:
        return str(error)
    finally:
        settings.silent = silent
    server = settings.base_url
    try:
        status = requests.head(server, timeout=SECONDS_TO_ANSWER).status_code
    except requests.RequestException:
        return f"{server} cannot be reached"
    return f"{server} answers with status {status}" if status in (502, 503, 504) else None


@dataclass(frozen=True)
class Part:
    record: Path  # RUN/wandb/[offline-]run-TIME-ID/run-ID.wandb

    @property
    def run_id(self) -> str:
        return self.record.stem.removeprefix("run-")

    @property
    def is_delivered(self) -> bool:
        if self._marker("synced").exists():  # left by `wandb sync`
            return True
        was_offline = self.record.parent.name.startswith("offline-")
        return not was_offline and not self._marker("undelivered").exists()

    def mark(self, *, delivered: bool) -> None:
        """Note what became of an online part, for which W&B keeps no note of its own."""
        if delivered:
            self._marker("undelivered").unlink(missing_ok=True)
        else:
            self._marker("undelivered").touch()
            self._marker("synced").unlink(missing_ok=True)

    def _marker(self, suffix: str) -> Path:
        return self.record.with_suffix(f".wandb.{suffix}")


def parts_to_send(run_folder: Path) -> list[Part]:
    """Return, oldest first, the parts that the server lacks and all that came after one of them.

    The server keeps the values that reach it last, so a later part has to be sent again.
    """
    records = [path for path in run_folder.glob(RECORDS) if path.stat().st_size > _HEADER_BYTES]
    records.sort(key=lambda path: (re.findall(r"\d+", path.parent.name)[:2], path.stat().st_mtime))
    parts: list[Part] = []
    for part in map(Part, records):
        if not part.is_delivered or any(earlier.run_id == part.run_id for earlier in parts):
            parts.append(part)
    return parts


def deleted_ids(message: str) -> set[str]:
    """Return the runs that the server says were deleted. It never takes such an id again.

    >>> deleted_ids("HTTP 409: run team/chess/4f2a was previously created and deleted; try ...")
    {'4f2a'}
    """
    return set(re.findall(r"([^\s/]+) was previously created and deleted", message))


def successor(run_id: str) -> str:
    """Return the id that replaces a deleted run's. Training and `sync` arrive at the same one.

    >>> successor("4f2a"), successor("4f2a-2")
    ('4f2a-2', '4f2a-3')
    """
    numbered = re.fullmatch(r"(.+)-(\d+)", run_id)
    return f"{numbered[1]}-{int(numbered[2]) + 1}" if numbered else f"{run_id}-2"


def unsynced_parts(folder: Path) -> list[Path]:
    """Return the records to upload under a study or a run. A resumed run has one for each start."""
    folder = folder.expanduser().resolve()
    inside = [*sorted(folder.glob("*/")), *sorted(folder.glob(f"{SEARCH_FOLDER}/*/"))]
    runs = [run for run in (folder, *inside) if any(run.glob(RECORDS))]
    if not runs:
        raise ChessexpError(f"{folder} holds no W&B runs. Give a study's or a run's folder.")
    parts = []
    for run in runs:
        if is_locked(run / LOCK_FILE):
            log.info(f"{run.name} is still training, so it is left for next time.")
        else:
            parts += [part.record.parent for part in parts_to_send(run)]
    return parts


def sync(parts: list[Path]) -> None:
    os.environ.pop("WANDB_MODE", None)
    if obstacle := online_obstacle():
        raise ChessexpError(f"Nothing was uploaded: {obstacle}.")
    records = [Part(record) for folder in parts for record in folder.glob("*.wandb")]
    log.info(f"Uploading {len(records)} records.")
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
    if output:
        log.info(output.rstrip())
    for part in parts:
        if (as_id or part.run_id) in _GAVE_UP.findall(output):  # wandb marks it synced even so
            part.mark(delivered=False)
    for run_id in deleted_ids(output):
        if orphans := [part for part in parts if (as_id or part.run_id) == run_id]:
            log.info(f"W&B's run {run_id} was deleted; using {successor(run_id)}.")
            upload(orphans, seconds, successor(run_id))


def _wandb_sync(arguments: list[str], seconds: float | None) -> str:
    command = [sys.executable, "-P", "-m", "wandb", "sync", "--yes", "--no-skip-online"]
    variables = {k: v for k, v in (_RETRY_LIMITS | os.environ).items() if k not in _NOT_PASSED_ON}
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
