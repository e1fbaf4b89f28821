"""Stored runs: comparing one with a wanted run, finding a run's folder, and claiming it."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from chessexp import migrations
from chessexp.code_digests import CHESSEXP, is_library, source_file
from chessexp.config.data import DataSettings
from chessexp.config.run_config import RunConfig, RunSettings, Size
from chessexp.config.stored import Damaged, read_versioned
from chessexp.config.training import OptimSettings
from chessexp.errors import ChessexpError
from chessexp.files import remove_partial_files, write_json, write_text
from chessexp.training.identity import CONTENT_KEYS, Identity, differences, identity_settings
from chessexp.training.run_folder import (
    CONFIG_FILE,
    DIVERGED_FILE,
    FORMAT_VERSION,
    RECORD_FILE,
    SUMMARY_FILE,
    RunRecord,
    folder_name,
    read_stored_config,
)

log = logging.getLogger(__name__)

# The code that a run without a record of it was first reused with, so that later edits count.
ADOPTED_CODE_FILE = ".code.json"
MIXED = "mixed"  # in place of a digest: no one version of that module trained the run
_RESULTS = (CONFIG_FILE, SUMMARY_FILE, "model.safetensors", "metrics.csv", "checkpoints")
_ELSEWHERE = "Choose another hydra.run.dir, and add init_from=FOLDER to start from its model."


@dataclass
class StoredRun:
    """The run in a folder, in today's terms whichever release stored it."""

    folder: Path
    record: RunRecord

    def differences(self, wanted: Identity) -> list[str]:
        """Return how its settings differ from the wanted ones, apart from the length."""
        kept = {"optim.lr": wanted.scratch_lr} if self.began_at_scratch_rate(wanted) else {}
        stored = self._settings(wanted)
        # A file that it recorded by name is its output, or comes from an earlier release.
        kept |= {key: path for key, path in wanted.paths.items() if stored.get(key) == path}
        return differences(stored, wanted.settings | kept)

    def began_at_scratch_rate(self, wanted: Identity) -> bool:
        rate, recorded = wanted.scratch_lr, self.record.identity
        return rate is not None and migrations.fine_tuned_at_default_rate(
            recorded, self._config or {}, rate
        )

    def has_length(self, wanted: Identity) -> bool:
        length = self.record.length
        if length is None and self._first_config is not None:
            length = self._first_config.length()
        return length == wanted.length and not self.record.earlier_steps

    def changed_modules(self, wanted: Identity) -> list[str]:
        """Return the modules whose source differs from that which trained it."""
        code, now = self._code(wanted), wanted.code
        return [name for name in sorted({*code, *now}) if code.get(name) != now.get(name)]

    def adopt_code(self, wanted: Identity) -> None:
        if self._recorded_code is None and not self.changed_modules(wanted):
            log.info(
                f"{self.folder} has no record of its code, so it is taken to be today's. "
                "If the code has changed since, add run.fresh=true."
            )
            with suppress(OSError):  # a read-only copy can still be reused
                stored = {"format_version": FORMAT_VERSION, "code": wanted.code}
                write_json(self.folder / ADOPTED_CODE_FILE, stored)

    def _settings(self, wanted: Identity) -> dict[str, Any]:
        recorded: dict[str, Any] = migrations.upgrade_targets(self.record.identity)
        if self.record.length is not None:  # until it begins, the files that it names may change
            return recorded if self.record.steps else recorded | self.record.paths
        # The first release recorded too few settings, so its config decides.
        config, unknown = self._first_config, {}
        if config is None:
            config = RunConfig.of(
                migrations.config_from_first_record(recorded, wanted.model_defaults)
            )
            known = (*migrations.FIRST_RELEASE_GROUPS, *CONTENT_KEYS)
            unknown = {k: v for k, v in wanted.settings.items() if k.partition(".")[0] not in known}
        contents = {key: recorded[key] for key in CONTENT_KEYS if key in recorded}
        return identity_settings(config, wanted.model_defaults) | contents | unknown

    def _code(self, wanted: Identity) -> dict[str, str]:
        if (code := self._recorded_code) is None:
            return migrations.first_release_code(
                wanted.code, muon_without_blocks=wanted.muon_without_blocks
            )
        return migrations.upgrade_code(
            code,
            wanted.code,
            trees=lambda name: wanted.sources[name].wider_trees(),
            is_library=lambda name: name not in wanted.sources and is_library(name),
        )

    @property
    def _recorded_code(self) -> dict[str, str] | None:
        if self.record.code is not None:
            return self.record.code
        return (read_versioned(self.folder / ADOPTED_CODE_FILE) or {}).get("code")

    @cached_property
    def _config(self) -> dict[str, Any] | None:
        return read_stored_config(self.folder)

    @cached_property
    def _first_config(self) -> RunConfig | None:
        if self._config is None:
            return None
        known = {
            "data": DataSettings.model_fields,
            "optim": OptimSettings.model_fields,
            "size": Size.model_fields,
        }
        return RunConfig.of(migrations.first_release_config(self._config, known))


def new_record(wanted: Identity) -> RunRecord:
    return RunRecord(
        wanted.settings,
        paths=wanted.paths,
        length=wanted.length,
        code=wanted.code,
        created=time.time(),
    )


def _file_names(modules: list[str]) -> list[str]:
    return [_file_name(name) for name in modules]


def _file_name(module: str) -> str:
    if module == CHESSEXP:
        return "chessexp's training version"
    return str(path.resolve()) if (path := source_file(module)) else module


class RunFinder:
    """Gives each run a folder under `parent`: the one that holds it already, or a new one."""

    def __init__(self, parent: Path, *, may_write: bool = True) -> None:
        self.parent, self.may_write = parent, may_write
        self._runs = sorted(_runs_in(parent), key=lambda run: -run.record.created)
        self._taken: set[Path] = set()
        self._reported: set[str] = set()

    def choose(self, name: str, wanted: Identity, run: RunSettings, *, any_name: bool) -> Path:
        """`any_name` also accepts a folder of another name, as when a study gains a factor."""
        stem = folder_name(name)
        alike = [
            stored
            for stored in ([] if run.fresh else self._runs)
            if stored.folder not in self._taken
            and (any_name or _name_of(stored.folder) == stem)
            and self._is_alike(stored, wanted)
        ]
        alike.sort(key=lambda stored: _name_of(stored.folder) != stem)
        same = [stored for stored in alike if not stored.changed_modules(wanted)]
        if same:
            folder = same[0].folder
            if self.may_write:
                same[0].adopt_code(wanted)
        elif alike and run.reuse:
            folder = alike[0].folder
            self._report_change(
                alike[0], wanted, "run.reuse=true keeps what the earlier code trained."
            )
        else:
            folder = self._unused(f"{stem}-{wanted.hash}")
            if alike:
                remedy = "So it trains again, in a new folder. run.reuse=true keeps the old result."
                self._report_change(alike[0], wanted, remedy)
        self._taken.add(folder)
        return folder

    def _is_alike(self, stored: StoredRun, wanted: Identity) -> bool:
        try:
            return stored.has_length(wanted) and not stored.differences(wanted)
        except ChessexpError:  # its config is damaged, so it cannot be shown to be this run
            return False

    def _unused(self, stem: str) -> Path:
        names = itertools.chain([stem], (f"{stem}.{number}" for number in itertools.count(2)))
        folders = (self.parent / name for name in names)
        known = self._taken | {stored.folder for stored in self._runs}
        return next(f for f in folders if f not in known and not self._is_unreadable(f))

    def _is_unreadable(self, folder: Path) -> bool:
        try:
            RunRecord.read(folder)
        except Damaged:
            return True
        return False

    def _report_change(self, stored: StoredRun, wanted: Identity, consequence: str) -> None:
        files = ", ".join(_file_names(stored.changed_modules(wanted)))
        if files not in self._reported:
            self._reported.add(files)
            log.info(f"{files} changed since {stored.folder} began. {consequence}")


def _name_of(folder: Path) -> str:
    return folder.name.rpartition("-")[0]


def _runs_in(parent: Path) -> Iterator[StoredRun]:
    for path in sorted(parent.glob(f"*/{RECORD_FILE}")):
        with suppress(ChessexpError):  # one damaged folder must not stop the others
            if record := RunRecord.read(path.parent):
                yield StoredRun(path.parent, record)


@dataclass(frozen=True)
class Claim:
    """A folder for a run: it must hold this run or none, and no result in it is overwritten."""

    folder: Path
    wanted: Identity
    steps: int
    reuse: bool = False
    fresh: bool = False

    def stored(self) -> StoredRun | None:
        """Return the run that has begun in the folder, if any, or refuse if it is another."""
        folder, record = self.folder, RunRecord.read(self.folder)
        if record is None:
            for name in _RESULTS:
                if (folder / name).exists():
                    raise ChessexpError(f"{folder} has {name} but no {RECORD_FILE}. {_ELSEWHERE}")
            return None
        stored = StoredRun(folder, record)
        if found := stored.differences(self.wanted):
            shown = "; ".join(found[:3])
            raise ChessexpError(f"{folder} holds a different run: {shown}. {_ELSEWHERE}")
        if not record.steps:
            return None
        if self.fresh:
            raise ChessexpError(
                f"run.fresh=true would overwrite the run in {folder}. "
                "Choose another hydra.run.dir, or leave that out."
            )
        if (changed := stored.changed_modules(self.wanted)) and not self.reuse:
            raise ChessexpError(
                f"{', '.join(_file_names(changed))} changed since {folder} began. Choose another "
                "hydra.run.dir to train again, or add run.reuse=true to keep that result."
            )
        if self.steps != record.steps:
            raise ChessexpError(
                f"{folder} holds a run of {record.steps} steps, not {self.steps}. Restore its "
                "budget, or choose another hydra.run.dir: there, ckpt_path=CHECKPOINT goes on "
                "from one of its checkpoints."
            )
        return stored

    def is_finished(self) -> bool:
        stored = self.stored()
        if stored and (diverged := read_versioned(self.folder / DIVERGED_FILE)):
            raise ChessexpError(f"{diverged['message']} run.fresh=true tries these settings again.")
        return stored is not None and (self.folder / SUMMARY_FILE).exists()

    def begin(self, config: RunConfig) -> None:
        """Write down whose folder this is. Call it with the folder's lock."""
        if stored := self.stored():
            record = stored.record
            self._note_changed_code(stored)
        else:
            record = new_record(self.wanted)
        record.steps = self.steps
        remove_partial_files(self.folder / "checkpoints")
        record.write(self.folder)
        text = yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True)
        write_text(self.folder / CONFIG_FILE, text)

    def _note_changed_code(self, stored: StoredRun) -> None:
        if not (changed := stored.changed_modules(self.wanted)):
            return
        files, record = _file_names(changed), stored.record
        log.warning(
            f"{', '.join(files)} changed since this run began. It resumes under the "
            "changed code, so its result is of neither version."
        )
        record.code = self.wanted.code | dict.fromkeys(changed, MIXED)
        record.code_changed = sorted({*record.code_changed, *files})
