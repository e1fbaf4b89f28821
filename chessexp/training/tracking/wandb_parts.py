"""The records that W&B keeps in a run folder, one for each start, and which the server lacks."""

import re
from dataclasses import dataclass
from pathlib import Path

RECORDS = "wandb/*run-*/*.wandb"
_HEADER_BYTES = 7  # all that a record holds if its process died at once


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
