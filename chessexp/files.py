"""Atomic writes, so that a reader never sees part of a file, and locks on folders."""

import json
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError

log = logging.getLogger(__name__)

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json_text(value))


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def remove_partial_files(folder: Path) -> None:
    """Delete what a killed writer left. Call it only while holding the folder's lock."""
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        partial.unlink(missing_ok=True)


@contextmanager
def locked(
    path: Path, busy: str, seconds: float | None = 1, *, sole_writer: bool = True
) -> Iterator[None]:
    """Hold the folder of the lock file `path`. The system releases it if this process dies.

    After `seconds`, refuse with the message `busy`; with None, show it and keep waiting. A
    `sole_writer` also deletes what a killed writer left in the folder.
    """
    from filelock import FileLock, Timeout  # the install that only plays does without it

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=seconds or 0)  # a refusal must outwait the probe of `is_locked`
    except Timeout as error:
        if seconds is not None:
            raise ChessexpError(busy) from error
        log.info(busy)
        lock.acquire(poll_interval=0.2)
    try:
        if sole_writer:
            remove_partial_files(path.parent)
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    from filelock import FileLock, Timeout

    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # someone else's folder, or a read-only copy
        return False
