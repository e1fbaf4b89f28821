"""Finding a prepared set again by its fingerprint, after a move or on another machine."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from chessexp.config.data import DataSettings
from chessexp.datamodules.manifest import MANIFEST_FILE, read_manifest
from chessexp.datamodules.preparing.prepare import DEFAULT_ROOT, ensure_prepared
from chessexp.errors import ChessexpError

Record = Mapping[str, Any]


def describe_set(folder: Path, home: Path) -> dict[str, Any]:
    """Return a record by which the set is found again. `home` is the folder that keeps it."""
    manifest = read_manifest(folder)
    made = {key: getattr(manifest, key) for key in ("fingerprint", "source", "settings")}
    return {"folder": str(folder.resolve()), "home": str(home), **made}


def find_set(record: Record, home: Path, places: Sequence[Path] = ()) -> Path | None:
    """Return a folder with the set's rows: among `places`, where it was, or nearby."""
    roots = (*places, DEFAULT_ROOT, home, home.parent, Path())
    nearby = (
        manifest.parent
        for depth in ("*", "*/*")
        for root in roots
        for manifest in sorted(root.glob(f"{depth}/{MANIFEST_FILE}"))
    )
    for folders in (places, _after_move(record["folder"], record, home), nearby):
        for folder in folders:
            if _fingerprint(folder) == record["fingerprint"]:
                return folder.resolve()
    return None


def recover_sets(
    records: Sequence[Record], home: Path, given: DataSettings, *, prepare: bool
) -> dict[str, str]:
    """Return each set's folder by its fingerprint, preparing a set again if only its games remain.

    `given.dir` and `given.source` are where the user says that the data now is.
    """
    named = [given.dir] if isinstance(given.dir, str) else given.dir or []
    places, found = [Path(name).resolve() for name in named], {}
    for record in records:
        folder = find_set(record, home, places)
        source = given.source or _local_source(record, home)
        if prepare and source and (folder is None or given.source):
            empty = [place for place in places if not place.exists()]
            data = {**record["settings"], "source": source, "dir": empty[0] if empty else None}
            places += ensure_prepared(data)
            folder = find_set(record, home, places)
        if folder is None:
            hint = "" if prepare else ", without --dry-run"
            raise ChessexpError(
                f"{home} needs the prepared set {record['folder']} (fingerprint "
                f"{record['fingerprint']}, from {', '.join(record['source'])}), and no set here "
                f"has the same games. Give data.dir=FOLDER, or data.source=FILE{hint}."
            )
        found[record["fingerprint"]] = str(folder)
    used = [Path(folder) for folder in found.values()]
    if places and not any(folder.is_relative_to(place) for folder in used for place in places):
        raise ChessexpError(
            f"{places[0]} holds other games than those of {home}, which are in "
            f"{', '.join(found.values())}. For a study of other games, run its study file."
        )
    return found


def _after_move(path: str, record: Record, home: Path) -> Iterator[Path]:
    """Yield where a path is if it moved together with `home`, and if it stayed."""
    yield Path(os.path.normpath(home / os.path.relpath(path, record["home"])))
    yield Path(path)


def _local_source(record: Record, home: Path) -> list[str] | None:
    files = [
        next(filter(Path.exists, (*_after_move(name, record, home), Path(Path(name).name))), None)
        for name in record["source"]
    ]
    return None if None in files else [str(file) for file in files]


def _fingerprint(folder: Path) -> str | None:
    with suppress(ChessexpError, OSError):  # a folder nearby may hold anything
        return read_manifest(folder).fingerprint
    return None
