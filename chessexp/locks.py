"""Locks on folders, which hold between the nodes of a cluster.

A lock has two parts. `flock` ends with its process, but on NFS and Lustre it may fail, or cover
only one node. So the holder also keeps a lease: a marker file beside the lock file, which a thread
renews and which expires once nobody does.
"""

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from filelock import FileLock, LeaseCompromise, SoftFileLease, Timeout
from filelock._identity import owner_is_stale

from chessexp.errors import ChessexpError
from chessexp.files import remove_partial_files

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0
RENEWALS_PER_LEASE = 12
POLL_SECONDS = 0.2
# 524 is the kernel's own ENOTSUPP, which Cray's DVS lets through.
_NO_FLOCK = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, 524}


@contextmanager
def locked(
    path: Path, busy: str, seconds: float | None = 1, *, sole_writer: bool = True
) -> Iterator[None]:
    """Hold the folder of the lock file `path`, until the block ends or this process dies.

    After `seconds`, refuse with the message `busy`; with None, show it and keep waiting. A
    `sole_writer` also deletes what a killed writer left in the folder.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            has_flock = _take_flock(held, path, busy, seconds)
            _take_lease(held, _marker(path), busy, seconds, has_flock)
        except Timeout as error:
            raise ChessexpError(busy) from error
        if sole_writer:
            remove_partial_files(path.parent)
        yield


def is_locked(path: Path) -> bool:
    """Without flock, a holder that was killed on another node counts until its lease expires."""
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0, fallback_to_soft=False):
            if not path.stat().st_size:  # no holder has had to do without flock
                return False
    except Timeout:
        return True
    except OSError:  # no flock, someone else's folder, or a read-only copy
        pass
    with suppress(OSError):
        seen = _read(_marker(path))
        return seen is not None and seen.age < LEASE_SECONDS and not _is_orphan(_marker(path))
    return False


def _take_flock(held: ExitStack, path: Path, busy: str, seconds: float | None) -> bool:
    """Return False where the file system has no flock."""
    lock = FileLock(path, fallback_to_soft=False)  # its fallback never expires on another node
    try:
        # A refusal must outwait the probe of `is_locked`.
        held.enter_context(lock.acquire(timeout=seconds or 0))
    except Timeout:
        if seconds is not None:
            raise
        log.info(busy)
        held.enter_context(lock.acquire(poll_interval=POLL_SECONDS))
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        path.write_text("A holder had no flock: go by the lease.\n")
        return False
    return True


def _take_lease(
    held: ExitStack, marker: Path, busy: str, seconds: float | None, has_flock: bool
) -> None:
    lease = SoftFileLease(
        marker,
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=LEASE_SECONDS / RENEWALS_PER_LEASE,
        on_compromise=None if has_flock else _give_way,
    )
    started, last, expiry = time.monotonic(), None, 0.0
    while True:
        now = time.monotonic()
        if (seen := _read(marker)) is None:
            with suppress(Timeout):
                held.enter_context(lease.acquire(timeout=0))
                return
        elif _is_orphan(marker):
            _remove(marker, seen, now - started)
        elif seen != last:
            if last is None:
                unsure = f"Waiting up to {LEASE_SECONDS:g} s for the lock on {marker.parent}."
                log.info(busy if seconds is None else unsure)
            elif seconds is not None and now - started > seconds:  # renewed, so its holder lives
                raise Timeout(str(marker))
            # Clocks differ between nodes, so even an old marker is watched for some renewals.
            last, expiry = seen, now + LEASE_SECONDS - min(max(seen.age, 0), LEASE_SECONDS * 3 / 4)
        elif now > expiry:
            _remove(marker, seen, now - expiry)
        time.sleep(POLL_SECONDS)


class _Renewal(NamedTuple):
    mtime: float
    owner: bytes

    @property
    def age(self) -> float:
        return time.time() - self.mtime


def _marker(path: Path) -> Path:
    return path.with_name(f"{path.name}.lease")


def _read(marker: Path) -> _Renewal | None:
    with suppress(FileNotFoundError), marker.open("rb") as file:  # NFS caches a plain `stat`
        return _Renewal(os.fstat(file.fileno()).st_mtime, file.read())
    return None


def _is_orphan(marker: Path) -> bool:
    """Tell whether the holder was a process of this machine, and has ended."""
    owner = SoftFileLease(marker).owner
    return owner is not None and owner_is_stale(owner.pid, owner.hostname, owner.start)


def _remove(marker: Path, seen: _Renewal, overdue: float) -> None:
    """filelock's own takeover needs RENAME_EXCHANGE, which neither NFS nor Lustre has.

    Contenders take turns, or one could remove another's new marker. The name of the turn changes
    with time, so one that is killed in here blocks nobody for long.
    """
    turn = marker.with_name(f"{marker.name}.{int(overdue // LEASE_SECONDS)}")
    with suppress(FileExistsError):
        turn.mkdir()
        try:
            if _read(marker) == seen:
                marker.unlink(missing_ok=True)
        finally:
            turn.rmdir()


def _give_way(loss: LeaseCompromise) -> NoReturn:
    """End as if killed: to stop in good order would be to write in another process's folder."""
    log.error(f"{loss.lock_file} was lost while this process stalled. Run the command again.")
    os._exit(1)
