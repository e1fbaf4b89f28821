"""A study as SLURM job arrays: submitting them, and what the queue says."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import cast

from omegaconf import DictConfig, OmegaConf

from chessexp.config.compose import Composer, Config, resolving
from chessexp.errors import ChessexpError
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.slurm_resources import job_shape, request

LONGEST_PAUSE_SECONDS = 30  # between looks at the queue, which the whole cluster shares


def is_launcher(composed: DictConfig) -> bool:
    return bool(composed.hydra.launcher._target_.endswith(".SlurmLauncher"))


def require_commands() -> None:
    if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
        raise ChessexpError(
            "SLURM's commands are not on PATH. Run this on a login node, or drop hydra/launcher."
        )


def submit(jobs: Sequence[Job], composed: DictConfig, composer: Composer) -> None:
    """Submit one array for each shape of job, and note each job's id and log in its folder."""
    from chessexp.studies.sweeping.slurm_launcher import ArrayLauncher

    with resolving():
        settings = cast(Config, OmegaConf.to_container(composed.hydra.launcher, resolve=True))
    del settings["_target_"]
    arrays: dict[tuple[int, int, int], list[Job]] = {}
    for job in jobs:
        arrays.setdefault(job_shape(job), []).append(job)
    for (nodes, tasks, gpus), members in arrays.items():
        asked = settings | request((nodes, tasks, gpus), settings)
        ArrayLauncher(**asked).submit(members, composed, composer)
        print(
            f"Submitted {len(members)} jobs as {str(members[0].slurm_id).partition('_')[0]}: "
            f"{nodes} nodes each, with {tasks} tasks and {gpus or 'no'} GPUs "
            f"a node, for {settings['timeout_min']} minutes at a time.",
            file=sys.stderr,
        )


def queue_of(jobs: Sequence[Job]) -> dict[str, str]:
    """Return job id -> state for the user's queue, if any of these jobs may be in it."""
    if not any(job.slurm_id and not job.is_finished for job in jobs) or not shutil.which("squeue"):
        return {}
    command = [
        "squeue",
        "--noheader",
        "--array",
        "--all",
        f"--user={os.getuid()}",
        "--format=%i %T",
    ]
    # Defaults such as SQUEUE_PARTITION would hide jobs, which would then be submitted twice.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise ChessexpError(f"squeue failed: {done.stderr.strip()}. Try again when SLURM answers.")
    return dict(line.split() for line in done.stdout.splitlines())


def wait_for(jobs: Sequence[Job]) -> None:
    print(
        "Waiting for SLURM. Ctrl-C or a lost connection leaves the jobs running.", file=sys.stderr
    )
    shown: dict[str, str] = {}
    started = time.monotonic()
    while True:
        queue = queue_of(jobs)
        for job in jobs:
            if shown.get(job.name) != (state := job.state(queue)):
                shown[job.name] = state
                print(f"{job.name}: {state}", file=sys.stderr)
        if not any(job.slurm_id in queue for job in jobs):
            return
        time.sleep(min(LONGEST_PAUSE_SECONDS, 1 + (time.monotonic() - started) / 20))
