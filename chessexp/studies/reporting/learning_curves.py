"""Curves from the runs' metrics.csv: validation, the training loss and each of its parts."""

import csv
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from chessexp.evaluation.metrics import METRICS, ON_REQUEST, Metric
from chessexp.studies.reporting.figures.canvas import Drawing, styled
from chessexp.studies.reporting.figures.curves import Bundle, draw_bundles
from chessexp.studies.study_runs import Run

CURVES = ("val/top1", "val/loss")
SPEED = "train/positions_per_second"
NOT_LOSSES = ("train/lr", "train/gradient_norm", SPEED)
LEAST_SPEED_RATIO = 1.25  # below it, curves by time would repeat those by positions
HARDWARE = ("accelerator", "devices")

Curve = dict[float, float]  # by positions seen


def read_curves(run_folder: Path) -> dict[str, Curve]:
    """Return `CURVES` and the training losses. Of a step logged twice, the later value counts."""
    return {key: {} for key in CURVES} | _read_columns(run_folder, _is_drawn)


def _read_columns(run_folder: Path, is_wanted: Callable[[str], bool]) -> dict[str, Curve]:
    curves: dict[str, Curve] = {}
    path = run_folder / "metrics.csv"
    with suppress(FileNotFoundError, csv.Error), path.open(errors="replace", newline="") as file:
        rows = csv.DictReader(file)
        wanted = list(filter(is_wanted, rows.fieldnames or ()))
        for row in rows:
            for key in filter(row.get, wanted):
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
    drawings = [drawing for _, drawing in _drawings(configurations, labels, diverged)]
    if bundles := bundles_by_time(configurations, labels):
        metric = replace(METRICS["val/top1"], title="validation top-1 by training time")
        canvas = draw_bundles(metric, bundles, "seconds, at each configuration's median speed")
        drawings.insert(1, canvas.finish("val/top1 by time"))
    return drawings


def bundles_by_time(
    configurations: Sequence[Sequence[Run]], labels: Mapping[str, str]
) -> list[Bundle]:
    """Return `val/top1` by seconds of training, if speeds differ on one kind of hardware.

    The median speed leaves out compiling, and the moments when a machine was busy.
    """
    kinds = {tuple(map(run.summary.get, HARDWARE)) for runs in configurations for run in runs}
    bundles, speeds = [], []
    for runs in configurations:
        logged = [_read_columns(run.folder, {SPEED, "val/top1"}.__contains__) for run in runs]
        rates = [rate for run in logged for rate in run.get(SPEED, {}).values() if rate > 0]
        curves = [run["val/top1"] for run in logged if "val/top1" in run]
        if rates and curves:
            speeds.append(median(rates))
            timed = [{seen / speeds[-1]: top1 for seen, top1 in c.items()} for c in curves]
            bundles.append(Bundle(labels[runs[0].configuration], timed, ()))
    differ = speeds and max(speeds) >= LEAST_SPEED_RATIO * min(speeds)
    return bundles if differ and len(kinds) == 1 else []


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
