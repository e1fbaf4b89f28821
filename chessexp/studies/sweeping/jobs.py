"""One job of a study: what it must do, how far it has got, and doing it.

A job's settings are written to its folder when it is launched, so editing YAML while it waits in
a queue does not change it. `python -m chessexp.studies.sweeping.jobs FOLDER` runs it.
"""

import json
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from chessexp.config.compose import Config
from chessexp.errors import ChessexpError, exit_on_error, one_line
from chessexp.files import write_json, write_text
from chessexp.training import run_folder
from chessexp.training.processes import die_with_parent, external_rank

FORMAT_VERSION = 1
JOB_FILE = "job.json"
LOG_FILE = "job.log"
ERROR_FILE = "error.txt"
DONE_FILE = ".job-done"
LOCK_FILE = ".job.lock"
ACTIVE_STATES = ("queued", "running")


@dataclass
class Job:
    folder: Path
    name: str
    stages: list[str]  # prepare; or train, and perhaps judge
    config: Config
    slurm_id: str | None = None
    log: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "Job | None":
        stored = run_folder.read_versioned(folder / JOB_FILE, FORMAT_VERSION)
        if stored is None:
            return None
        keys = ("name", "stages", "config", "slurm_id", "log")
        return cls(folder, **{key: stored[key] for key in keys})

    def write(self) -> None:
        stored = {key: value for key, value in vars(self).items() if key != "folder"}
        write_json(self.folder / JOB_FILE, {"format_version": FORMAT_VERSION, **stored})

    def reset(self) -> None:
        """Forget the last attempt's outcome, and store the settings for the next."""
        for name in (ERROR_FILE, DONE_FILE):
            (self.folder / name).unlink(missing_ok=True)
        self.write()

    def fail(self, message: str) -> None:
        write_text(self.folder / ERROR_FILE, message + "\n")

    @property
    def error(self) -> str | None:
        path = self.folder / ERROR_FILE
        return path.read_text("utf-8", errors="replace").strip() if path.exists() else None

    @property
    def is_trained(self) -> bool:
        return (self.folder / run_folder.SUMMARY_FILE).exists()

    @property
    def is_finished(self) -> bool:
        if self.stages == ["train"]:
            return self.is_trained
        done = self.folder / DONE_FILE
        asked = done.exists() and done.read_text(errors="replace") == self._request()
        return asked and (self.is_trained or "train" not in self.stages)

    def state(self, queue: Mapping[str, str]) -> str:
        """Return what the folder and SLURM's queue (job id -> state) say about the job."""
        if self.is_finished:
            return "finished"
        if any(run_folder.is_locked(self.folder / n) for n in (LOCK_FILE, run_folder.LOCK_FILE)):
            return "running"
        if self.slurm_id is not None and self.slurm_id in queue:
            return "running" if queue[self.slurm_id] == "RUNNING" else "queued"
        if self.error is not None:
            return "failed"
        if self.is_trained:
            return "unjudged"
        return "interrupted" if (self.folder / run_folder.RECORD_FILE).exists() else "pending"

    def run(self) -> bool:
        """Do the stages that remain. A failure goes to the log and `error.txt`, and gives False."""
        if external_rank():  # the first rank does all but the training itself
            return self._attempt()
        busy = f"Another process is already running {self.folder}."
        with run_folder.locked(self.folder / LOCK_FILE, busy):
            (self.folder / ERROR_FILE).unlink(missing_ok=True)
            return self._attempt()

    def _attempt(self) -> bool:
        try:
            self._do_stages()
        except Exception as error:
            message = one_line(error)
            if not isinstance(error, ChessexpError | OSError):
                traceback.print_exc()
                message = f"{type(error).__name__}: {message}"
            print(f"error: {message}", file=sys.stderr)
            self.fail(message)
            return False
        return True

    def _do_stages(self) -> None:
        # Imported by stage: preparing needs no torch, and judging no Lightning.
        if "prepare" in self.stages:
            from chessexp.datamodules.preparing.prepare import ensure_prepared

            ensure_prepared(self.config["data"])
        if "train" in self.stages and not self.is_trained:
            from chessexp.training.launch import train

            train({**self.config, "run": {**self.config["run"], "dir": str(self.folder)}})
        if external_rank():
            return
        if "judge" in self.stages:
            from chessexp.studies.judging.examiner import judge_run

            judge_run(self.folder, self.config["judge"] or {})
        write_text(self.folder / DONE_FILE, self._request())

    def _request(self) -> str:
        return json.dumps([self.stages, self.config.get("judge")], sort_keys=True)


def run_job(folder: Path) -> bool:
    job = Job.read(folder)
    if job is None:
        raise ChessexpError(f"{folder} has no {JOB_FILE}. Launch the study again.")
    return job.run()


if __name__ == "__main__":
    die_with_parent()
    with exit_on_error():
        sys.exit(0 if run_job(Path(sys.argv[1])) else 1)
