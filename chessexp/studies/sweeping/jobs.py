"""One job of a study: what it must do, how far it has got, and doing it.

A job's settings are written to its folder when it is launched, so editing YAML while it waits in
a queue does not change it. `python -m chessexp.studies.sweeping.jobs FOLDER` runs it.
"""

import json
import logging
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from chessexp import migrations
from chessexp.config.compose import Config
from chessexp.config.judging import JudgeSettings
from chessexp.config.stored import read_stored
from chessexp.errors import ChessexpError, exit_on_error, one_line
from chessexp.files import write_json, write_text
from chessexp.locks import is_locked, locked
from chessexp.startup import collect_garbage_less_often, show_messages
from chessexp.training import run_folder
from chessexp.training.processes import die_with_parent, external_rank

log = logging.getLogger(f"{__package__}.jobs")  # `__name__` is "__main__" in a job's process

FORMAT_VERSION = 1
JOB_FILE = "job.json"
LOG_FILE = "job.log"
ERROR_FILE = "error.txt"
DONE_FILE = ".job-done"
LOCK_FILE = ".job.lock"
ACTIVE_STATES = ("queued", "running")
ENDED_STATES = ("finished", "diverged")


@dataclass
class Job:
    folder: Path
    name: str
    stages: list[str]  # prepare; or train, and perhaps judge; or for a reference, only judge
    config: Config
    slurm_id: str | None = None
    log: str | None = None
    judging_code: dict[str, str] = field(default_factory=dict)  # of a user's measures and columns

    @classmethod
    def read(cls, folder: Path) -> "Job | None":
        return read_stored(folder / JOB_FILE, cls, FORMAT_VERSION, folder=folder)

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
    def has_diverged(self) -> bool:
        return (self.folder / run_folder.DIVERGED_FILE).exists()

    @property
    def is_finished(self) -> bool:
        if self.stages == ["train"]:
            return self.is_trained
        return self._has_done_what_is_asked() and (self.is_trained or "train" not in self.stages)

    def state(self, queue: Mapping[str, str]) -> str:
        """Return what the folder and SLURM's queue (job id -> state) say about the job."""
        if self.is_finished:
            return "finished"
        if self.has_diverged:
            return "diverged"
        if any(is_locked(self.folder / n) for n in (LOCK_FILE, run_folder.LOCK_FILE)):
            return "running"
        if self.slurm_id is not None and self.slurm_id in queue:
            return "running" if queue[self.slurm_id] == "RUNNING" else "queued"
        if self.error is not None:
            return "failed"
        if self.is_trained:
            return "unjudged"
        record = run_folder.RunRecord.read(self.folder)
        return "interrupted" if record and record.steps else "pending"

    def run(self) -> bool:
        """Do the stages that remain. A failure goes to the log and `error.txt`, and gives False."""
        if external_rank():  # the first rank does all but the training itself
            return self._attempt()
        busy = f"Another process is already running {self.folder}."
        # The launcher may still be writing the job's SLURM id.
        with locked(self.folder / LOCK_FILE, busy, sole_writer=False):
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
            log.error(message)
            if self.has_diverged:  # a result, and no failure of the job
                return True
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

            # The folder was chosen at the launch, so it is kept if the code has changed since.
            placed = {"dir": str(self.folder), "reuse": True, "fresh": False}
            train(self.config | {"run": self.config["run"] | placed})
        if external_rank():
            return
        if "judge" in self.stages:
            from chessexp.studies.judging import judge_reference, judge_run

            if "train" in self.stages:
                judge_run(self.folder, self.config["judge"] or {})
            else:
                judge_reference(self.config["player"], self.folder, self.config["judge"])
        request = [self.stages, self.config.get("judge"), self.judging_code]
        write_text(self.folder / DONE_FILE, json.dumps(request))

    def _has_done_what_is_asked(self) -> bool:
        try:
            stored = json.loads((self.folder / DONE_FILE).read_bytes())
            stages, judge, code = migrations.upgrade_done_request(stored)
            done, asked = JudgeSettings.of(judge), JudgeSettings.of(self.config.get("judge"))
            is_judged_alike = done.request() == asked.request()
        except (FileNotFoundError, TypeError, ValueError):
            return False
        return is_judged_alike and (stages, code) == (self.stages, self.judging_code)


def run_job(folder: Path) -> bool:
    job = Job.read(folder)
    if job is None:
        raise ChessexpError(f"{folder} has no {JOB_FILE}. Launch the study again.")
    return job.run()


if __name__ == "__main__":
    die_with_parent()
    show_messages()
    collect_garbage_less_often()
    with exit_on_error():
        sys.exit(0 if run_job(Path(sys.argv[1])) else 1)
