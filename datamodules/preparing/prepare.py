"""From `cfg.data` to folders of shards, prepared once however many jobs ask."""

import glob
import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from chessexp.caching import digest
from chessexp.config.data import DataSettings, PrepareSettings
from chessexp.datamodules.manifest import (
    CORRECTED_BY_READER,
    JOURNAL_FILE,
    MANIFEST_FILE,
    PROGRESS_FILE,
    READER,
    Manifest,
    is_prepared,
    read_manifest,
    resume_progress,
)
from chessexp.datamodules.preparing.blocks import (
    Bookmark,
    SourceChanged,
    is_unchanged,
    read_blocks,
)
from chessexp.datamodules.preparing.pipeline import write_shards
from chessexp.datamodules.preparing.shards import SHARD_NAME
from chessexp.datamodules.preparing.sifting import describe_skips, no_games_error
from chessexp.datamodules.preparing.sources import (
    STANDARD_INPUT,
    Part,
    find_parts,
    source_names,
)
from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError
from chessexp.locks import locked
from chessexp.migrations import FIRST_PREPARE_DEFAULTS
from chessexp.threads import allowed_cores

log = logging.getLogger(__name__)

DEFAULT_ROOT = Path("outputs", "data")
LOCK_FILE = ".lock"
MAX_DEFAULT_THREADS = 8  # more would wait for the one that reads and the one that writes

_ELSEWHERE = "Choose another data.dir, or delete the folder to prepare it afresh."
_UNRECORDED = PrepareSettings().to_dict() | FIRST_PREPARE_DEFAULTS
_warned_folders: set[Path] = set()  # a sweep asks for one set many times


class _Job(NamedTuple):
    """A folder, and what to put in it. One that comes with its manifest is taken as it is."""

    folder: Path
    source: list[str]
    parts: list[Part]
    settings: PrepareSettings
    manifest: Manifest | None = None


def data_folders(data: DataSettings) -> list[Path]:
    """Return the folders that `ensure_prepared` would, checking all that needs no work."""
    return [job.folder for job in _plan(data)]


def ensure_prepared(data: DataSettings | Mapping[str, Any]) -> list[Path]:
    """Return the folders that `cfg.data` names, preparing or finishing one if it needs it."""
    data = DataSettings.of(data)
    jobs = _plan(data)
    threads = data.workers or min(allowed_cores(), MAX_DEFAULT_THREADS)
    manifests = []
    for job in jobs:
        try:
            manifests.append(job.manifest or _ensure(job, threads))
        except SourceChanged:
            raise ChessexpError(
                f"{job.folder} was prepared from other games than {', '.join(job.source)} now "
                f"holds: the source differs or has changed. {_ELSEWHERE}"
            ) from None
    _warn_of_earlier_readers(manifests)
    return [job.folder for job in jobs]


def as_prepared(data: DataSettings, folders: Sequence[Path]) -> DataSettings:
    """Return the settings with each set's under `sets`, and those that all share as its own."""
    sets = [
        {"source": manifest.source, "games": manifest.games_kept} | _UNRECORDED | manifest.settings
        for manifest in map(read_manifest, folders)
    ]
    shared = {key: sets[0][key] for key in _UNRECORDED if all(s[key] == sets[0][key] for s in sets)}
    return data.but(sets=sets, stated=data.stated, **shared)


def _plan(data: DataSettings) -> list[_Job]:
    settings = data.prepare_settings
    folders = _named_folders(data.dir, is_new=data.source is not None)
    source: Any = data.source if data.month is None else _for_month(data.source, data.month)

    if data.month and source == data.source and data.month not in f"{source} {data.dir}":
        raise ChessexpError(
            f"data.month={data.month} would have no effect. Put ${{data.month}} in data.source, "
            "or choose data=lichess."
        )
    if source is None and folders:
        data.check_mix(len(folders))
        manifests = [read_manifest(folder) for folder in folders]
        for manifest in manifests:
            _check_settings(manifest, data.chosen_preparation())
        return [_Job(manifest.folder, [], [], settings, manifest) for manifest in manifests]
    if len(folders) > 1:
        raise ChessexpError(
            "data.source cannot fill several folders. Prepare each data.dir by itself, then list "
            "them with no data.source."
        )

    source = SAMPLE_PATH if source is None else source
    names = source_names(source)
    if folders and is_prepared(folders[0]):
        manifest = read_manifest(folders[0])
        _check_settings(manifest, settings.to_dict())
        if manifest.source == names and not _is_present(source):
            # A dump is deleted once prepared.
            return [_Job(folders[0], names, [], settings, manifest)]
    parts = find_parts(source)
    folder = folders[0] if folders else _default_folder(names, parts, settings)
    if folder.exists() and not folder.is_dir():
        raise ChessexpError(f"data.dir={folder} is a file. Name a folder for the shards.")
    return [_Job(folder, names, parts, settings)]


def _for_month(source: Any, month: str) -> Any:
    """Check the month, and narrow a Hub dataset to it. A dump's URL has it already."""
    if not (date := re.fullmatch(r"(20\d\d)-(0[1-9]|1[0-2])", month)):
        raise ChessexpError(f"data.month={month} is not a month. Write it as 2024-01.")
    if re.fullmatch(r"hf://datasets/[^/]+/[^/]+", str(source)):
        return f"{source}/data/year={date[1]}/month={date[2]}"
    return source


def _named_folders(value: Any, is_new: bool) -> list[Path]:
    if value is None:
        return []
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    folders = [Path(os.path.abspath(path)) for name in names for path in _expand(str(name), is_new)]
    if not names or "" in names or len({folder.resolve() for folder in folders}) < len(folders):
        raise ChessexpError(f"data.dir={value} is empty or repeats a folder. Name each once.")
    return folders


def _expand(name: str, is_new: bool) -> list[str]:
    """Return the folders that a glob matches, sorted. One to be prepared may hold brackets."""
    path = os.path.expanduser(name)
    if os.path.exists(path) or not re.search(r"[*?]" if is_new else r"[*?[]", path):
        return [path]
    if not (matches := sorted(filter(os.path.isdir, glob.glob(path)))):
        raise ChessexpError(
            f"data.dir={name} matches no folder. Check the path of the prepared sets."
        )
    return matches


def _is_present(source: Any) -> bool:
    try:
        return bool(find_parts(source))
    except ChessexpError:
        return False


def _default_folder(names: list[str], parts: Sequence[Part], settings: PrepareSettings) -> Path:
    if any(part.stamp is None for part in parts):
        raise ChessexpError("Games from a pipe have no name. Give data.dir=FOLDER for the shards.")
    # Only what differs from the first defaults, so that no later setting or default renames it.
    chosen = {key: value for key, value in settings.to_dict().items() if value != _UNRECORDED[key]}
    identity = [[Path(part.location).name, part.size] for part in parts]
    if names != [str(SAMPLE_PATH)]:  # the sample is the same wherever it is installed
        identity += [[part.location] for part in parts]
    suffix = digest(json.dumps([identity, chosen], sort_keys=True).encode())
    stem = re.sub(r"[^\w-]+", "_", Path(names[0]).name.split(".")[0]).strip("_")[:60]
    return (DEFAULT_ROOT / f"{stem or 'games'}-{suffix}").absolute()


def _check_settings(record: Manifest, wanted: Mapping[str, Any]) -> None:
    held = _UNRECORDED | record.settings
    for name, value in wanted.items():
        if held[name] != value:
            raise ChessexpError(
                f"{record.folder} was prepared with data.{name}={json.dumps(held[name])}, not "
                f"{json.dumps(value)}. Keep that setting, or give data.source and another data.dir."
            )


def _ensure(job: _Job, threads: int) -> Manifest:
    # A finished folder is never locked, since it may be read-only.
    if not is_prepared(job.folder):
        busy = f"Waiting for another process that is preparing {job.folder}"
        with locked(job.folder / LOCK_FILE, busy, seconds=None):
            if not is_prepared(job.folder):
                return _prepare(job, threads)
    manifest = read_manifest(job.folder)
    _check_settings(manifest, job.settings.to_dict())
    _check_source(manifest, job)
    return manifest


def _warn_of_earlier_readers(manifests: Iterable[Manifest]) -> None:
    stale = [
        manifest
        for manifest in manifests
        if manifest.reader < READER
        and manifest.folder not in _warned_folders
        # Every reader gives the embedded sample the same rows.
        and [Path(name).name for name in manifest.source] != [SAMPLE_PATH.name]
    ]
    if not stale:
        return
    _warned_folders.update(manifest.folder for manifest in stale)
    oldest = min(manifest.reader for manifest in stale)
    log.warning(
        "An earlier version prepared %s%s, and misread %s. Its rows are used as they are. To "
        "correct them, prepare the source again into a new data.dir.",
        stale[0].folder,
        f" and {len(stale) - 1} more" if stale[1:] else "",
        "; ".join(what for reader, what in CORRECTED_BY_READER.items() if reader > oldest),
    )


def _check_source(manifest: Manifest, job: _Job) -> None:
    """Raise `SourceChanged` unless preparing the job afresh would give the same set."""
    bookmarks = [Bookmark(**mark) for mark in manifest.bookmarks]
    stopped_early = manifest.games_kept == job.settings.max_games
    if len(job.parts) < len(bookmarks) or (len(job.parts) > len(bookmarks) and not stopped_early):
        raise SourceChanged
    if all(map(is_unchanged, job.parts, bookmarks)):
        return
    if manifest.source == job.source == [STANDARD_INPUT] and _nothing_is_piped():
        return
    with closing(read_blocks(job.parts[: len(bookmarks)], bookmarks)) as blocks:
        next(blocks, None)


def _nothing_is_piped() -> bool:
    return sys.stdin.isatty() or not sys.stdin.buffer.peek(1)  # type: ignore[union-attr]


def _prepare(job: _Job, threads: int) -> Manifest:
    record = _start_or_resume(job)
    write_shards(job.parts, job.settings, record, threads)
    if not record.games_kept:
        _forget_progress(job.folder)
        raise no_games_error(job.source, record.skipped, record.skipped_examples)
    record.finish()
    skips = describe_skips(record.skipped, record.skipped_examples)
    log.info(
        f"Prepared {job.folder}: kept {record.games_kept:,} of {record.games_read:,} games, "
        f"{record.positions:,} positions" + "".join(f"\n  skipped {skip}" for skip in skips)
    )
    return record


def _forget_progress(folder: Path) -> None:
    for name in (JOURNAL_FILE, PROGRESS_FILE):
        (folder / name).unlink(missing_ok=True)


def _start_or_resume(job: _Job) -> Manifest:
    progress = job.folder / PROGRESS_FILE
    shard_files = [path for path in job.folder.iterdir() if SHARD_NAME.fullmatch(path.name)]
    if shard_files and not progress.exists():
        raise ChessexpError(
            f"{job.folder} holds {shard_files[0].name} but no {MANIFEST_FILE}. {_ELSEWHERE}"
        )
    if progress.exists() and (record := resume_progress(job.folder)).shards:
        _check_settings(record, job.settings.to_dict())
        record.source = job.source
        log.info(f"Continuing {job.folder} after {record.games_read:,} games")
    else:
        _forget_progress(job.folder)
        record = Manifest(job.folder, job.source, job.settings.to_dict(), reader=READER)
        record.write(PROGRESS_FILE)
    recorded = {shard.file for shard in record.shards}
    for path in shard_files:
        if path.name not in recorded:  # put in place a moment before a kill
            path.unlink()
    return record
