"""A study's folder: the definition that it stores, its runs, and where each job stands."""

import logging
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from chessexp import migrations
from chessexp.config.compose import copy_config_dir
from chessexp.config.data import DataSettings
from chessexp.config.overrides import from_grammar, key_of, parse_override, to_grammar
from chessexp.config.search import Search
from chessexp.config.stored import read_stored, read_versioned
from chessexp.datamodules.preparing.relocating import describe_set, recover_sets
from chessexp.datamodules.preparing.sources import hide_secrets
from chessexp.errors import ChessexpError
from chessexp.files import write_json
from chessexp.studies.listing import FORMAT_VERSION, STUDY_FILE, count_superseded, reference_folder
from chessexp.studies.sweeping.jobs import JOB_FILE, LOG_FILE, Job
from chessexp.studies.sweeping.planning import Plan, viable
from chessexp.studies.sweeping.slurm import queue_of
from chessexp.studies.sweeping.sweep_file import ARM, Command, Point, Sweep, Variant, point_of
from chessexp.training.run_folder import RECORD_FILE, SUMMARY_FILE, RunRecord, read_metrics

log = logging.getLogger(__name__)

CONFIG_COPY = "config-dir"
_FOR_ONE_COMMAND = ("run.fresh", "run.reuse", "hydra.sweep.dir")
# Typing one of these also lifts the stored overrides that begin so.
_LIFTS = {
    "hydra/launcher": "hydra.launcher.",
    "budget.epochs": "budget.",
    "budget.positions": "budget.",
}


@dataclass
class Definition:
    """What the latest command ran, apart from its choice of levels."""

    sweep: Sweep
    overrides: list[str]
    stages: list[str]
    has_config_dir: bool


@dataclass
class StudyFolder:
    """`study.json`, as a command reads and extends it. docs/formats.md describes it."""

    path: Path
    definition: Definition | None = None
    runs: list[dict[str, Any]] = field(default_factory=list)
    superseded: list[dict[str, Any]] = field(default_factory=list)  # their settings may return
    data: list[dict[str, Any]] = field(default_factory=list)
    search: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> "StudyFolder":
        stored = read_stored(path / STUDY_FILE, cls, FORMAT_VERSION, path=path) or cls(path)
        stored.runs = [migrations.upgrade_study_entry(run, to_grammar) for run in stored.runs]
        return stored

    def continued(self, typed: Sequence[str]) -> tuple[Definition, list[str]]:
        """Return the definition with further overrides, and those that say where its data is."""
        movable = {"data.dir", "data.source"}.difference(*self.points())  # unless they are factors
        places = [line for line in typed if key_of(line) in movable]
        typed = [line for line in typed if line not in places]
        keys, place = [key_of(line) for line in typed], "hydra.sweep.dir"
        if self.definition is None or place in keys:
            cause = f"takes no {place}" if self.definition else "stores no definition"
            raise ChessexpError(
                f"The study's folder {self.path} {cause}. Run its study file with the overrides "
                f"that it had: chessexp sweep FILE.yaml {place}={shlex.quote(str(self.path))} ..."
            )
        log.info(f"Continuing {self.path} from the definition that it stores.")
        lifted = tuple(_LIFTS[key] for key in keys if key in _LIFTS)
        kept = [line for line in self.definition.overrides if not key_of(line).startswith(lifted)]
        here = f"{place}={to_grammar(place, str(self.path))}"
        return replace(self.definition, overrides=[*kept, *typed, here]), places

    def data_locator(self, places: Sequence[str], *, prepare: bool) -> Callable[[Plan], None]:
        """Find the study's sets, and return what points a plan at them."""
        typed = map(parse_override, places)
        given = {own.name.removeprefix("data."): from_grammar(own.values[0]) for own in typed}
        sets = [record for own in self.data for record in own["sets"]]
        folders = recover_sets(sets, self.path, DataSettings.of(given), prepare=prepare)

        def locate(plan: Plan) -> None:
            for own in self.data:
                if own["stated"].items() <= plan.stated_data.items():
                    found = [folders[record["fingerprint"]] for record in own["sets"]]
                    plan.config["data"] |= {"dir": found, "source": None, "month": None}
                    return
            plan.config["data"] |= given  # a set that the study has not used yet

        return locate

    def points(self) -> list[Point]:
        return [point_of(entry["point"]) for entry in (*self.runs, *self.superseded)]

    def earlier(self, command: Command) -> list[Variant]:
        """Return the runs of earlier commands, as today's study file and overrides make them."""
        stored = point_of(self.definition.overrides if self.definition else [])
        gained = {key: line for key, line in stored.items() if key in command.axes | command.grid}
        variants = [command.variant(gained | point) for point in self.points()]
        arms = command.sweep.arms or ["None"]
        return [variant for variant in variants if str(variant.factors.get(ARM)) in arms]

    def require_usable(self, plans: Sequence[Plan]) -> None:
        """A finished run must not leave the study because this machine lacks a file or plugin."""
        done = [run["point"] for run in self.runs if self._holds(run, SUMMARY_FILE)]
        for plan in plans:
            if plan.problem and plan.variant.point in map(point_of, done):
                raise ChessexpError(f"{self.path} cannot go on with {plan.name}: {plan.problem}")

    def best_found(self, search: Search) -> dict[str, Any]:
        """Return the settings that earlier commands found by this same search."""
        is_same = self.definition and self.definition.sweep.search == search
        return self.search["best"] if self.search and is_same else {}

    def write(
        self,
        definition: Definition,
        jobs: Mapping[Plan, Job],
        best: Mapping[str, Any],
        config_dir: Path | None,
    ) -> None:
        """List these jobs, and any that another command has added meanwhile. Hold the lock."""
        if config_dir:
            groups = {group for plan in jobs for group in plan.choices}
            copy_config_dir(config_dir, self.path / CONFIG_COPY, groups)
        sweep, now = definition.sweep, StudyFolder.read(self.path)
        factors = list(dict.fromkeys(key for plan in jobs for key in plan.variant.point))
        runs: list[dict[str, Any]] = [
            {
                "folder": job.folder.name,
                "name": job.name,
                "overrides": {key: plan.level(key) for key in (*factors, "seed")},
                "point": list(plan.variant.point.values()),
            }
            for plan, job in jobs.items()
        ]
        known = {run["folder"] for run in (*runs, *self.runs)}
        runs += [run for run in now.runs if run["folder"] not in known]
        superseded = [
            old
            for old in (*now.runs, *now.superseded)
            if self._holds(old, "")
            and not any(old[key] == run[key] for run in runs for key in ("folder", "point"))
        ]
        data = {str(plan.stated_data): plan for plan in jobs if plan.data}.values()
        found = None
        if search := sweep.search:
            gone = self.best_found(search).keys() - {plan.variant.configuration for plan in jobs}
            best = {k: v for k, v in now.best_found(search).items() if k not in gone} | dict(best)
            found = search.model_dump(include={"metric", "trials"}) | {"best": best}
        kept = [line for line in definition.overrides if key_of(line) not in _FOR_ONE_COMMAND]
        listing = {
            "format_version": FORMAT_VERSION,
            "name": next(iter(jobs.values())).config["run"]["study"],
            "primary": sweep.primary,
            "purposeful_budgets": len({str(plan.checked.length()) for plan in viable([*jobs])}) > 1,
            "factors": [key for key in factors if key != "seed"],
            "baseline": {
                key: value
                for key, value in sweep.baselines().items()
                if any(run["overrides"].get(key, ...) == value for run in runs)
            },
            "runs": runs,
            "references": sweep.references,
            "superseded": superseded,
            "search": found,
            "data": [
                {"stated": p.stated_data, "sets": [describe_set(own, self.path) for own in p.data]}
                for p in data
            ],
            "definition": TypeAdapter(Definition).dump_python(
                replace(definition, overrides=kept), mode="json"
            ),
        }
        description = {"description": str(sweep.description).strip()}
        write_json(self.path / STUDY_FILE, hide_secrets(listing) | description)
        if count := count_superseded(self.path):
            log.info(
                f"The study leaves out {count} of its finished runs: settings or code changed."
            )

    def _holds(self, entry: Mapping[str, Any], name: str) -> bool:
        return bool((self.path / entry["folder"] / name).exists())


def list_jobs(folder: Path) -> list[Job]:
    """Return the jobs of a study's folder, or the one of a run's."""
    folder = folder.expanduser().resolve()
    study = read_versioned(folder / STUDY_FILE, FORMAT_VERSION)
    if study is not None:
        names = {folder / run["folder"]: run["name"] for run in study["runs"]}
        for name in study.get("references", ()):
            if (reference_folder(folder, name) / JOB_FILE).exists():
                names[reference_folder(folder, name)] = f"reference {name}"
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
    record, here = RunRecord.read(job.folder), job.folder / LOG_FILE
    is_local = job.log and job.log.endswith(LOG_FILE) and here.exists()
    return {
        "name": job.name,
        "state": state,
        "step": int(max((row.get("step", 0) for row in read_metrics(job.folder)), default=0)),
        "steps": (record and record.steps) or None,
        "slurm_id": job.slurm_id,
        "folder": str(job.folder),
        "log": str(here) if is_local else job.log,  # the folder may have moved
        "error": job.error if state == "failed" else None,
    }
