"""Validation curves from the runs' metrics.csv, as SVG."""

import csv
import io
import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from chessexp.studies.metrics import METRICS
from chessexp.studies.study_runs import Run

CURVES = ("val/top1", "val/loss")
NOT_PARTS = ("train/loss", "train/lr", "train/gradient_norm", "train/positions_per_second")
# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
DASHES = ("-", "--", ":", "-.")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name stays a $
    "svg.fonttype": "none",
    "svg.hashsalt": "chessexp",  # the same study gives the same file
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
}

Curve = dict[float, float]  # by positions seen


def read_curves(run_folder: Path) -> dict[str, Curve]:
    """Return `CURVES` and the parts of the loss. Of a step logged twice, the later value counts."""
    curves: dict[str, Curve] = {key: {} for key in CURVES}
    path = run_folder / "metrics.csv"
    with suppress(FileNotFoundError, csv.Error), path.open(errors="replace", newline="") as file:
        for row in csv.DictReader(file):
            for key in filter(row.get, filter(_is_drawn, row)):
                with suppress(KeyError, TypeError, ValueError):
                    if math.isfinite(value := float(row[key])):
                        curves.setdefault(key, {})[float(row["positions_seen"])] = value
    return curves


def _is_drawn(key: str | None) -> bool:
    return key in CURVES or (str(key).startswith("train/") and key not in NOT_PARTS)


def curve_title(key: str) -> str:
    return METRICS[key].title if key in CURVES else f"training loss: {key.removeprefix('train/')}"


def draw_curves(configurations: Sequence[Sequence[Run]]) -> dict[str, str]:
    """Return an SVG for each metric that was logged: a faint line a seed, and their mean."""
    logged = {
        runs[0].configuration: [read_curves(r.folder) for r in runs] for runs in configurations
    }
    drawings = {}
    for key in dict.fromkeys(key for runs in logged.values() for run in runs for key in run):
        curves = {name: [run[key] for run in runs if run.get(key)] for name, runs in logged.items()}
        if any(curves.values()):
            with matplotlib.rc_context(STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
                drawings[key] = _draw(key, curves)
    return drawings


def _draw(key: str, curves: dict[str, list[Curve]]) -> str:
    figure = Figure(figsize=(5.2, 3.0))
    axes = figure.subplots()
    handles = []
    for index, (name, seeds) in enumerate(curves.items()):
        colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]
        for curve in seeds:
            axes.plot(*zip(*sorted(curve.items()), strict=True), color=colour, alpha=0.3, lw=0.8)
        shared = sorted(set.intersection(*map(set, seeds))) if seeds else []
        mean = [np.mean([curve[seen] for curve in seeds]) for seen in shared]
        axes.plot(shared, mean, color=colour, ls=dashes, lw=1.8, marker="o", markersize=2.5)
        handles.append(Line2D([], [], color=colour, ls=dashes, lw=1.8, label=f" {name}"))
    axes.set(xlabel="positions seen", xlim=(0, None))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.set_title(curve_title(key), loc="left", fontweight="bold")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if key in METRICS and METRICS[key].is_fraction:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    columns = 2 if max(map(len, curves)) < 28 else 1
    axes.legend(
        handles=handles, loc="upper left", bbox_to_anchor=(0, -0.2), ncols=columns, frameon=False
    )
    svg = io.StringIO()
    figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
    return svg.getvalue()
