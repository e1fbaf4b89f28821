"""Running a study. Called again, it skips finished jobs and resumes or retries the rest."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from chessexp.config.compose import Composer, job_settings, launches_here, resolve, resolving
from chessexp.config.ignored import refuse_ignored
from chessexp.config.search import Search
from chessexp.errors import ChessexpError, UnfinishedJobs, one_line
from chessexp.locks import locked
from chessexp.studies.listing import STUDY_FILE
from chessexp.studies.sweeping import launchers, planning, slurm
from chessexp.studies.sweeping.jobs import ACTIVE_STATES, ENDED_STATES, Job
from chessexp.studies.sweeping.planning import Budgets, Plan, viable
from chessexp.studies.sweeping.slurm import adopt_resources
from chessexp.studies.sweeping.study_folder import (
    CONFIG_COPY,
    Definition,
    StudyFolder,
    describe,
    study_status,
)
from chessexp.studies.sweeping.sweep_file import Command, Sweep, Variant, expand, load_sweep
from chessexp.training.launch import train
from chessexp.training.run_folder import SEARCH_FOLDER, RunRecord
from chessexp.training.stored_runs import new_record

log = logging.getLogger(__name__)

TRIALS_AT_ONCE_ON_A_CLUSTER = 4
LOCK_FILE = ".study.lock"
SECONDS_TO_WAIT_FOR_A_SUBMITTER = 600
_NOT_FRESH = "run.fresh=false"


class Dispatcher:
    """Checks variants, and runs their jobs wherever the first variant's `hydra` settings say."""

    def __init__(self, composer: Composer, composed: DictConfig, parallel: int, detach: bool):
        self.composer, self.composed = composer, composed
        self.parallel, self.detach = parallel, detach
        self.locate_data: Callable[[Plan], None] = lambda plan: None
        self.on_slurm = slurm.is_launcher(composed)
        if detach and not self.on_slurm:
            raise ChessexpError("--detach needs hydra/launcher=slurm. On one machine, use nohup.")
        if parallel > 1 and not launches_here(composed):
            raise ChessexpError(
                "--parallel is for one machine. Set hydra.launcher.array_parallelism."
            )

    def plan(
        self, variants: Sequence[Variant], stages: Sequence[str], *, asked: bool = True
    ) -> list[Plan]:
        """A run that is not `asked` for is planned only to find it, so it raises nothing."""
        plans = []
        for number, variant in enumerate(variants):
            try:
                composed = self.composer.compose(variant.lines + ([] if asked else [_NOT_FRESH]))
                choices = dict(composed.hydra.runtime.choices)
                plan = Plan(variant, resolve(job_settings(composed, number)), choices)
                self.locate_data(plan)
                if self.on_slurm:
                    adopt_resources(plan.config, self.composed)
            except ChessexpError as error:
                if asked:
                    raise
                plan = Plan(variant, {}, {}, one_line(error))
            plans.append(plan)
        checked = stages if asked else ["train"]
        planning.check_plans(plans, checked, here=launches_here(self.composed))
        return plans

    def launch(
        self, jobs: dict[Plan, Job], folder: Path, record: Callable[[], None] = lambda: None
    ) -> None:
        """`record` writes the listing, while no other command can."""
        if self.on_slurm:
            slurm.require_commands()
        with _launch_lock(folder):
            record()
            due = _due_jobs(jobs)
            log.info(f"{folder}: launching {len(due)} of {len(jobs)} jobs.")
            if self.on_slurm:
                slurm.submit(due, self.composed, self.composer)
        if not self.on_slurm:
            launchers.launch(due, self.composed, self.composer, self.parallel)
        elif not self.detach:
            slurm.wait_for(list(jobs.values()))


def _launch_lock(folder: Path) -> AbstractContextManager[None]:
    busy = f"Another process is launching jobs in {folder}. Try again when it has done so."
    return locked(folder / LOCK_FILE, busy, SECONDS_TO_WAIT_FOR_A_SUBMITTER)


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
    outcome = run_study(
        sweep, overrides, stages, config_dir, dry_run=dry_run, parallel=parallel, detach=detach
    )
    return Path(outcome["folder"])


def run_study(
    study: Sweep | str | Path,
    overrides: Sequence[str] = (),
    stages: Sequence[str] = ("train", "judge"),
    config_dir: Path | None = None,
    *,
    dry_run: bool = False,
    parallel: int = 1,
    detach: bool = False,
) -> dict[str, Any]:
    """Run a study, its file or its folder, and return its `folder` and the state of its `jobs`."""
    stored, places = None, list[str]()
    if not isinstance(study, Sweep) and Path(study, STUDY_FILE).expanduser().is_file():
        stored = StudyFolder.read(Path(study).expanduser().resolve())
        own, places = stored.continued(overrides)
        study, overrides, stages = own.sweep, own.overrides, own.stages
        config_dir = config_dir or (stored.path / CONFIG_COPY if own.has_config_dir else None)
    sweep = study if isinstance(study, Sweep) else load_sweep(str(study))
    with Composer("train" if "train" in stages else "prepare", config_dir) as composer:
        composed = composer.compose(expand(sweep, overrides)[0].lines)
        dispatcher = Dispatcher(composer, composed, parallel, detach)
        folder = StudyFolder.read(_study_folder(composed))
        command = Command(sweep, overrides, folder.points())
        if stored:
            dispatcher.locate_data = folder.data_locator(places, prepare=not dry_run)
        asked = command.variants(folder.points()[: len(folder.runs)] if stored else ())
        plans = dispatcher.plan(asked, stages)
        planning.require_one_viable(plans)
        if "train" not in stages:
            jobs = planning.place_jobs(plans, stages, folder.path)
            if not dry_run:
                dispatcher.launch(jobs, folder.path)
            return _outcome(folder.path, jobs, dry_run)
        if not dry_run and _try_out(plans):
            return {"folder": str(folder.path), "jobs": []}

        references = sweep.references if "judge" in stages else {}
        planning.check_references(references, folder.path)

        # The rest of the study is planned too, to see which of its runs still count.
        whole, earlier = command.configurations(asked[0].point), folder.earlier(command)
        siblings = dispatcher.plan(_beyond(asked, whole), stages, asked=False)
        others = siblings + dispatcher.plan(_beyond(asked + whole, earlier), stages, asked=False)
        refuse_ignored(*(plan.ignored for plan in viable(plans + others)))
        budgets = _settle(plans, siblings, others, sweep.search, dry_run)
        if stored:
            folder.require_usable(plans + others)
        definition = Definition(sweep, command.shared, list(stages), bool(config_dir))
        if "judge" in stages:
            planning.share_tests(plans, _in_study(plans, others, whole, folder.path))
        best: dict[str, Any] = {}
        if sweep.search and not dry_run:
            if detach:
                raise ChessexpError(
                    "A search waits for its trials, so it cannot --detach. Use nohup."
                )
            if not folder.runs:  # so that the folder can continue a search that is interrupted
                with _launch_lock(folder.path):
                    folder.write(
                        definition, planning.place_jobs(plans, stages, folder.path), {}, config_dir
                    )
                folder = StudyFolder.read(folder.path)
            best = _search(sweep.search, asked, folder.path / SEARCH_FOLDER, dispatcher, budgets)
            known = folder.best_found(sweep.search) | best
            plans = dispatcher.plan(_tuned(plans, best), stages)
            others = dispatcher.plan(_tuned(others, known), stages, asked=False)
            planning.attach_data(plans + others, prepare=False)
            budgets.settle(plans + others)
            planning.refuse_twins(plans)
            if "judge" in stages:
                members = _in_study(plans, others, whole, folder.path)
                planning.share_tests(plans, members, check=False)

        found = planning.place_jobs(plans + others, stages, folder.path, may_write=not dry_run)
        jobs = {plan: found[plan] for plan in plans if plan in found}
        untrained = [plan for plan, job in jobs.items() if not job.is_trained]
        jobs |= {plan: job for plan, job in found.items() if _needs_judging(job)}
        jobs |= planning.reference_jobs(references, plans, folder.path)
        if not dry_run:
            planning.check_filters(untrained)
            planning.require_one_viable(plans)
            listed = _listed(found, plans, whole + earlier + asked)
            record = partial(folder.write, definition, listed, best, config_dir)
            dispatcher.launch(jobs, folder.path, record)
    return _outcome(folder.path, jobs, dry_run, sweep.search)


def _settle(
    plans: list[Plan],
    siblings: list[Plan],
    others: list[Plan],
    search: Search | None,
    dry_run: bool,
) -> Budgets:
    """Give plans their data and budget. `siblings`, among `others`, are the file's other arms."""
    # An epoch may be that of a sibling's data.
    counts_epochs = any(planning.EPOCHS in plan.checked.length() for plan in viable(plans))
    planning.attach_data(plans + siblings if counts_epochs else plans, prepare=not dry_run)
    planning.attach_data(others, prepare=False)
    planning.require_one_viable(plans)
    budgets = Budgets(plans + others, search)
    budgets.settle(plans + others)
    planning.refuse_twins(plans + siblings)
    return budgets


def _in_study(
    plans: list[Plan], others: list[Plan], whole: list[Variant], study: Path
) -> list[Plan]:
    """Return the `others` that the file names or that have a run, and so not superseded ones."""
    named = {variant.configuration for variant in whole}
    jobs = planning.place_jobs(plans + others, ["train"], study, may_write=False)
    present = {plan for plan, job in jobs.items() if job.folder.exists()}
    return [plan for plan in others if plan in present or plan.variant.configuration in named]


def _needs_judging(job: Job) -> bool:
    """A command that changes the study's tests gives them to its earlier runs too."""
    has_stages = "judge" in job.stages and job.is_trained and job.config["judge"]["stages"]
    return bool(has_stages) and not job.is_finished


def _beyond(known: Sequence[Variant], variants: Sequence[Variant]) -> list[Variant]:
    levels = [variant.factors for variant in known]
    return [variant for variant in variants if variant.factors not in levels]


def _tuned(plans: Sequence[Plan], best: dict[str, Any]) -> list[Variant]:
    variants = (plan.variant for plan in plans)
    return [v.with_settings(best[v.configuration]) for v in variants if v.configuration in best]


def _listed(jobs: dict[Plan, Job], asked: list[Plan], order: list[Variant]) -> dict[Plan, Job]:
    """Return the jobs asked for and the others that exist, one for each place in the study."""
    present = [plan for plan, job in jobs.items() if plan in asked or job.folder.exists()]
    factors = {"seed"}.union(*(plan.grid() for plan in present))
    places = {str([plan.level(key) for key in factors]): plan for plan in reversed(present)}
    names = [variant.configuration for variant in order]
    ranked = sorted(places.values(), key=lambda plan: names.index(plan.variant.configuration))
    ranked.sort(key=lambda plan: str(plan.level("seed")).zfill(10))
    return {plan: jobs[plan] for plan in ranked}


def _search(
    search: Search,
    variants: Sequence[Variant],
    folder: Path,
    dispatcher: Dispatcher,
    budgets: Budgets,
) -> dict[str, dict[str, Any]]:
    from chessexp.studies.sweeping.searching import find_best

    def run(trials: list[Variant]) -> list[Job]:
        plans = dispatcher.plan(trials, ["train"])
        planning.attach_data(plans, prepare=True)
        budgets.settle(plans)
        jobs = planning.place_jobs(plans, ["train"], folder)
        planning.check_filters([plan for plan, job in jobs.items() if not job.is_trained])
        dispatcher.launch(jobs, folder)
        drawn = {plan.result(): job for plan, job in jobs.items() if plan.identity}
        return [jobs.get(plan) or drawn[plan.result()] for plan in plans]  # one may be drawn twice

    configurations = len({variant.configuration for variant in variants})
    slots = (
        dispatcher.parallel if launches_here(dispatcher.composed) else TRIALS_AT_ONCE_ON_A_CLUSTER
    )
    at_once = search.at_once or math.ceil(slots / configurations)
    return find_best(search, variants, folder, run, at_once)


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


def _outcome(
    study: Path, jobs: dict[Plan, Job], dry_run: bool, search: Search | None = None
) -> dict[str, Any]:
    queue = slurm.queue_of(list(jobs.values()))
    own = [describe(job, queue) for job in jobs.values()]
    if dry_run:
        unknown = {"state": "searched first"} if search else {}
        own = [job | unknown | {"error": p.problem} for p, job in zip(jobs, own, strict=True)]
        return {"folder": str(study), "jobs": own, "search": search and search.to_dict()}
    is_listed = (study / STUDY_FILE).exists()
    outcome = {"folder": str(study), "jobs": study_status(study) if is_listed else own}
    if unfinished := sum(job["state"] not in (*ENDED_STATES, *ACTIVE_STATES) for job in own):
        cause = f"{unfinished} of {len(jobs)} jobs did not finish."
        raise UnfinishedJobs(f"{cause} The same command tries them again.", outcome)
    if is_listed:
        is_active = any(job["state"] in ACTIVE_STATES for job in own)
        log.info(f"Next: chessexp {'status' if is_active else 'report'} {study}")
    return outcome


def _due_jobs(planned: dict[Plan, Job]) -> list[Job]:
    jobs = list(planned.values())
    for job in jobs:  # another submitter may have come first, while this one was checking
        if stored := Job.read(job.folder):
            job.slurm_id, job.log = stored.slurm_id, stored.log
    queue = slurm.queue_of(jobs)
    due = []
    for plan, job in planned.items():
        state = job.state(queue)
        # Prepared data lives elsewhere and may be gone; preparing it again costs nothing if not.
        if state in ACTIVE_STATES or (state in ENDED_STATES and "prepare" not in job.stages):
            continue
        job.slurm_id = None
        job.reset()
        if plan.problem is None:
            if plan.identity and not RunRecord.read(job.folder):  # so that it is found while queued
                new_record(plan.identity).write(job.folder)
            due.append(job)
        else:
            job.fail(plan.problem)
            log.warning(f"{job.name} cannot run: {plan.problem}")
    return due
