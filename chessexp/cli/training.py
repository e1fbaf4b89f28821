"""`prepare`, `inspect` and `train`, and what the commands that take Hydra overrides share."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import chessexp
from chessexp.cli.flags import Json, between, settings
from chessexp.errors import UnfinishedJobs
from chessexp.formatting import format_table, print_json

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


def print_jobs(jobs: Sequence[Mapping[str, Any]]) -> None:
    rows = []
    for job in jobs:
        step = f"{job['step']}/{job['steps']}" if job["steps"] else "-"
        rows.append((job["name"], job["state"], step, job["slurm_id"] or "-", job["log"] or "-"))
    print(format_table(("job", "state", "step", "slurm", "log"), rows))
    for job in jobs:
        if job["error"]:
            print(f"{job['name']}: {job['error']}")


def prepare_command(
    *overrides: Override,
    config_dir: ConfigDir = None,
    cfg: Cfg = None,
    multirun: Multirun = False,
    jobs: Jobs = Launching(),
) -> None:
    """Turn PGN into Parquet shards of positions.

    common settings (--cfg job prints them all):
      data.source=GAMES.pgn            a file, folder, glob or URL, or - for stdin
                                       (default: the embedded sample)
      data.dir=DIR                     for the shards (default: under outputs/data)
      data.min_elo=2000                a floor for both ratings (default: none)
      data.max_games=300000            stop after keeping this many
      data=lichess data.month=2024-01  stream a month of Lichess

    The same command again continues an interrupted preparation.

    example: chessexp prepare data.source=games.pgn.zst data.dir=shards
    """
    config = single_config("prepare", overrides, config_dir, jobs, multirun, show=bool(cfg))
    if config is not None:
        print(*chessexp.prepare(config), sep="\n")


BAR_WIDTH = 40


def inspect_command(
    folder: Path,
    /,
    *,
    rows: Annotated[int, between(0, 1000)] = 3,
    by: tuple[str, ...] = (),
    json: Json = False,
) -> None:
    """Describe a prepared folder.

    example: chessexp inspect shards --rows 5

    :param folder: a folder that prepare wrote
    :param rows: how many rows to decode
    :param by: also count the positions by this column, or by several: pieces,clock
    """
    from chessexp.datamodules.loading.inspection import inspect_folder

    columns = [name.strip() for names in by for name in names.split(",")]
    found = inspect_folder(folder, rows=rows, by=columns)
    (print_json if json else _print)(found)


def _print(found: Mapping[str, Any]) -> None:
    duplicates = f"{found['duplicate_rate']:.1%}"
    known = ", ".join(f"{column} {share:.0%}" for column, share in found["known"].items())
    table = format_table(
        ["source", ", ".join(found["source"])],
        [
            ["games", f"{found['games_kept']:,} kept of {found['games_read']:,}"],
            *(["skipped", f"{count:,} {reason}"] for reason, count in found["skipped"].items()),
            ["positions", f"{found['positions']:,} in {found['bytes'] / 1e6:,.1f} MB"],
            [
                "duplicates",
                f"about {duplicates}" if found["duplicate_rate_is_estimate"] else duplicates,
            ],
            ["known", known],
            *(
                [split, f"{size['positions']:,} positions of {size['games']:,} games"]
                for split, size in found["splits"].items()
            ),
        ],
    )
    print(table)
    ratings = found["ratings"]
    _print_shares("result", "games", found["results"])
    _print_shares("phase", "positions", found["phases"])
    _print_shares("mover's rating", "positions", ratings["bands"] | {"unknown": ratings["unknown"]})
    for column, counts in found["slices"].items():
        _print_shares(column, "positions", counts)
    for row in found["rows"]:
        about = [(key, row[key]) for key in ("player", "elo", "opponent_elo", "outcome", "clock")]
        described = ", ".join(f"{key} {value}" for key, value in about if value is not None)
        print()
        table = format_table(
            ["position", row["fen"]],
            [["tokens", row["tokens"]], ["move", f"{row['san']} at ply {row['ply']}. {described}"]],
        )
        print(table)


def _print_shares(title: str, unit: str, counts: Mapping[str, int]) -> None:
    total = sum(counts.values())
    rows = [
        [name, f"{count:>11,}", f"{count / total:6.1%}", "#" * round(BAR_WIDTH * count / total)]
        for name, count in counts.items()
        if count
    ]
    print()
    print(format_table([f"{title:14}", f"{unit:>11}", "", ""], rows))


def train_command(
    *overrides: Override,
    config_dir: ConfigDir = None,
    cfg: Cfg = None,
    multirun: Multirun = False,
    jobs: Jobs = Launching(),
) -> None:
    """Train one model.

    common settings (--cfg job prints them all):
      model=squares_lookahead|squares|encoder|decoder|sequence
      size=tiny|small|base  optim=muon|adamw
      data.source=GAMES.pgn      games to prepare first (default: the sample)
      data.dir=DIR               a prepared folder, [DIR1,DIR2] or 'months/*'
      data/filter=winner_only    or single keys, such as data.filter.min_elo=2400
      budget.epochs=2            or budget.positions=N, or trainer.max_steps=N
      trainer.devices=2          GPUs or CPU processes; they share data.batch_size
      init_from=RUN              fine-tune, at a tenth of the default optim.lr
      hydra.run.dir=RUN          the run folder (default: named by the settings)
      trainer.fast_dev_run=true  Lightning's arguments go under trainer

    The same command again continues an interrupted run. After an edit to the
    model's code it trains again; run.reuse=true keeps the old result, and
    run.fresh=true always starts anew.

    example: chessexp train model=decoder data.source=games.pgn budget.epochs=2
    """
    config = single_config("train", overrides, config_dir, jobs, multirun, show=bool(cfg))
    if config is None:
        return
    summary = chessexp.train(config)
    if "metrics" not in summary:  # a further rank
        return
    metrics, scores = summary["metrics"], "not validated"
    if "val/loss" in metrics:
        scores = (
            f"top-1 {metrics['val/top1']:.1%}, top-3 {metrics['val/top3']:.1%} and log loss "
            f"{metrics['val/loss']:.3f} on {metrics['val/positions']:,.0f} held-out positions"
        )
    print(
        f"{summary['folder'] or 'fast_dev_run'}: {scores}, after {summary['positions_seen']:,} "
        f"positions at {summary['positions_per_second']:,.0f}/s"
        + (f"; {summary['stopped_early']}" if summary.get("stopped_early") else "")
    )
