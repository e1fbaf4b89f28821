"""Curves from the runs' metrics.csv: validation, the training loss and each of its parts."""

import csv
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from chessexp.studies.metrics import METRICS, ON_REQUEST, Metric
from chessexp.studies.reporting.figures.canvas import Drawing, styled
from chessexp.studies.reporting.figures.curves import Bundle, draw_bundles
from chessexp.studies.study_runs import Run

CURVES = ("val/top1", "val/loss")
NOT_LOSSES = ("train/lr", "train/gradient_norm", "train/positions_per_second")

Curve = dict[float, float]  # by positions seen


def read_curves(run_folder: Path) -> dict[str, Curve]:
    """Return `CURVES` and the training losses. Of a step logged twice, the later value counts."""
    curves: dict[str, Curve] = {key: {} for key in CURVES}
    path = run_folder / "metrics.csv"
    with suppress(FileNotFoundError, csv.Error), path.open(errors="replace", newline="") as file:
        rows = csv.DictReader(file)
        drawn = list(filter(_is_drawn, rows.fieldnames or ()))
        for row in rows:
            for key in filter(row.get, drawn):
                with suppress(KeyError, TypeError, ValueError):
                    seen, value = float(row["positions_seen"]), float(row[key])
                    if math.isfinite(value):
                        curves.setdefault(key, {})[seen] = value
    return curves


def _is_drawn(key: str) -> bool:
    return key in CURVES or (key.startswith("train/") and key not in NOT_LOSSES)


def draw_curves(configurations: Sequence[Sequence[Run]]) -> dict[str, str]:
    """Return an SVG for each metric that was logged."""
    labels = {runs[0].configuration: runs[0].configuration for runs in configurations}
    with styled():
        return {key: drawing.svg for key, drawing in _drawings(configurations, labels, ())}


def curve_drawings(
    configurations: Sequence[Sequence[Run]], labels: Mapping[str, str], diverged: Sequence[Run]
) -> list[Drawing]:
    return [drawing for _, drawing in _drawings(configurations, labels, diverged)]


def _drawings(
    configurations: Sequence[Sequence[Run]], labels: Mapping[str, str], diverged: Sequence[Run]
) -> Iterator[tuple[str, Drawing]]:
    finished = [run for runs in configurations for run in runs]
    logged = {run.folder: read_curves(run.folder) for run in [*finished, *diverged]}

    def curves(runs: Sequence[Run], name: str, key: str) -> list[Curve]:
        return [logged[run.folder].get(key, {}) for run in runs if run.configuration == name]

    for key in dict.fromkeys(key for run in logged.values() for key in run):
        bundles = [
            Bundle(
                label, list(filter(None, curves(finished, name, key))), curves(diverged, name, key)
            )
            for name, label in labels.items()
        ]
        part = Metric(f"training loss: {key.removeprefix('train/')}", "", 3, False, None)
        if any(bundle.finished for bundle in bundles):
            yield key, draw_bundles((METRICS | ON_REQUEST).get(key, part), bundles).finish(key)
