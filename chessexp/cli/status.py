"""`chessexp status`"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chessexp.cli.flags import Json
from chessexp.formatting import format_table, print_json


def status(folder: Path, /, *, json: Json = False) -> None:
    """List the jobs of a study, with their state and log.

    example: chessexp status outputs/winner_only

    :param folder: a study's folder, or a run's
    """
    from chessexp.studies.sweeping.study_folder import study_status

    jobs = study_status(folder)
    if json:
        print_json({"jobs": jobs})
    else:
        print_jobs(jobs)


def print_jobs(jobs: Sequence[Mapping[str, Any]]) -> None:
    rows = []
    for job in jobs:
        step = f"{job['step']}/{job['steps']}" if job["steps"] else "-"
        rows.append((job["name"], job["state"], step, job["slurm_id"] or "-", job["log"] or "-"))
    print(format_table(("job", "state", "step", "slurm", "log"), rows))
    for job in jobs:
        if job["error"]:
            print(f"{job['name']}: {job['error']}")
