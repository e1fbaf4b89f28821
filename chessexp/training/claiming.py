"""Taking a folder for a run: it must hold this run or none, and nothing in it is overwritten."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from chessexp.config.identity import Identity
from chessexp.config.run_config import RunConfig
from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.files import remove_partial_files, write_text
from chessexp.training.run_folder import (
    CONFIG_FILE,
    DIVERGED_FILE,
    RECORD_FILE,
    SUMMARY_FILE,
    RunRecord,
)
from chessexp.training.stored_runs import StoredRun, file_names

MIXED = "mixed"  # in place of a digest: no one version of that module trained the run
_RESULTS = (CONFIG_FILE, SUMMARY_FILE, "model.safetensors", "metrics.csv", "checkpoints")
_ELSEWHERE = "Choose another hydra.run.dir, and add init_from=FOLDER to start from its model."


def new_record(wanted: Identity) -> RunRecord:
    return RunRecord(wanted.settings, length=wanted.length, code=wanted.code, created=time.time())


@dataclass(frozen=True)
class Claim:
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
                f"{', '.join(file_names(changed))} changed since {folder} began. Choose another "
                "hydra.run.dir to train again, or add run.reuse=true to keep that result."
            )
        if self.steps < record.steps:
            raise ChessexpError(
                f"{folder} holds a run of {record.steps} steps, which cannot shrink to "
                f"{self.steps}. Restore its budget, or choose another hydra.run.dir."
            )
        return stored

    def is_finished(self) -> bool:
        stored = self.stored()
        if stored and (diverged := read_versioned(self.folder / DIVERGED_FILE)):
            raise ChessexpError(f"{diverged['message']} run.fresh=true tries these settings again.")
        is_as_long = stored is not None and stored.record.steps == self.steps
        return is_as_long and (self.folder / SUMMARY_FILE).exists()

    def begin(self, config: RunConfig) -> None:
        """Write down whose folder this is. Call it with the folder's lock."""
        if stored := self.stored():
            record = stored.record
            self._note_changed_code(stored)
        else:
            record = new_record(self.wanted)
        if record.steps and self.steps > record.steps:
            print(
                f"Extending the run from {record.steps} to {self.steps} steps. Its first part "
                "followed the shorter schedule, so it will differ from a fresh run of this length.",
                file=sys.stderr,
            )
            record.earlier_steps.append(record.steps)
            (self.folder / SUMMARY_FILE).unlink(missing_ok=True)
        record.steps = self.steps
        remove_partial_files(self.folder / "checkpoints")
        record.write(self.folder)
        text = yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True)
        write_text(self.folder / CONFIG_FILE, text)

    def _note_changed_code(self, stored: StoredRun) -> None:
        if not (changed := stored.changed_modules(self.wanted)):
            return
        files, record = file_names(changed), stored.record
        print(
            f"warning: {', '.join(files)} changed since this run began. It resumes under the "
            "changed code, so its result is of neither version.",
            file=sys.stderr,
        )
        record.code = self.wanted.code | dict.fromkeys(changed, MIXED)
        record.code_changed = sorted({*record.code_changed, *files})
