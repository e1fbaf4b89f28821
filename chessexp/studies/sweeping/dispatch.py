"""Handing the jobs that are due to this machine or to a launcher."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from chessexp.config.compose import Composer, job_settings, launches_here, resolve
from chessexp.errors import ChessexpError
from chessexp.files import write_json
from chessexp.studies.sweeping import launchers, planning, slurm
from chessexp.studies.sweeping.jobs import ACTIVE_STATES, ENDED_STATES, Job
from chessexp.studies.sweeping.planning import Plan
from chessexp.studies.sweeping.slurm_resources import adopt_resources
from chessexp.studies.sweeping.status import STUDY_FILE
from chessexp.studies.sweeping.sweep_file import Variant
from chessexp.training.claiming import new_record
from chessexp.training.run_folder import RunRecord, locked

LOCK_FILE = ".study.lock"
SECONDS_TO_WAIT_FOR_A_SUBMITTER = 600


class Dispatcher:
    """Checks variants, and runs their jobs wherever the first variant's `hydra` settings say."""

    def __init__(self, composer: Composer, composed: DictConfig, parallel: int, detach: bool):
        self.composer, self.composed = composer, composed
        self.parallel, self.detach = parallel, detach
        self.on_slurm = slurm.is_launcher(composed)
        if detach and not self.on_slurm:
            raise ChessexpError("--detach needs hydra/launcher=slurm. On one machine, use nohup.")
        if parallel > 1 and not launches_here(composed):
            raise ChessexpError(
                "--parallel is for one machine. Set hydra.launcher.array_parallelism."
            )

    def plan(
        self, variants: Sequence[Variant], stages: Sequence[str], *, needs_one: bool = True
    ) -> list[Plan]:
        plans = [
            Plan(variant, resolve(job_settings(self.composer.compose(variant.lines), number)))
            for number, variant in enumerate(variants)
        ]
        if self.on_slurm:
            for plan in plans:
                adopt_resources(plan.config, self.composed)
        planning.check_plans(plans, stages, here=launches_here(self.composed), needs_one=needs_one)
        return plans

    def launch(
        self, plans: Sequence[Plan], jobs: Sequence[Job], folder: Path, listing: Any = None
    ) -> None:
        if self.on_slurm:
            slurm.require_commands()
        busy = f"Another process is launching jobs in {folder}. Try again when it has done so."
        with locked(folder / LOCK_FILE, busy, SECONDS_TO_WAIT_FOR_A_SUBMITTER):
            if listing is not None:
                write_json(folder / STUDY_FILE, listing)
            due = _due_jobs(plans, jobs)
            print(f"{folder}: launching {len(due)} of {len(jobs)} jobs.", file=sys.stderr)
            if self.on_slurm:
                slurm.submit(due, self.composed, self.composer)
        if not self.on_slurm:
            launchers.launch(due, self.composed, self.composer, self.parallel)
        elif not self.detach:
            slurm.wait_for(jobs)


def _due_jobs(plans: Sequence[Plan], jobs: Sequence[Job]) -> list[Job]:
    for job in jobs:  # another submitter may have come first, while this one was checking
        if stored := Job.read(job.folder):
            job.slurm_id, job.log = stored.slurm_id, stored.log
    queue = slurm.queue_of(jobs)
    due = []
    for plan, job in zip(plans, jobs, strict=True):
        state = job.state(queue)
        # Prepared data lives elsewhere and may be gone; preparing it again costs nothing if not.
        if state in ACTIVE_STATES or (state in ENDED_STATES and "train" in job.stages):
            continue
        job.slurm_id = None
        if plan.problem is None:
            job.reset()
            if plan.identity and not RunRecord.read(job.folder):  # so that it is found while queued
                new_record(plan.identity).write(job.folder)
            due.append(job)
        else:
            job.fail(plan.problem)
            print(f"{job.name} cannot run: {plan.problem}", file=sys.stderr)
    return due
