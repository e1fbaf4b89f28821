"""What `prepare`, `train` and `sweep` have in common: Hydra overrides, and launching jobs."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chessexp.cli.options import CommandParser, integer

if TYPE_CHECKING:
    from chessexp.studies.sweeping.sweep_file import Sweep


def hydra_parser(command: str, *, settings: str, example: str) -> CommandParser:
    parser = CommandParser(command, example=example, json_flag=False)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = f"{settings}\n{parser.epilog}"
    if command == "sweep":
        parser.add_argument("name", metavar="NAME", help="a shipped study, or a path to a YAML")
    else:
        parser.add_argument(
            "-m", "--multirun", action="store_true", help="run every combination of a=1,2 b=3,4"
        )
        parser.add_argument(
            "--cfg", nargs="?", const="job", choices=["job"], help="print every setting and stop"
        )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="your own YAML, as DIR/GROUP/NAME.yaml"
    )
    jobs = parser.add_argument_group("several jobs")
    jobs.add_argument("--dry-run", action="store_true", help="list the jobs and stop")
    jobs.add_argument(
        "--parallel", type=integer(1), default=1, metavar="N", help="jobs at once on this machine"
    )
    jobs.add_argument("--detach", action="store_true", help="return once SLURM has the jobs")
    return parser


def single_config(command: str, options: argparse.Namespace) -> dict[str, Any] | None:
    """Return the config of the one job to run here, or None once anything else has been done."""
    import yaml

    from chessexp.config.compose import Composer, job_settings, launches_here, resolve
    from chessexp.config.run_config import PrepareConfig, RunConfig

    if options.cfg or not (options.multirun or options.dry_run or options.detach):
        with Composer(command, options.config_dir) as composer:
            composed = composer.compose_typed(options.overrides)
        config = resolve(job_settings(composed))
        if options.cfg:
            shown = (RunConfig if command == "train" else PrepareConfig).of(config).to_dict()
            shown["run"] = {key: shown["run"][key] for key in ("study", "name", "reuse", "fresh")}
            print(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True), end="")
            return None
        # Hydra would ignore a launcher without -m, and train on the login node.
        if launches_here(composed):
            return config
    from chessexp.studies.sweeping.sweep_file import Sweep

    run_jobs(Sweep(name="multirun" if command == "train" else command), [command], options)
    return None


def run_jobs(sweep: "Sweep", stages: Sequence[str], options: argparse.Namespace) -> None:
    from chessexp.studies.sweeping.running import run_sweep

    run_sweep(
        sweep,
        options.overrides,
        stages=stages,
        config_dir=options.config_dir,
        dry_run=options.dry_run,
        parallel=options.parallel,
        detach=options.detach,
    )
