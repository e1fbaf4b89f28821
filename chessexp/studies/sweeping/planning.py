"""From a study's variants to jobs: checked, given their data, an equal budget and a folder."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from chessexp.config.compose import Config
from chessexp.datamodules.manifest import is_prepared, read_manifest
from chessexp.datamodules.preparing.prepare import data_folders, ensure_prepared
from chessexp.errors import ChessexpError, one_line
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.sweep_file import Variant
from chessexp.training import run_folder
from chessexp.training.launch import checked, settle
from chessexp.training.settings import length

LOADER_KEYS = ("filter", "batch_size", "shuffle_window", "max_validation_positions")


@dataclass
class Plan:
    variant: Variant
    config: Config
    problem: str | None = None  # why it cannot run; the others still do
    data: list[Path] = field(default_factory=list)  # empty until the data is prepared

    @contextmanager
    def noting_problem(self) -> Iterator[None]:
        try:
            yield
        except ChessexpError as error:
            self.problem = one_line(error)


def check_plans(plans: Sequence[Plan], stages: Sequence[str]) -> None:
    """Make the checks that need no prepared data."""
    for plan in plans:
        with plan.noting_problem():
            if "train" in stages:
                plan.config = checked(plan.config)
            else:
                data_folders(plan.config["data"])
    require_one_viable(plans)
    if "judge" in stages:
        from chessexp.studies.judging.examiner import check_judging

        for judge in {json.dumps(plan.config["judge"] or {}) for plan in plans}:
            check_judging(json.loads(judge))


def attach_data(plans: Sequence[Plan], *, prepare: bool) -> None:
    """Prepare each set once, here, so that a compute node never downloads or parses."""
    groups: dict[str, list[Plan]] = {}
    for plan in viable(plans):
        settings = {k: v for k, v in plan.config["data"].items() if k not in LOADER_KEYS}
        groups.setdefault(json.dumps(settings), []).append(plan)
    for first, *others in groups.values():
        with first.noting_problem():
            folders = (ensure_prepared if prepare else data_folders)(first.config["data"])
            first.data = folders if all(map(is_prepared, folders)) else []
        for plan in others:
            plan.data, plan.problem = first.data, first.problem
    require_one_viable(plans)


def equalise_budgets(plans: Sequence[Plan]) -> None:
    """Count epochs over the unfiltered data where they would give a strict filter less training."""
    plans = [plan for plan in viable(plans) if plan.data]
    budgets = {length(plan.config) for plan in plans}
    selections = {json.dumps([str(plan.data), plan.config["data"]["filter"]]) for plan in plans}
    if len(budgets) != 1 or len(selections) == 1:
        return
    ((key, epochs),) = budgets
    if key != "budget.epochs":
        return
    largest = max(
        sum(read_manifest(folder).split_positions("train") for folder in plan.data)
        for plan in plans
    )
    positions = max(1, round(epochs * largest))
    print(
        f"budget.epochs={epochs} is counted over the unfiltered data, so that every run sees "
        f"{positions:,} positions.",
        file=sys.stderr,
    )
    for plan in plans:
        plan.config["budget"] = {"epochs": None, "positions": positions}


def place_jobs(plans: Sequence[Plan], stages: Sequence[str], study: Path) -> list[Job]:
    """Give each plan the folder NAME-HASH, or the one where its settings have run before."""
    hashes = [
        run_folder.settings_hash(plan.config, plan.data)
        if plan.data
        else run_folder.digest(json.dumps(plan.config).encode())
        for plan in plans
    ]
    names = [plan.variant.name or _lone_name(plan.config) for plan in plans]
    folders = [f"{run_folder.folder_name(n)}-{h}" for n, h in zip(names, hashes, strict=True)]
    jobs = []
    for index, plan in enumerate(plans):
        folder = study / folders[index]
        if folders[index] in folders[:index]:  # names that differ only past what a path can hold
            folder = study / f"{folders[:index].count(folders[index])}-{folders[index]}"
        # A name changes when the study gains or loses a factor, but the run is the same.
        if hashes.count(hashes[index]) == 1 and not folder.exists():
            folder = min(study.glob(f"*-{hashes[index]}"), default=folder)
        plan.config["run"].update(
            configuration=plan.variant.configuration or _lone_name(plan.config),
            name=names[index],
            dir=str(folder),
            factors=plan.variant.factors,
        )
        if plan.data:
            settle(plan.config, plan.data)
            plan.config["data"]["source"] = None
        earlier = Job.read(folder)
        attempt = (earlier.slurm_id, earlier.log) if earlier else (None, None)
        jobs.append(Job(folder, names[index], list(stages), plan.config, *attempt))
    return jobs


def check_filters(plans: Sequence[Plan]) -> None:
    """Apply each distinct filter now, so that no job queues only to find too little data."""
    from chessexp.training.fitting import open_data

    problems: dict[str, str | None] = {}
    for plan in viable(plans):
        key = json.dumps(plan.config["data"])
        if key not in problems:
            with plan.noting_problem():
                open_data(plan.config)
            problems[key] = plan.problem
        plan.problem = problems[key]


def viable(plans: Sequence[Plan]) -> list[Plan]:
    return [plan for plan in plans if plan.problem is None]


def require_one_viable(plans: Sequence[Plan]) -> None:
    if not viable(plans):
        raise ChessexpError(plans[0].problem)


def _lone_name(config: Config) -> str:
    return str(config["run"]["name"] or config.get("model", {}).get("name", "prepare"))
