"""manifest.json: what a prepared set holds, and what it was made from."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from chessexp.config.stored import read_stored
from chessexp.datamodules.schema import FORMAT_VERSION, SPLITS
from chessexp.errors import ChessexpError
from chessexp.files import write_json

MANIFEST_FILE = "manifest.json"  # written last, so a folder that has it is complete
PROGRESS_FILE = "progress.json"  # the same record, of the shards finished so far
READER = 3  # raised whenever the same PGN comes to give other rows


@dataclass(frozen=True)
class Shard:
    file: str
    split: str
    games: int
    positions: int
    bytes: int
    digest: str  # of its rows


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


def is_prepared(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).exists()


def read_manifest(folder: str | Path) -> Manifest:
    """Return the manifest of a complete set whose shards are all in place."""
    folder = Path(folder).expanduser()
    if is_prepared(folder):
        return read_record(folder / MANIFEST_FILE)
    if (folder / PROGRESS_FILE).exists():
        raise ChessexpError(
            f"{folder} is only partly prepared. Repeat its `chessexp prepare` command to finish it."
        )
    raise ChessexpError(
        f"{folder} is not a prepared set: it has no {MANIFEST_FILE}. "
        "Check the path, or give data.source=FILE to prepare games into it."
    )


def read_record(path: Path) -> Manifest:
    """Read a manifest or a record of progress, and check it against the files beside it."""
    remedy = "Restore it, or delete the folder and prepare the set again."
    manifest = read_stored(path, Manifest, FORMAT_VERSION, remedy=remedy, folder=path.parent)
    if manifest is None:
        raise ChessexpError(f"{path} is missing. {remedy}")
    for shard in manifest.shards:
        file = manifest.folder / shard.file
        if not file.is_file():
            raise ChessexpError(f"The shard {file} is missing. {remedy}")
        if (size := file.stat().st_size) != shard.bytes:
            raise ChessexpError(
                f"The shard {file} is damaged: it has {size:,} bytes, not {shard.bytes:,}. {remedy}"
            )
    return manifest
