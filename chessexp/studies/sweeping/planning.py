"""From a study's variants to jobs: checked, given their data, an equal budget and a folder."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chessexp.caching import digest
from chessexp.config.compose import Config
from chessexp.config.run_config import Budget, PrepareConfig, RunConfig
from chessexp.datamodules.manifest import is_prepared, read_manifest
from chessexp.datamodules.preparing.prepare import data_folders, ensure_prepared
from chessexp.errors import ChessexpError, one_line
from chessexp.studies.listing import FORMAT_VERSION
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.sweep_file import Sweep, Variant
from chessexp.training.identity import Identity, identify
from chessexp.training.launch import check
from chessexp.training.run_folder import folder_name
from chessexp.training.stored_runs import RunFinder

log = logging.getLogger(__name__)


@dataclass
class Plan:
    variant: Variant
    config: Config  # as composed
    problem: str | None = None  # why it cannot run; the others still do
    data: list[Path] = field(default_factory=list)  # empty until the data is prepared
    checked: RunConfig = field(init=False, repr=False)  # of a viable plan to train
    identity: Identity | None = None

    @contextmanager
    def noting_problem(self) -> Iterator[None]:
        try:
            yield
        except ChessexpError as error:
            self.problem = one_line(error)


def check_plans(
    plans: Sequence[Plan], stages: Sequence[str], *, here: bool = False, needs_one: bool = True
) -> None:
    """Make the checks that need no prepared data. `here`: the jobs will run on this machine."""
    for plan in plans:
        with plan.noting_problem():
            if "train" in stages:
                plan.checked = check(RunConfig.of(plan.config))
            else:
                data_folders(PrepareConfig.of(plan.config).data)
    if needs_one:
        require_one_viable(plans)
    if "judge" in stages:
        from chessexp.evaluation.judging import check_judging

        judges = {repr(plan.checked.judge): plan.checked.judge for plan in viable(plans)}
        for judge in judges.values():
            check_judging(judge, here=here)


def attach_data(plans: Sequence[Plan], *, prepare: bool) -> None:
    """Prepare each set once, here, so that a compute node never downloads or parses."""
    groups: dict[str, list[Plan]] = {}
    for plan in viable(plans):
        groups.setdefault(json.dumps(plan.checked.data.preparation()), []).append(plan)
    for first, *others in groups.values():
        with first.noting_problem():
            folders = (ensure_prepared if prepare else data_folders)(first.checked.data)
            first.data = folders if all(map(is_prepared, folders)) else []
        for plan in others:
            plan.data, plan.problem = first.data, first.problem
    require_one_viable(plans)
    for plan in _with_data(plans):
        config = plan.checked.with_data(plan.data)
        plan.checked = config.but(data=config.data.but(source=None, month=None))


def equalise_budgets(plans: Sequence[Plan]) -> None:
    """Count epochs over the unfiltered data where they would give a strict filter less training."""
    plans = _with_data(plans)
    lengths = [plan.checked.length() for plan in plans]
    keys = {"filter", "holdout", "balance"}
    selections = {
        (str(plan.data), plan.checked.data.model_dump_json(include=keys)) for plan in plans
    }
    if len(selections) < 2 or any(length != lengths[0] for length in lengths):
        return
    if (epochs := lengths[0].get("budget.epochs")) is None:
        return
    largest = max(
        sum(read_manifest(folder).split_positions("train") for folder in plan.data)
        for plan in plans
    )
    positions = max(1, round(epochs * largest))
    log.info(
        f"budget.epochs={epochs} is counted over the unfiltered data, so that every run sees "
        f"{positions:,} positions."
    )
    for plan in plans:
        plan.checked = plan.checked.but(budget=Budget(epochs=None, positions=positions))


def check_filters(plans: Sequence[Plan]) -> None:
    """Apply each distinct filter now, so that no job queues only to find too little data."""
    from chessexp.datamodules.loading.datamodule import PositionsDataModule

    problems: dict[str, str | None] = {}
    for plan in _with_data(plans):
        key = plan.checked.data.model_dump_json()
        if key not in problems:
            with plan.noting_problem():
                PositionsDataModule(plan.data, plan.checked.data, plan.checked.seed)
            problems[key] = plan.problem
        plan.problem = problems[key]


def place_jobs(
    plans: Sequence[Plan], stages: Sequence[str], study: Path, *, may_write: bool = True
) -> list[Job]:
    """Give each plan the folder where it has run before, or else NAME-HASH."""
    for plan in _with_data(plans):
        plan.identity = identify(plan.checked)
    finder, jobs = RunFinder(study, may_write=may_write), []
    for plan in plans:
        variant, lone_name = plan.variant, _lone_name(plan.config)
        name = variant.name or lone_name
        if plan.identity is None:
            composed = digest(json.dumps(plan.config).encode())
            job = Job(study / f"{folder_name(name)}-{composed}", name, list(stages), plan.config)
        else:
            # A name changes when the study gains or loses a factor, but the run is the same.
            is_unique = sum(other.identity == plan.identity for other in plans) == 1
            folder = finder.choose(name, plan.identity, plan.checked.run, any_name=is_unique)
            names = {"name": name, "configuration": variant.configuration or lone_name}
            config = plan.checked.placed(folder, **names, factors=variant.factors)
            job = Job(folder, name, list(stages), config.to_dict())
            if "judge" in stages:
                from chessexp.evaluation.judging import judging_code

                job.judging_code = judging_code(config.judge)
        if earlier := Job.read(job.folder):
            job.slurm_id, job.log = earlier.slurm_id, earlier.log
        jobs.append(job)
    return jobs


def viable(plans: Sequence[Plan]) -> list[Plan]:
    return [plan for plan in plans if plan.problem is None]


def require_one_viable(plans: Sequence[Plan]) -> None:
    if not viable(plans):
        raise ChessexpError(plans[0].problem)


def _with_data(plans: Sequence[Plan]) -> list[Plan]:
    return [plan for plan in viable(plans) if plan.data]


def _lone_name(config: Config) -> str:
    return str(config["run"]["name"] or config.get("model", {}).get("name", "prepare"))


def study_listing(
    sweep: Sweep, plans: Sequence[Plan], jobs: Sequence[Job], search: dict[str, Any] | None
) -> dict[str, Any]:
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
    return {
        "format_version": FORMAT_VERSION,
        "name": jobs[0].config["run"]["study"],
        "description": str(sweep.description).strip(),
        "primary": sweep.primary,
        "purposeful_budgets": len({str(plan.checked.length()) for plan in viable(plans)}) > 1,
        "factors": factors,
        "baseline": baseline,
        "runs": runs,
        "search": search,
    }
