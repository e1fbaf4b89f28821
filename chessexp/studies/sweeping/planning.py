"""From a study's variants to jobs: checked, given their data, an equal budget and a folder."""

import json
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chessexp.caching import digest
from chessexp.config.compose import Config
from chessexp.config.data import LOADER_KEYS, DataSettings
from chessexp.config.ignored import ignored_settings, unstated
from chessexp.config.overrides import key_of
from chessexp.config.run_config import Budget, PrepareConfig, RunConfig
from chessexp.config.search import Search
from chessexp.config.section import flatten
from chessexp.datamodules.manifest import is_prepared, read_manifest
from chessexp.datamodules.preparing.prepare import data_folders, ensure_prepared
from chessexp.datamodules.preparing.sources import find_parts
from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError, one_line
from chessexp.studies.listing import reference_folder
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.sweep_file import Variant
from chessexp.training.identity import Identity, identify
from chessexp.training.launch import check
from chessexp.training.run_folder import folder_name
from chessexp.training.stored_runs import RunFinder

log = logging.getLogger(__name__)

EPOCHS = "budget.epochs"
_ROWS = {"filter", "holdout", "balance"}  # the keys of `data` that choose the training rows
PREVIEW_GAMES = 10_000


@dataclass(eq=False)
class Plan:
    variant: Variant
    config: Config  # as composed; empty if it cannot be
    choices: dict[str, Any]  # the option of each config group
    problem: str | None = None  # why it cannot run; the others still do
    data: list[Path] = field(default_factory=list)  # empty until the data is prepared
    checked: RunConfig = field(init=False, repr=False)  # of a viable plan to train
    identity: Identity | None = None
    ignored: dict[str, str] = field(default_factory=dict)  # stated keys that it does not read

    def __post_init__(self) -> None:
        data = self.config.get("data", {}).items()
        self.stated_data = {k: v for k, v in data if k not in (*LOADER_KEYS, "workers", "stated")}
        flat = flatten(self.config)
        lone = flat.get("run.name") or flat.get("model.name", "prepare")
        self.configuration = self.variant.configuration or str(lone)
        seed = f" seed={self.config['seed']}" if "seed" in self.config else ""
        self.name = self.configuration + seed

    def grid(self) -> frozenset[str]:
        """Its factors. Commands that add different ones make several grids in one study."""
        return frozenset(self.variant.point) - {"seed"}

    def level(self, factor: str) -> Any:
        """A run from before the study gained a factor has the level that its config has."""
        stated = self.choices | self.variant.factors
        return stated[factor] if factor in stated else flatten(self.config).get(factor, "default")

    def result(self) -> str:
        """Return text that is equal for plans that are one run, with the same judge settings."""
        settings = self.identity.hash if self.identity else self.checked.model_dump(exclude={"run"})
        return str((settings, self.checked.judge.with_data(()).request()))

    @contextmanager
    def noting_problem(self) -> Iterator[None]:
        try:
            yield
        except ChessexpError as error:
            self.problem = one_line(error)


def check_plans(plans: Sequence[Plan], stages: Sequence[str], *, here: bool = False) -> None:
    """Make the checks that need no prepared data. `here`: the jobs will run on this machine."""
    for plan in viable(plans):
        with plan.noting_problem():
            if "train" in stages:
                config = check(RunConfig.of(plan.config))
                plan.ignored = ignored_settings(config)  # other runs may read them
                plan.checked = unstated(config, plan.ignored)
            else:
                data_folders(PrepareConfig.of(plan.config).data)
    if "judge" in stages:
        from chessexp.evaluation.judging import check_judging

        judges = {repr(plan.checked.judge): plan.checked.judge for plan in viable(plans)}
        for judge in judges.values():
            check_judging(judge, here=here)


def attach_data(plans: Sequence[Plan], *, prepare: bool) -> None:
    """Prepare each set once, here, so that a compute node never downloads or parses."""
    groups: dict[str, list[Plan]] = {}
    for plan in viable(plans):
        if not plan.data:
            groups.setdefault(json.dumps(plan.checked.data.preparation()), []).append(plan)
    for first, *others in groups.values():
        with first.noting_problem():
            folders = (ensure_prepared if prepare else data_folders)(first.checked.data)
            first.data = folders if all(map(is_prepared, folders)) else []
        for plan in others:
            plan.data, plan.problem = first.data, first.problem
    for plan in _with_data(plans):
        config = plan.checked.with_data(plan.data)
        plan.checked = config.but(data=config.data.but(source=None, month=None))


class Budgets:
    """Counts epochs over the unfiltered data where they would give a strict filter less training.

    It is given the whole study, so that no budget depends on which part is launched or searched.
    """

    def __init__(self, plans: Sequence[Plan], search: Search | None) -> None:
        self._searched = [key_of(key) for key in search.space] if search else []
        self._epochs: dict[frozenset[str], int] = {}  # in positions, for each grid
        for grid in {plan.grid() for plan in _with_data(plans)}:
            own = [plan for plan in _with_data(plans) if plan.grid() == grid]
            lengths = [plan.checked.length() for plan in own]
            if any(length != lengths[0] for length in lengths) or EPOCHS not in lengths[0]:
                continue
            selections = {(str(p.data), p.checked.data.model_dump_json(include=_ROWS)) for p in own}
            if len(selections) > 1 or (search and search.varies_filter):
                self._epochs[grid] = max(
                    sum(read_manifest(folder).split_positions("train") for folder in plan.data)
                    for plan in own
                )
        for epoch in set(self._epochs.values()):
            log.info(f"{EPOCHS} counts passes over the unfiltered data, of {epoch:,} positions.")

    def settle(self, plans: Sequence[Plan]) -> None:
        """Give each plan its budget, and with that its identity."""
        for plan in _with_data(plans):
            epoch = self._epochs.get(plan.grid().difference(self._searched))
            if epoch and (epochs := plan.checked.length().get(EPOCHS)):
                budget = Budget(epochs=None, positions=max(1, round(epochs * epoch)))
                plan.checked = plan.checked.but(budget=budget)
            plan.identity = identify(plan.checked)


def refuse_twins(plans: Sequence[Plan]) -> None:
    first: dict[tuple[Any, ...], Plan] = {}
    for plan in viable(plans):
        if (twin := first.setdefault((plan.grid(), plan.result()), plan)) is not plan:
            raise ChessexpError(
                f"“{twin.configuration}” and “{plan.configuration}” are the same run: they get the "
                "same data, and no setting that decides the weights or the judging differs. "
                "Remove one, or the override that makes them alike."
            )


def share_tests(plans: Sequence[Plan], others: Sequence[Plan] = (), *, check: bool = True) -> None:
    """Give the plans and the study's `others` the same tests, from the data of them all.

    The check refuses a test without games. In a dry run, it prepares small sources for the moment.
    """
    from chessexp.evaluation.judging import StudyTests
    from chessexp.studies.judging import training_data

    everyone = [*viable(plans), *_with_data(others)]
    with tempfile.TemporaryDirectory(prefix="chessexp-dry-run-") as scratch:
        sets = [plan.data or _preview(plan.checked.data, Path(scratch)) for plan in everyone]
        if not all(sets):
            log.info("The test games will be counted once the data is prepared, before training.")
            return
        data = list(map(training_data, (plan.checked.to_dict() for plan in everyone), sets))
        judges = {plan: plan.checked.judge.with_data(data) for plan in everyone}
        for judge in {repr(judges[plan]): judges[plan] for plan in viable(plans) if check}.values():
            StudyTests(judge).check()
    if all(plan.data for plan in everyone):
        for plan, judge in judges.items():
            plan.checked = plan.checked.but(judge=judge)


def _preview(data: DataSettings, scratch: Path) -> list[Path]:
    """Return the set that the source would give, if it is on this machine and small."""
    if data.month or (data.source and not all(part.size for part in find_parts(data.source))):
        return []
    folder = scratch / digest(json.dumps(data.preparation()).encode())
    most = min(data.max_games or PREVIEW_GAMES, PREVIEW_GAMES)
    source = data.source or SAMPLE_PATH
    [folder] = ensure_prepared(data.but(source=source, dir=str(folder), max_games=most))
    return [folder] if read_manifest(folder).games_kept < PREVIEW_GAMES else []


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
) -> dict[Plan, Job]:
    """Give each plan the folder where it has run before, or else NAME-HASH.

    A plan that is the same run as an earlier one gets no job.
    """
    finder, jobs = RunFinder(study, may_write=may_write), {}
    distinct = {plan.result(): plan for plan in reversed(plans) if plan.identity}.values()
    for plan in plans:
        name = plan.name
        if plan.identity is None:
            composed = digest(json.dumps(plan.config | {"run": None}).encode())
            job = Job(study / f"{folder_name(name)}-{composed}", name, list(stages), plan.config)
        elif plan in distinct:
            # Only the name tells apart runs that differ in their judging alone.
            is_unique = sum(other.identity == plan.identity for other in distinct) == 1
            folder = finder.choose(name, plan.identity, plan.checked.run, any_name=is_unique)
            names = {"name": name, "configuration": plan.configuration}
            config = plan.checked.placed(folder, **names, factors=plan.variant.factors)
            job = Job(folder, name, list(stages), config.to_dict())
            if "judge" in stages:
                from chessexp.evaluation.judging import judging_code

                job.judging_code = judging_code(config.judge)
        else:
            continue
        if earlier := Job.read(job.folder):
            job.slurm_id, job.log = earlier.slurm_id, earlier.log
        jobs[plan] = job
    return jobs


def check_references(references: Mapping[str, str], study: Path) -> None:
    for name, player in references.items():
        from chessexp.studies.judging import check_reference

        check_reference(name, player, reference_folder(study, name))


def reference_jobs(
    references: Mapping[str, str], plans: Sequence[Plan], study: Path
) -> dict[Plan, Job]:
    """Give each reference a job that judges it as most of the runs are, if they are judged."""
    judges = [plan.checked.judge.but(play_for=None) for plan in viable(plans)]
    if not references or not (judges := [judge for judge in judges if judge.stages]):
        return {}
    from chessexp.evaluation.judging import judging_code
    from chessexp.studies.judging import reference_digest

    judge, jobs = max(judges, key=judges.count), {}
    # Other data gives a run another folder, but a reference keeps its own.
    data = [
        (sorted(read_manifest(folder).fingerprint for folder in own.dir), repr(own.holdout))
        for own in judge.data
    ]
    code = judging_code(judge) | {"data": digest(json.dumps(sorted(data)).encode())}
    for name, player in references.items():
        folder = reference_folder(study, name)
        config = {"player": player, "judge": judge.to_dict()}
        job = Job(folder, f"reference {name}", ["judge"], config)
        job.judging_code = code | {"player": reference_digest(player, folder)}
        if earlier := Job.read(folder):
            job.slurm_id, job.log = earlier.slurm_id, earlier.log
        jobs[Plan(Variant({}, []), config, {})] = job
    return jobs


def viable(plans: Sequence[Plan]) -> list[Plan]:
    return [plan for plan in plans if plan.problem is None]


def require_one_viable(plans: Sequence[Plan]) -> None:
    if not viable(plans):
        raise ChessexpError(plans[0].problem)


def _with_data(plans: Sequence[Plan]) -> list[Plan]:
    return [plan for plan in viable(plans) if plan.data]
