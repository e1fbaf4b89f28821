"""Digests, and the cache of results that are slow to compute and safe to delete."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from chessexp.files import write_json

CACHE_FORMAT = 1  # part of every file's name, so no version reads another's files


def user_cache(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "chessexp" / name


def cache_file(folder: Path, *question: Any) -> Path:
    """Return the file for everything that determines an answer."""
    return folder / f"{digest(json.dumps([CACHE_FORMAT, *question]).encode(), 32)}.json"


def digest(content: bytes, length: int = 8) -> str:
    """Return the first `length` hex digits of the SHA-256."""
    return hashlib.sha256(content).hexdigest()[:length]


def digest_file(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except FileNotFoundError:
        return None


def read_cached(path: Path) -> Any:
    """Return what is stored, or None if it is missing or damaged."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def write_cached(path: Path, value: Any) -> None:
    with suppress(OSError):  # a read-only home, as on many clusters, costs only time
        write_json(path, value)


def cached(folder: Path, key: Any, compute: Callable[[], Any]) -> Any:
    """Return the JSON value stored for `key`, which holds all that it depends on, or compute it."""
    path = cache_file(folder, key)
    if (value := read_cached(path)) is None:
        write_cached(path, value := compute())
    return value
