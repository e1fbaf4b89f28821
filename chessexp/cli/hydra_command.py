"""What `prepare`, `train` and `sweep` have in common: Hydra overrides, and launching jobs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from chessexp.cli.flags import between, settings
from chessexp.cli.status import print_jobs
from chessexp.errors import UnfinishedJobs
from chessexp.formatting import print_json

if TYPE_CHECKING:
    from chessexp.studies.sweeping.sweep_file import Sweep

Override = Annotated[str, Parameter(name="KEY=VALUE", help="Hydra overrides")]
ConfigDir = Annotated[Path | None, Parameter(help="your own YAML, as DIR/GROUP/NAME.yaml")]
Multirun = Annotated[bool, Parameter(alias="-m", help="run every combination of a=1,2 b=3,4")]
Cfg = Annotated[Literal["job"] | None, Parameter(help="print every setting and stop")]


@dataclass(frozen=True, kw_only=True)
class Launching:
    dry_run: bool = False
    """list the jobs and stop"""
    parallel: Annotated[int, between(1)] = 1
    """jobs at once on this machine"""
    detach: bool = False
    """return once SLURM has the jobs"""


Jobs = Annotated[Launching, settings("Several jobs")]


def single_config(
    command: str,
    overrides: Sequence[str],
    config_dir: Path | None,
    jobs: Launching,
    multirun: bool,
    *,
    show: bool,
) -> dict[str, Any] | None:
    """Return the config of the one job to run here, or None once anything else has been done."""
    import yaml

    from chessexp.config.compose import Composer, job_settings, launches_here, resolve
    from chessexp.config.run_config import PrepareConfig, RunConfig

    if show or not (multirun or jobs.dry_run or jobs.detach):
        with Composer(command, config_dir) as composer:
            composed = composer.compose_typed(overrides)
        config = resolve(job_settings(composed))
        if show:
            shown = (RunConfig if command == "train" else PrepareConfig).of(config).to_dict()
            shown["run"] = {key: shown["run"][key] for key in ("study", "name", "reuse", "fresh")}
            print(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True), end="")
            return None
        # Hydra would ignore a launcher without -m, and train on the login node.
        if launches_here(composed):
            return config

    from chessexp.studies.sweeping.sweep_file import Sweep

    study = Sweep(name="multirun" if command == "train" else command)
    run_jobs(study, [command], overrides, config_dir, jobs)
    return None


def run_jobs(
    study: "Sweep | str",
    stages: Sequence[str],
    overrides: Sequence[str],
    config_dir: Path | None,
    jobs: Launching,
    *,
    json: bool = False,
) -> None:
    from chessexp.studies.sweeping.running import run_study

    show = print_json if json else _print_plan if jobs.dry_run else _print_outcome
    try:
        show(run_study(study, overrides, stages, config_dir, **asdict(jobs)))
    except UnfinishedJobs as error:
        show(error.outcome)
        raise


def _print_outcome(outcome: dict[str, Any]) -> None:
    if outcome["jobs"]:  # trainer.fast_dev_run leaves none
        print_jobs(outcome["jobs"])


def _print_plan(plan: dict[str, Any]) -> None:
    if search := plan["search"]:
        searched = ", ".join(search["space"])
        print(f"First, {search['trials']} trials of {searched} for each configuration.")
    print(f"{len(plan['jobs'])} jobs in {plan['folder']}:")
    for job in plan["jobs"]:
        print(f"  {job['name']}: {job['error'] or job['state']}")
