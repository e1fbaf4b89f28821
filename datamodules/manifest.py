"""manifest.json: what a prepared set holds, and what it was made from."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from chessexp.caching import digest
from chessexp.config.stored import read_stored
from chessexp.datamodules.schema import ADDED_COLUMNS, FORMAT_VERSION, SPLITS
from chessexp.errors import ChessexpError
from chessexp.files import write_json

MANIFEST_FILE = "manifest.json"  # written last, so a folder that has it is complete
PROGRESS_FILE = "progress.json"  # the same record, of a set that is not finished
JOURNAL_FILE = "progress.jsonl"  # what it lacks: a line is appended whenever shards are finished
READER = 3  # raised whenever the same PGN comes to give other rows
CORRECTED_BY_READER = {
    2: "forfeits, time controls in minutes and some clocks",
    3: "berserks, daily games, FIDE's time controls, Lichess's AI, Latin-1 names and CSV tables",
}

_COUNTS = ("games_read", "games_kept", "positions", "skipped", "skipped_examples")
_REMEDY = "Restore it, or delete the folder and prepare the set again."


@dataclass(frozen=True)
class Shard:
    file: str
    split: str
    games: int
    positions: int
    bytes: int
    digest: str  # of its rows, without `ADDED_COLUMNS`
    added_digest: str = ""  # of those columns, where it has them


@dataclass
class Manifest:
    folder: Path
    source: list[str]
    settings: dict[str, Any]
    games_read: int = 0
    games_kept: int = 0
    positions: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    skipped_examples: dict[str, list[str]] = field(default_factory=dict)
    fingerprint: str = ""  # of the rows, wherever they lie and whatever file they came from
    shards: list[Shard] = field(default_factory=list)
    bookmarks: list[dict[str, Any]] = field(default_factory=list)  # one for each part read
    reader: int = 1  # the `READER` that began the set

    @property
    def has_added_columns(self) -> bool:
        return all(shard.added_digest for shard in self.shards)

    def fingerprint_for(self, columns: Iterable[str]) -> str:
        """Return a digest of the rows, which covers `ADDED_COLUMNS` only for one who reads them.

        So a set that is prepared again, and gains them, is the same data to every other run.
        """
        if set(columns).isdisjoint(ADDED_COLUMNS):
            return self.fingerprint
        digests = self.fingerprint + "".join(shard.added_digest for shard in self.shards)
        return digest(digests.encode(), 16)

    def shard_paths(self, split: str) -> list[Path]:
        return [self.folder / shard.file for shard in self.shards if shard.split == split]

    def split_games(self, split: str) -> int:
        return sum(shard.games for shard in self.shards if shard.split == split)

    def split_positions(self, split: str) -> int:
        return sum(shard.positions for shard in self.shards if shard.split == split)

    def write(self, name: str) -> None:
        record = {"format_version": FORMAT_VERSION, **asdict(self)}
        del record["folder"]
        record["splits"] = {
            split: {"games": self.split_games(split), "positions": self.split_positions(split)}
            for split in SPLITS
        }
        write_json(self.folder / name, record)

    def append_progress(self, first_shard: int, first_bookmark: int) -> None:
        """Record the counts, and the shards and bookmarks from these places on."""
        entry = {name: getattr(self, name) for name in _COUNTS}
        entry["shards"] = first_shard, [asdict(shard) for shard in self.shards[first_shard:]]
        entry["bookmarks"] = first_bookmark, self.bookmarks[first_bookmark:]
        with (self.folder / JOURNAL_FILE).open("ab") as journal:
            journal.write(json.dumps(entry).encode() + b"\n")
            journal.flush()
            os.fsync(journal.fileno())

    def finish(self) -> None:
        """Make the record the folder's manifest. A kill between two steps loses nothing."""
        digests = "".join(shard.split + shard.digest for shard in self.shards)
        self.fingerprint = digest(digests.encode(), 16)
        self.write(PROGRESS_FILE)
        (self.folder / JOURNAL_FILE).unlink(missing_ok=True)
        (self.folder / PROGRESS_FILE).replace(self.folder / MANIFEST_FILE)


def fingerprint_of(manifests: Sequence[Manifest]) -> str:
    if len(manifests) == 1:
        return manifests[0].fingerprint
    joined = " ".join(manifest.fingerprint for manifest in manifests)
    return digest(joined.encode(), 16)


def is_prepared(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).exists()


def read_manifest(folder: str | Path) -> Manifest:
    """Return the manifest of a complete set whose shards are all in place."""
    folder = Path(folder).expanduser()
    if is_prepared(folder):
        return _check_shards(_read_record(folder / MANIFEST_FILE))
    if (folder / PROGRESS_FILE).exists():
        raise ChessexpError(
            f"{folder} is only partly prepared. Repeat its `chessexp prepare` command to finish it."
        )
    raise ChessexpError(
        f"{folder} is not a prepared set: it has no {MANIFEST_FILE}. "
        "Check the path, or give data.source=FILE to prepare games into it."
    )


def resume_progress(folder: Path) -> Manifest:
    """Return the record of an unfinished set, ready to append to. Hold the folder's lock."""
    record, journal = _read_record(folder / PROGRESS_FILE), folder / JOURNAL_FILE
    if journal.exists():
        *lines, unfinished = journal.read_bytes().split(b"\n")
        try:
            for entry in map(json.loads, lines):
                (first_shard, shards), (first_mark, marks) = entry["shards"], entry["bookmarks"]
                record.shards[first_shard:] = [Shard(**shard) for shard in shards]
                record.bookmarks[first_mark:] = marks
                vars(record).update({name: entry[name] for name in _COUNTS})
        except (KeyError, TypeError, ValueError):
            raise ChessexpError(f"{journal} is damaged. {_REMEDY}") from None
        if unfinished:  # cut short by a kill or a full disk
            os.truncate(journal, journal.stat().st_size - len(unfinished))
    return _check_shards(record)


def _read_record(path: Path) -> Manifest:
    manifest = read_stored(path, Manifest, FORMAT_VERSION, remedy=_REMEDY, folder=path.parent)
    if manifest is None:
        raise ChessexpError(f"{path} is missing. {_REMEDY}")
    return manifest


def _check_shards(manifest: Manifest) -> Manifest:
    for shard in manifest.shards:
        file = manifest.folder / shard.file
        if not file.is_file():
            raise ChessexpError(f"The shard {file} is missing. {_REMEDY}")
        if (size := file.stat().st_size) != shard.bytes:
            raise ChessexpError(
                f"The shard {file} is damaged: it has {size:,} bytes, not {shard.bytes:,}. "
                + _REMEDY
            )
    return manifest
