"""Running a study. Called again, it skips finished jobs and resumes or retries the rest."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig

from chessexp.config.compose import Composer, job_settings, launches_here, resolve, resolving
from chessexp.errors import ChessexpError
from chessexp.files import write_json
from chessexp.studies.sweeping import launchers, planning, slurm
from chessexp.studies.sweeping.jobs import ACTIVE_STATES, ENDED_STATES, Job
from chessexp.studies.sweeping.planning import Plan, viable
from chessexp.studies.sweeping.status import FORMAT_VERSION, STUDY_FILE, format_jobs
from chessexp.studies.sweeping.sweep_file import Sweep, expand
from chessexp.training.claiming import new_record
from chessexp.training.launch import train
from chessexp.training.run_folder import RunRecord, locked

LOCK_FILE = ".study.lock"
SECONDS_TO_WAIT_FOR_A_SUBMITTER = 600


def run_sweep(
    sweep: Sweep,
    overrides: Sequence[str] = (),
    *,
    stages: Sequence[str] = ("train", "judge"),
    config_dir: Path | None = None,
    dry_run: bool = False,
    parallel: int = 1,
    detach: bool = False,
) -> Path:
    """Launch the jobs that are neither finished nor under way, and return the study's folder."""
    variants = expand(sweep, overrides)
    with Composer("train" if "train" in stages else "prepare", config_dir) as composer:
        composed = [composer.compose(variant.lines) for variant in variants]
        first = composed[0]
        study = _study_folder(first)
        on_slurm = slurm.is_launcher(first)
        _check_flags(first, on_slurm, parallel, detach)
        plans = [
            Plan(variant, resolve(job_settings(composed[number], number)))
            for number, variant in enumerate(variants)
        ]
        if on_slurm:
            for plan in plans:
                slurm.adopt_resources(plan.config, first)
        planning.check_plans(plans, stages, here=launches_here(first))
        if "train" in stages and not dry_run and _try_out(plans):
            return study
        jobs = _plan_jobs(plans, stages, study, dry_run)
        if dry_run:
            queue = slurm.queue_of(jobs)
            states = [p.problem or job.state(queue) for p, job in zip(plans, jobs, strict=True)]
            print(f"{len(jobs)} jobs in {study}:")
            for job, state in zip(jobs, states, strict=True):
                print(f"  {job.name}: {state}")
            return study
        if on_slurm:
            slurm.require_commands()
        busy = f"Another process is launching jobs in {study}. Try again when it has done so."
        with locked(study / LOCK_FILE, busy, SECONDS_TO_WAIT_FOR_A_SUBMITTER):
            if "train" in stages:
                _write_study(study, sweep, plans, jobs)
            due = _due_jobs(plans, jobs)
            print(f"{study}: launching {len(due)} of {len(jobs)} jobs.", file=sys.stderr)
            if on_slurm:
                slurm.submit(due, first, composer)
        if not on_slurm:
            launchers.launch(due, first, composer, parallel)
    if on_slurm and not detach:
        slurm.wait_for(jobs)
    _conclude(study, jobs)
    return study


def _study_folder(composed: DictConfig) -> Path:
    if not composed.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise ChessexpError("Only grids can be swept here. For a search, use `wandb agent`.")
    if composed.hydra.sweeper.params:
        raise ChessexpError("Put hydra.sweeper.params under `grid` in a study's YAML instead.")
    if composed.hydra.run.dir != "auto":
        raise ChessexpError("hydra.run.dir names one run. Use hydra.sweep.dir for several jobs.")
    with resolving():
        return Path(composed.hydra.sweep.dir).expanduser().resolve()


def _check_flags(composed: DictConfig, on_slurm: bool, parallel: int, detach: bool) -> None:
    if detach and not on_slurm:
        raise ChessexpError("--detach needs hydra/launcher=slurm. On one machine, use nohup.")
    if parallel > 1 and not launches_here(composed):
        raise ChessexpError("--parallel is for one machine. Set hydra.launcher.array_parallelism.")


def _try_out(plans: Sequence[Plan]) -> bool:
    """Under `trainer.fast_dev_run`, take a few steps of each plan here, and keep nothing."""
    if not any(plan.checked.trainer.fast_dev_run for plan in viable(plans)):
        return False
    for plan in plans:
        if plan.problem:
            raise ChessexpError(plan.problem)
        trainer = plan.checked.trainer
        train(plan.checked.but(trainer=trainer.but(fast_dev_run=trainer.fast_dev_run or True)))
    return True


def _plan_jobs(plans: list[Plan], stages: Sequence[str], study: Path, dry_run: bool) -> list[Job]:
    if "train" in stages:
        planning.attach_data(plans, prepare=not dry_run)
        planning.equalise_budgets(plans)
    jobs = planning.place_jobs(plans, stages, study, may_write=not dry_run)
    if "train" in stages and not dry_run:
        planning.check_filters(
            [p for p, job in zip(plans, jobs, strict=True) if not job.is_trained]
        )
        planning.require_one_viable(plans)
    return jobs


def _write_study(study: Path, sweep: Sweep, plans: Sequence[Plan], jobs: Sequence[Job]) -> None:
    factors = [key for key in plans[0].variant.factors if key != "seed"]
    listed = [plan.variant.factors for plan in plans]
    baseline = {
        key: value
        for key, value in sweep.baselines().items()
        if any(key in levels and levels[key] == value for levels in listed)
    }
    runs = [
        {
            "folder": job.folder.name,
            "name": job.name,
            "overrides": {**plan.variant.factors, "seed": job.config.get("seed")},
        }
        for plan, job in zip(plans, jobs, strict=True)
    ]
    record = {
        "format_version": FORMAT_VERSION,
        "name": jobs[0].config["run"]["study"],
        "description": str(sweep.description).strip(),
        "primary": sweep.primary,
        "purposeful_budgets": len({str(plan.checked.length()) for plan in viable(plans)}) > 1,
        "factors": factors,
        "baseline": baseline,
        "runs": runs,
    }
    write_json(study / STUDY_FILE, record)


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


def _conclude(study: Path, jobs: Sequence[Job]) -> None:
    queue = slurm.queue_of(jobs)
    print(format_jobs(jobs, queue))
    states = Counter(job.state(queue) for job in jobs)
    active = sum(states[state] for state in ACTIVE_STATES)
    if unfinished := len(jobs) - sum(states[state] for state in ENDED_STATES) - active:
        raise ChessexpError(
            f"{unfinished} of {len(jobs)} jobs did not finish. The same command tries them again."
        )
    if "train" in jobs[0].stages:
        print(f"Next: chessexp {'status' if active else 'report'} {study}", file=sys.stderr)
