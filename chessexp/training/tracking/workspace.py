"""A study's comparison workspace in Weights & Biases, made from code."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as ws

from chessexp.errors import ChessexpError, one_line
from chessexp.training.tracking import group_name
from chessexp.training.tracking.records import X_AXIS
from chessexp.training.tracking.syncing import online_obstacle

CONFIGURATION = "run.configuration"
RESULTS = "Results"  # bars of the final values; every other section has curves
CURVES = {
    "Validation": ("val/top1", "val/top3", "val/loss", "val/illegal_rate"),
    "Play": ("openings/mean_rank", "openings/book_top1", "match/score"),  # from the callbacks
    "Training": ("train/loss", "train/lr", "train/gradient_norm", "train/positions_per_second"),
}
FINALS = ("val/top1", "val/loss")
MOST_CONFIGURATIONS = 50

Sections = dict[str, list[str]]  # each one's metrics, a panel for each


def choose_sections(results: Sequence[str], is_logged: Callable[[str], bool]) -> Sections:
    """Return the results, the primary one first, and then those of the curves that are logged."""
    bars = dict.fromkeys([*results, *filter(is_logged, FINALS)])
    curves = {heading: list(filter(is_logged, metrics)) for heading, metrics in CURVES.items()}
    return {RESULTS: list(bars)} | {heading: own for heading, own in curves.items() if own}


def _panel(heading: str, metric: str) -> panels.BarPlot | panels.LinePlot:
    over_seeds: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "minmax"}
    if heading == RESULTS:
        return panels.BarPlot(title=metric, metrics=[metric], **over_seeds)
    return panels.LinePlot(title=metric, x=X_AXIS, y=[metric], **over_seeds)


def build_workspace(study: str, shown: Sections, *, project: str, entity: str) -> ws.Workspace:
    """Return a view of the study's runs, with the mean and range over seeds. Needs no network."""
    sections = [
        ws.Section(name=heading, panels=[_panel(heading, key) for key in metrics], is_open=True)
        for heading, metrics in shown.items()
    ]
    study = group_name(study)
    # The library refuses symbols in a name. It also rewrites a filter's text before parsing it
    # as Python, so there they are escaped.
    name = re.sub(r"[^\w.-]+", " ", study)
    group = re.sub(r"[^\w.-]", lambda symbol: rf"\U{ord(symbol[0]):08x}", study)
    return ws.Workspace(
        name=f"chessexp: {name}",
        entity=entity,
        project=project,
        sections=sections,
        settings=ws.WorkspaceSettings(x_axis=X_AXIS, max_runs=MOST_CONFIGURATIONS),
        runset_settings=ws.RunsetSettings(
            filters=f"Metric('Group') == '{group}' and Metric('JobType') == 'train'",
            groupby=[ws.Config(CONFIGURATION)],
        ),
    )


def save_workspace(study: str, shown: Sections, *, project: str, entity: str | None) -> str:
    """Save the workspace as a new view of the project, and return its URL."""
    if obstacle := online_obstacle():
        raise ChessexpError(
            f"The dashboard needs W&B online, but {obstacle}. `chessexp report` needs no account."
        )
    try:
        entity = entity or wandb.Api().default_entity
        if not entity:
            raise ChessexpError("Your W&B account has no default entity. Give one with --entity.")
        return str(build_workspace(study, shown, project=project, entity=entity).save().url)
    except wandb.Error as error:
        raise ChessexpError(
            f"W&B refused the workspace: {one_line(error)}. Check --entity and --project, and "
            "upload the study's runs first with `chessexp sync`."
        ) from error
