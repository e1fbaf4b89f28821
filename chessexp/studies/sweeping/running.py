"""Running a study. Called again, it skips finished jobs and resumes or retries the rest."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from chessexp.config.compose import Composer, job_settings, launches_here, resolve, resolving
from chessexp.config.search import Search
from chessexp.errors import ChessexpError
from chessexp.files import write_json
from chessexp.locks import locked
from chessexp.studies.listing import STUDY_FILE
from chessexp.studies.sweeping import launchers, planning, slurm
from chessexp.studies.sweeping.jobs import ACTIVE_STATES, ENDED_STATES, Job
from chessexp.studies.sweeping.planning import Plan, study_listing, viable
from chessexp.studies.sweeping.slurm import adopt_resources
from chessexp.studies.sweeping.status import format_jobs
from chessexp.studies.sweeping.sweep_file import Sweep, Variant, expand
from chessexp.training.launch import train
from chessexp.training.run_folder import RunRecord
from chessexp.training.stored_runs import new_record

log = logging.getLogger(__name__)

SEARCH_FOLDER = "search"
TRIALS_AT_ONCE_ON_A_CLUSTER = 4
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
            log.info(f"{folder}: launching {len(due)} of {len(jobs)} jobs.")
            if self.on_slurm:
                slurm.submit(due, self.composed, self.composer)
        if not self.on_slurm:
            launchers.launch(due, self.composed, self.composer, self.parallel)
        elif not self.detach:
            slurm.wait_for(jobs)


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
        dispatcher = Dispatcher(composer, composer.compose(variants[0].lines), parallel, detach)
        study, plans = _study_folder(dispatcher.composed), dispatcher.plan(variants, stages)
        if "train" in stages and not dry_run and _try_out(plans):
            return study
        found = None
        if sweep.search and not dry_run:
            best = _search(sweep.search, variants, study / SEARCH_FOLDER, dispatcher)
            found = sweep.search.model_dump(include={"metric", "trials"}) | {"best": best}
            tuned = [variant.with_settings(best[variant.configuration]) for variant in variants]
            plans = dispatcher.plan(tuned, stages)
        jobs = _place(plans, stages, study, dry_run)
        if dry_run:
            _list(study, plans, jobs, sweep.search)
            return study
        listing = study_listing(sweep, plans, jobs, found) if "train" in stages else None
        dispatcher.launch(plans, jobs, study, listing)
    _conclude(study, jobs)
    return study


def _search(
    search: Search, variants: Sequence[Variant], folder: Path, dispatcher: Dispatcher
) -> dict[str, dict[str, Any]]:
    from chessexp.studies.sweeping.searching import find_best

    def run(trials: list[Variant]) -> list[Job | str]:
        plans = dispatcher.plan(trials, ["train"], needs_one=False)
        if not viable(plans):
            log.warning(f"{plans[0].variant.name} cannot run: {plans[0].problem}")
            return [str(plan.problem) for plan in plans]
        jobs = _place(plans, ["train"], folder, dry_run=False)
        dispatcher.launch(plans, jobs, folder)
        return [plan.problem or job for plan, job in zip(plans, jobs, strict=True)]

    if dispatcher.detach:
        raise ChessexpError("A search waits for each round, so it cannot --detach. Use nohup.")
    configurations = len({variant.configuration for variant in variants})
    slots = (
        dispatcher.parallel if launches_here(dispatcher.composed) else TRIALS_AT_ONCE_ON_A_CLUSTER
    )
    at_once = search.at_once or math.ceil(slots / configurations)
    return find_best(search, variants, folder, run, at_once)


def _list(study: Path, plans: Sequence[Plan], jobs: Sequence[Job], search: Search | None) -> None:
    queue = slurm.queue_of(jobs)
    if search:
        print(f"First, {search.trials} trials of {', '.join(search.space)} for each configuration.")
    print(f"{len(jobs)} jobs in {study}:")
    for plan, job in zip(plans, jobs, strict=True):
        print(f"  {job.name}: {plan.problem or ('searched first' if search else job.state(queue))}")


def _study_folder(composed: DictConfig) -> Path:
    if not composed.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise ChessexpError("Hydra's sweepers are not used. Put `search` in a study's YAML.")
    if composed.hydra.sweeper.params:
        raise ChessexpError("Put hydra.sweeper.params under `grid` in a study's YAML instead.")
    if composed.hydra.run.dir != "auto":
        raise ChessexpError("hydra.run.dir names one run. Use hydra.sweep.dir for several jobs.")
    with resolving():
        return Path(composed.hydra.sweep.dir).expanduser().resolve()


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


def _place(plans: list[Plan], stages: Sequence[str], study: Path, dry_run: bool) -> list[Job]:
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
        log.info(f"Next: chessexp {'status' if active else 'report'} {study}")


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
            log.warning(f"{job.name} cannot run: {plan.problem}")
    return due
