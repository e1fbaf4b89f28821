"""Comparing the run in a folder with a wanted one, and choosing the folder for a run."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from chessexp.code_digests import source_file
from chessexp.config.identity import CONTENT_KEYS, Identity, deciding_settings, differences
from chessexp.config.run_config import RunConfig, RunSettings
from chessexp.config.stored import Damaged, read_versioned
from chessexp.errors import ChessexpError
from chessexp.files import write_json
from chessexp.training.run_folder import (
    FORMAT_VERSION,
    RECORD_FILE,
    RunRecord,
    folder_name,
    read_stored_config,
)

# The code that a run of the first release was first reused with, so that later edits are noticed.
ADOPTED_CODE_FILE = ".code.json"
RATE = "optim.lr"
OPTIMISER_MODULE = "chessexp.models.optimizers"


@dataclass
class StoredRun:
    folder: Path
    record: RunRecord

    def differences(self, wanted: Identity) -> list[str]:
        """Return how its settings differ from the wanted ones, apart from the length."""
        stored = self.record.identity
        kept = {RATE: wanted.scratch_lr} if self.began_at_scratch_rate(wanted) else {}
        now = wanted.settings | kept
        if not self.record.is_of_first_release:
            return differences(stored, now)
        # That release's record left out false values, callbacks and more, so its config decides.
        if self._first_config is not None:
            contents = {key: stored[key] for key in CONTENT_KEYS if key in stored}
            stored = deciding_settings(self._first_config, wanted.model_defaults) | contents
            return differences(stored, now)
        return differences(stored, {**wanted.as_first_released, **kept})

    def began_at_scratch_rate(self, wanted: Identity) -> bool:
        """Tell whether it fine-tunes at the rate for random weights, which nobody asked for."""
        if wanted.scratch_lr is None or self.record.identity.get(RATE) != wanted.scratch_lr:
            return False
        run = (read_stored_config(self.folder) or {}).get("run", {})
        return RATE not in (*run.get("stated", ()), *run.get("in_files", ()))

    def has_length(self, wanted: Identity) -> bool:
        if not self.record.is_of_first_release:
            return self.record.length == wanted.length and not self.record.earlier_steps
        config = self._first_config
        return bool(config and config.length() == wanted.length and not self.record.earlier_steps)

    def changed_modules(self, wanted: Identity) -> list[str]:
        """Return the modules whose source differs from that which trained it."""
        if self.record.is_of_first_release and not wanted.fits_first_release:
            return [OPTIMISER_MODULE]
        code = self.code
        if code is None:
            return []
        edited = [name for name in code if wanted.code.get(name, code[name]) != code[name]]
        # Where nothing was edited, a further module of ours is one that was not recorded then.
        added = {name for name in wanted.code.keys() - code if not name.startswith("chessexp.")}
        return edited or sorted(added | (code.keys() - wanted.code.keys()))

    @property
    def code(self) -> dict[str, str] | None:
        if self.record.code is not None:
            return self.record.code
        adopted: dict[str, str] | None = (
            read_versioned(self.folder / ADOPTED_CODE_FILE) or {}
        ).get("code")
        return adopted

    def adopt_code(self, wanted: Identity) -> None:
        if self.code is None and wanted.fits_first_release:
            print(
                f"{self.folder} has no record of its code, so it is taken to be today's. "
                "If the code has changed since, add run.fresh=true.",
                file=sys.stderr,
            )
            with suppress(OSError):  # a read-only copy can still be reused
                stored = {"format_version": FORMAT_VERSION, "code": wanted.code}
                write_json(self.folder / ADOPTED_CODE_FILE, stored)

    @cached_property
    def _first_config(self) -> RunConfig | None:
        stored: Any = read_stored_config(self.folder)
        if stored is None:
            return None
        # That release passed over unknown keys under these, so they changed nothing.
        for group in ("data", "optim", "size"):
            known = RunConfig.model_fields[group].annotation.model_fields  # type: ignore[union-attr]
            stored[group] = {k: v for k, v in stored.get(group, {}).items() if k in known}
        return RunConfig.of(stored | {"judge": None})


def file_names(modules: list[str]) -> list[str]:
    return [str(((path := source_file(name)) and path.resolve()) or name) for name in modules]


class RunFinder:
    """Gives each run a folder under `parent`: the one that holds it already, or a new one."""

    def __init__(self, parent: Path, *, may_write: bool = True) -> None:
        self.parent, self.may_write = parent, may_write
        self._runs = sorted(_runs_in(parent), key=lambda run: -run.record.created)
        self._taken: set[Path] = set()
        self._said: set[str] = set()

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
            self._say(alike[0], wanted, "run.reuse=true keeps what the earlier code trained.")
        else:
            folder = self._unused(f"{stem}-{wanted.hash}")
            if alike:
                remedy = "So it trains again, in a new folder. run.reuse=true keeps the old result."
                self._say(alike[0], wanted, remedy)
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

    def _say(self, stored: StoredRun, wanted: Identity, consequence: str) -> None:
        files = ", ".join(file_names(stored.changed_modules(wanted)))
        if files not in self._said:
            self._said.add(files)
            print(f"{files} changed since {stored.folder} began. {consequence}", file=sys.stderr)


def _name_of(folder: Path) -> str:
    return folder.name.rpartition("-")[0]


def _runs_in(parent: Path) -> Iterator[StoredRun]:
    for path in sorted(parent.glob(f"*/{RECORD_FILE}")):
        with suppress(ChessexpError):  # one damaged folder must not stop the others
            if record := RunRecord.read(path.parent):
                yield StoredRun(path.parent, record)
