"""Digests, and the cache of results that are slow to compute and safe to delete."""

import hashlib
import json
import logging
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.files import atomic_path, write_json

log = logging.getLogger(__name__)

CACHE_FORMAT = 1  # part of every file's name, so no version reads another's files
MOST_ARRAY_BYTES = 8 << 30  # in one folder of `cached_arrays`

Arrays = dict[str, Any]  # NumPy's, which a command's help does not wait to import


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


def cached_arrays(folder: Path, key: Any, compute: Callable[[], Arrays]) -> Arrays:
    """Like `cached`, for large arrays. Of processes that ask at once, only one computes."""
    from chessexp.locks import locked  # the install that only plays has no filelock

    path = cache_file(folder, key).with_suffix(".npz")
    if (arrays := _read_arrays(path)) is not None:
        return arrays
    with ExitStack() as stack:
        with suppress(OSError, ChessexpError):  # without the lock, work is only repeated
            busy = f"Waiting for another process that is computing {path}"
            stack.enter_context(locked(path.with_suffix(".lock"), busy, None, sole_writer=False))
        if (arrays := _read_arrays(path)) is None:
            _write_arrays(path, arrays := compute())
    return arrays


def _read_arrays(path: Path) -> Arrays | None:
    import numpy as np

    try:
        with path.open("rb") as file, np.load(file) as stored:  # a zip file has checksums
            arrays = dict(stored)
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None
    with suppress(OSError):
        os.utime(path)
    return arrays


def _write_arrays(path: Path, arrays: Arrays) -> None:
    """Store the arrays, and delete the least recently used files beyond `MOST_ARRAY_BYTES`."""
    import numpy as np

    try:
        with (
            atomic_path(path) as partial,
            # As np.savez_compressed does, at a level that is several times as fast.
            zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, values, allow_pickle=False)
    except OSError as error:
        _warn_of_unwritable(path.parent, error.strerror)
        return
    with suppress(OSError):  # another process may be deleting too
        total = 0
        for file_path in sorted(path.parent.iterdir(), key=os.path.getmtime, reverse=True):
            if (total := total + file_path.stat().st_size) > MOST_ARRAY_BYTES and file_path != path:
                file_path.unlink()


@cache
def _warn_of_unwritable(folder: Path, cause: str | None) -> None:
    log.warning(
        f"Cannot write to {folder} ({cause}), so each start repeats this work. "
        "Set XDG_CACHE_HOME to a folder that your jobs share."
    )
