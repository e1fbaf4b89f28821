"""`sweep`, `status`, `judge`, `report`, `dashboard` and `sync`."""

import logging
from itertools import takewhile
from os.path import expanduser, isdir
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import chessexp.sweeps
from chessexp.cli.flags import Json, Overwrite
from chessexp.cli.training import ConfigDir, Jobs, Launching, Override, print_jobs, run_jobs
from chessexp.errors import ChessexpError
from chessexp.formatting import format_table, print_json

log = logging.getLogger(__name__)

_SHIPPED = sorted(path.stem for path in Path(chessexp.sweeps.__file__).parent.glob("*.yaml"))


def sweep_command(
    name: Annotated[str, Parameter(help=f"a study's file or folder, or {', '.join(_SHIPPED)}")],
    /,
    *overrides: Override,
    config_dir: ConfigDir = None,
    jobs: Jobs = Launching(),
    json: Json = False,
) -> None:
    """Run a study: train and judge every configuration.

    Any setting of `chessexp train` applies to every run, and a=1,2 adds a factor.
      seed=1,2                other seeds
      arm=NAME1,NAME2         only these arms
      hydra.sweep.dir=FOLDER  the study's folder (default: outputs/NAME)
      hydra/launcher=slurm    a job array; then hydra.launcher.partition,
                              .gpus_per_node, .nodes and .timeout_min
      judge.match_games=200   how finished runs are judged; judge.stages=[] skips it

    The same command again skips finished runs, resumes interrupted ones and
    retries failed ones. Other seeds or arms are added to the study. Given the
    study's folder, it continues from the file and overrides stored there.

    example: chessexp sweep winner_only data.source=games.pgn budget.epochs=2
    """
    run_jobs(name, ["train", "judge"], overrides, config_dir, jobs, json=json)


def status_command(folder: Path, /, *, json: Json = False) -> None:
    """List the jobs of a study, with their state and log.

    example: chessexp status outputs/winner_only

    :param folder: a study's folder, or a run's
    """
    from chessexp.studies.sweeping.study_folder import study_status

    jobs = study_status(folder)
    if json:
        print_json({"jobs": jobs})
    else:
        print_jobs(jobs)


def judge_command(folder: Path, /, *overrides: str, json: Json = False) -> None:
    """Judge the finished runs of a study and its references, without retraining.

    example: chessexp judge outputs/winner_only judge.opponent=stockfish:5

    The keys are stages, games, tests, max_games, include_trained, new_games,
    skip_plies, by, book, book_games, opening_lines, opponent, match_games,
    time_control, collapse_positions, collapse_nodes, puzzles, max_puzzles,
    play_for, device and seed, and measures.NAME.SETTING for any other setting
    of a measure. Further folders may follow the first, to get the same tests.

    :param folder: the folder of a sweep, of train -m, or of a run
    :param overrides: judge.KEY=VALUE, to change the settings that each run last had
    """
    from chessexp.studies.judging import judge_references, judge_study
    from chessexp.studies.study_runs import read_studies

    others = list(map(Path, takewhile(isdir, map(expanduser, overrides))))
    study, overrides = read_studies([folder.expanduser(), *others]), overrides[len(others) :]
    outcomes = judge_study(study, overrides)
    references = judge_references(study, overrides)
    if json:
        print_json({"runs": outcomes, "references": references, "missing": study.missing})
    for run in study.missing:
        log.warning("%s was not judged: %s", run["name"], run["reason"])
    if errors := [outcome["error"] for outcome in outcomes if outcome["error"]]:
        raise ChessexpError(f"{len(errors)} of {len(outcomes)} runs are not judged. {errors[0]}")
    for reference in references:
        if reference["error"]:
            raise ChessexpError(f"The reference {reference['name']}: {reference['error']}")
    fresh = sum(bool(outcome["judged"]) for outcome in outcomes)
    log.info(
        "Judged %d runs; %d were up to date. `chessexp report` compares them.",
        fresh,
        len(outcomes) - fresh,
    )


def report_command(
    folder: Path,
    /,
    *others: Path,
    baseline: list[str] | None = None,
    primary: str | None = None,
    output: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Compare a study's configurations, with confidence intervals.

    example: chessexp report outputs/winner_only

    :param folder: the folder of a sweep, of train -m, or of runs
    :param others: further studies with the same test, to compare with it
    :param baseline: [FACTOR=]LEVEL to compare with, instead of the study's; may be repeated
    :param primary: name the best by this metric instead of the study's primary one
    :param output: the folder for the page, tables and figures (default: FOLDER/report)
    """
    from chessexp.studies.reporting import report_files, tables
    from chessexp.studies.reporting.names import printable

    found = report_files.report(
        folder,
        *others,
        baseline=baseline or (),
        primary=primary,
        output=output,
        overwrite=overwrite,
    )
    if json:
        print_json(found)
        return
    for sentence in filter(None, [found["question"], *found["answer"]]):
        print(printable(sentence))
    print()
    results = tables.results_table(found)
    print(format_table(results.headings, results.rows))
    if tables.PAIRED in results.note:
        print(tables.PAIRED.strip())
    for contrast in tables.contrasts(found):
        print("\n" + printable(f"{contrast.title}. {tables.finding(contrast)}"))


def dashboard_command(
    name: str,
    /,
    *,
    project: str | None = None,
    entity: str | None = None,
    dry_run: bool = False,
    json: Json = False,
) -> None:
    """Create a study's comparison workspace in W&B.

    example: chessexp dashboard winner_only --entity my-team

    :param name: the study's name, which is its W&B group, or its folder
    :param project: default: that of the folder's runs, or chessexp
    :param entity: default: that of the folder's runs, or your own
    :param dry_run: list the panels, without contacting W&B
    """
    from chessexp.studies.reporting.wandb_results import dashboard_sections
    from chessexp.training.run_folder import OUTPUTS, read_stored_config
    from chessexp.training.tracking import group_name, require_installed

    require_installed("wandb", "wandb_workspaces")
    from chessexp.training.tracking.workspace import save_workspace

    folder, stem = Path(name).expanduser(), name.removesuffix(".yaml").split("/")[-1]
    folder = folder if folder.is_dir() else OUTPUTS / stem
    config = next(filter(None, map(read_stored_config, [folder, *sorted(folder.glob("*/"))])), {})
    study = config.get("run", {}).get("study") or stem
    project = project or config.get("logger", {}).get("project") or "chessexp"
    entity = entity or config.get("logger", {}).get("entity")

    sections = dashboard_sections(folder, name)
    url = None if dry_run else save_workspace(study, sections, project=project, entity=entity)
    if json:
        print_json({"study": study, "project": project, "sections": sections, "url": url})
    elif url:
        print(url)
    else:
        print(
            f"The workspace of the group {group_name(study)} in the project {project} would show:"
        )
        for heading, metrics in sections.items():
            print(f"  {heading}: {', '.join(metrics)}")


def sync_command(folder: Path, /, *, dry_run: bool = False, json: Json = False) -> None:
    """Upload a study's offline W&B runs.

    example: chessexp sync outputs/winner_only

    :param folder: a study's folder, or a run's
    :param dry_run: list what would be uploaded
    """
    from chessexp.training.tracking import require_installed

    require_installed("wandb")
    from chessexp.training.tracking.syncing import sync as upload
    from chessexp.training.tracking.syncing import unsynced_parts

    parts = unsynced_parts(folder)
    if parts and not dry_run:
        upload(parts)
    if json:
        print_json({"records": [str(part) for part in parts], "uploaded": not dry_run})
    else:
        verb = "to upload" if dry_run else "uploaded"
        print(*parts, f"{len(parts)} records {verb}.", sep="\n")
