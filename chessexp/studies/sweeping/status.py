"""Where each job of a study stands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chessexp.config.stored import read_versioned
from chessexp.errors import ChessexpError
from chessexp.studies.listing import FORMAT_VERSION, STUDY_FILE
from chessexp.studies.sweeping.jobs import JOB_FILE, Job
from chessexp.studies.sweeping.slurm import queue_of
from chessexp.training.run_folder import RECORD_FILE, RunRecord, read_metrics


def list_jobs(folder: Path) -> list[Job]:
    """Return the jobs of a study's folder, or the one of a run's."""
    folder = folder.expanduser().resolve()
    study = read_versioned(folder / STUDY_FILE, FORMAT_VERSION)
    if study is not None:
        names = {folder / run["folder"]: run["name"] for run in study["runs"]}
    else:
        patterns = (JOB_FILE, RECORD_FILE, f"*/{JOB_FILE}", f"*/{RECORD_FILE}")
        found = sorted(path.parent for pattern in patterns for path in folder.glob(pattern))
        names = {place: place.name for place in found}
    if not names:
        raise ChessexpError(f"{folder} holds no jobs. Give the folder of a study or of a run.")
    jobs = [Job.read(place) or Job(place, name, ["train"], {}) for place, name in names.items()]
    if study is not None:
        for job in jobs:
            job.name = names[job.folder]
    return jobs


def study_status(folder: Path) -> list[dict[str, Any]]:
    jobs = list_jobs(folder)
    queue = queue_of(jobs)
    return [describe(job, queue) for job in jobs]


def describe(job: Job, queue: Mapping[str, str]) -> dict[str, Any]:
    state = job.state(queue)
    record = RunRecord.read(job.folder)
    return {
        "name": job.name,
        "state": state,
        "step": int(max((row.get("step", 0) for row in read_metrics(job.folder)), default=0)),
        "steps": (record and record.steps) or None,
        "slurm_id": job.slurm_id,
        "folder": str(job.folder),
        "log": job.log,
        "error": job.error if state == "failed" else None,
    }


def format_jobs(jobs: Sequence[Job], queue: Mapping[str, str]) -> str:
    return format_status([describe(job, queue) for job in jobs])


def format_status(jobs: Sequence[Mapping[str, Any]]) -> str:
    rows = [("job", "state", "step", "slurm", "log")]
    for job in jobs:
        step = f"{job['step']}/{job['steps']}" if job["steps"] else "-"
        rows.append((job["name"], job["state"], step, job["slurm_id"] or "-", job["log"] or "-"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *(f"{job['name']}: {job['error']}" for job in jobs if job["error"])])
