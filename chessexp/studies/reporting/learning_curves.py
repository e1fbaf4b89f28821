"""Curves from the runs' metrics.csv: validation, the training loss and each of its parts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator
from numpy.typing import NDArray

from chessexp.evaluation.metrics import ON_REQUEST, VALIDATION_METRICS, Metric
from chessexp.studies.reporting.canvas import (
    FAILED,
    FAINT,
    GOOD,
    WIDTH,
    Canvas,
    Drawing,
    height_of,
    line_style,
    number_ticks,
    scale_of,
    wrapped,
)
from chessexp.studies.study_runs import FAILURES, Run, Study
from chessexp.training.run_folder import read_metrics

CURVES = ("val/top1", "val/loss")
SPEED = "train/positions_per_second"
NOT_LOSSES = ("train/lr", "train/gradient_norm", SPEED)
LEAST_SPEED_RATIO = 1.25  # below it, curves by time would repeat those by positions
HARDWARE = ("accelerator", "devices")
MOST_IN_ONE_PANEL = 4
MOST_PANELS = 24
MOST_POINTS = 60
COLUMNS = 3
LEFT = 0.72
POSITIONS = "positions seen"

Curve = dict[float, float]  # by positions seen
Points = NDArray[np.float64]  # (N, 2): how far the run has come, and the value


class Bundle(NamedTuple):
    """One configuration's curves, each a value by positions seen or by seconds."""

    label: str
    finished: Mapping[int, Curve]  # by seed
    failed: Sequence[Curve] = ()  # as far as each was finite, which may be nowhere


class _Lines(NamedTuple):
    label: str
    seeds: list[Points]
    mean: Points
    failed: list[Points]


def read_curves(run: Run) -> dict[str, Curve]:
    """Return `CURVES`, then all else that was logged. Of a step logged twice, the later counts."""
    curves: dict[str, Curve] = {key: {} for key in CURVES}
    for row in read_metrics(run.folder):
        for key, value in row.items() if "positions_seen" in row else ():
            if math.isfinite(value):
                curves.setdefault(key, {})[row["positions_seen"]] = value
    return curves


def _is_drawn(key: str) -> bool:
    return key in CURVES or (key.startswith("train/") and key not in NOT_LOSSES)


def curve_drawings(study: Study, labels: Mapping[str, str]) -> list[Drawing]:
    failed = [run for run in study.lost if run.reason in FAILURES]
    logged = {run.folder: read_curves(run) for run in [*study.runs, *failed]}
    drawings = []
    for key in filter(_is_drawn, dict.fromkeys(key for run in logged.values() for key in run)):
        bundles = [
            Bundle(
                labels[own.name],
                {run.seed: curve for run in own.runs if (curve := logged[run.folder].get(key))},
                [logged[run.folder].get(key, {}) for run in own.lost if run.reason in FAILURES],
            )
            for own in study.configurations
        ]
        part = Metric(key, f"training loss: {key.removeprefix('train/')}", higher_is_better=False)
        if any(bundle.finished for bundle in bundles):
            metric = (VALIDATION_METRICS | ON_REQUEST).get(key, part)
            drawings.append(draw_bundles(metric, bundles).finish(key))
    if bundles := bundles_by_time(study, labels):
        metric = replace(VALIDATION_METRICS["val/top1"], title="validation top-1 by training time")
        canvas = draw_bundles(metric, bundles, "seconds, at each configuration's median speed")
        drawings.insert(1, canvas.finish("val/top1 by time"))
    return drawings


def bundles_by_time(study: Study, labels: Mapping[str, str]) -> list[Bundle]:
    """Return `val/top1` by seconds of training, if speeds differ on one kind of hardware.

    The median speed leaves out compiling, and the moments when a machine was busy.
    """
    kinds = {tuple(map(run.summary.get, HARDWARE)) for run in study.runs}
    bundles, speeds = [], []
    for own in study.configurations:
        logged = {run.seed: read_curves(run) for run in own.runs}
        rates = [
            rate for run in logged.values() for rate in run.get(SPEED, {}).values() if rate > 0
        ]
        curves = {seed: run["val/top1"] for seed, run in logged.items() if run["val/top1"]}
        if rates and curves:
            speeds.append(median(rates))
            timed = {
                seed: {seen / speeds[-1]: top1 for seen, top1 in curve.items()}
                for seed, curve in curves.items()
            }
            bundles.append(Bundle(labels[own.name], timed))
    differ = speeds and max(speeds) >= LEAST_SPEED_RATIO * min(speeds)
    return bundles if differ and len(kinds) == 1 else []


def mean_curve(seeds: Sequence[Points]) -> Points:
    """Average the seeds that span each step, interpolating those that logged other steps.

    >>> mean_curve([np.array([[0, 0], [4, 4]]), np.array([[0, 2], [2, 4], [6, 4]])]).tolist()
    [[0.0, 1.0], [2.0, 3.0], [4.0, 4.0], [6.0, 4.0]]
    """
    if not seeds:
        return np.empty((0, 2))
    steps = np.unique(np.concatenate([points[:, 0] for points in seeds]))
    return np.column_stack([steps, np.nanmean([_at(steps, points) for points in seeds], axis=0)])


def _at(steps: NDArray[np.float64], points: Points) -> NDArray[np.float64]:
    return np.interp(steps, points[:, 0], points[:, 1], left=np.nan, right=np.nan)


def _minus(points: Points, reference: Points) -> Points:
    return np.column_stack([points[:, 0], points[:, 1] - _at(points[:, 0], reference)])


def _points(curve: Mapping[float, float], scale: float) -> Points:
    """A long curve is averaged in runs of neighbours, which also keeps the files small."""
    points = np.array(sorted(curve.items()), float).reshape(-1, 2) * [1, scale]
    if len(points) > MOST_POINTS:
        return np.array([part.mean(axis=0) for part in np.array_split(points, MOST_POINTS)])
    return points


def draw_bundles(metric: Metric, bundles: Sequence[Bundle], across: str = POSITIONS) -> Canvas:
    # A mean over other seeds could reverse what the paired comparisons show.
    seed_sets = [set(bundle.finished) for bundle in bundles if bundle.finished]
    shared, lines = set.intersection(*seed_sets), []
    for label, finished, failed in bundles:
        seeds = {seed: _points(curve, scale_of(metric)) for seed, curve in finished.items()}
        lost = [_points(curve, scale_of(metric)) for curve in failed]
        if seeds or lost:
            mean = mean_curve([seeds[seed] for seed in seeds if seed in shared or not shared])
            label += f" ({len(lost)} failed)" if lost else ""
            lines.append(_Lines(label, list(seeds.values()), mean, lost))
    is_subset = shared and any(seeds != shared for seeds in seed_sets)
    averaged = "the mean of those that all share" if is_subset else "their mean"
    note = f"{metric.direction.capitalize()}. Each seed, and {averaged}."
    note += " × is where one failed." if any(line.failed for line in lines) else ""
    if len(lines) > MOST_PANELS:
        note += f" Only the {MOST_PANELS} of {len(lines)} that end best."
        sign = -1 if metric.higher_is_better else 1
        lines.sort(key=lambda line: sign * line.mean[-1, 1] if line.seeds else math.inf)
        del lines[MOST_PANELS:]
    return (_together if len(lines) <= MOST_IN_ONE_PANEL else _apart)(metric, note, lines, across)


def _together(metric: Metric, note: str, lines: Sequence[_Lines], across: str) -> Canvas:
    legend = [(line.label, line_style(index)) for index, line in enumerate(lines)]
    drawn = [line for line in lines if line.seeds]
    reference = max(drawn, key=lambda line: line.mean[-1, 0])  # the first of the longest
    below = 1.45 if len(drawn) > 1 else 0
    canvas = Canvas(metric.heading, note, 2.4 + below, legend)
    panels = [canvas.axes(LEFT, 0.05, WIDTH - LEFT - 0.2, 1.85)]
    if below:
        panels.append(canvas.axes(LEFT, 2.25, WIDTH - LEFT - 0.2, 1.1))
        canvas.write(LEFT, 2.05, wrapped(f"minus {reference.label}", 4.1, 1), size=9)
        panels[0].tick_params(labelbottom=False)
    for axes in panels:
        _span(axes, lines)
    for rank, (line, (_, style)) in enumerate(zip(lines, legend, strict=True)):
        _draw(panels[0], line, style, rank)
        if below:
            mean, *seeds = (_minus(points, reference.mean) for points in (line.mean, *line.seeds))
            _draw(panels[1], _Lines(line.label, seeds, mean, []), style)
    _limit(panels[0], lines)
    for index, axes in enumerate(panels):
        _ticks(axes, 6, 4, "+" if index else "")
    panels[-1].set_xlabel(across)
    return canvas


def _apart(metric: Metric, note: str, lines: Sequence[_Lines], across: str) -> Canvas:
    width, height, rows = (WIDTH - 0.55) / COLUMNS, 0.85, math.ceil(len(lines) / COLUMNS)
    titles = [wrapped(line.label, width * 1.12) for line in lines]
    step = height + max(map(height_of, titles)) + 0.12
    canvas = Canvas(metric.heading, f"{note} Grey: the other means.", rows * step + 0.45)
    for index, (line, title) in enumerate(zip(lines, titles, strict=True)):
        row, column = divmod(index, COLUMNS)
        left, top = 0.5 + column * width, (row + 1) * step - height
        axes = canvas.axes(left, top, width - 0.2, height)
        canvas.write(left, top - 0.02, title, va="bottom", size=8.5)
        _span(axes, lines)
        axes.add_collection(LineCollection([other.mean for other in lines], color=FAINT, lw=0.6))
        marker = "o" if len(line.mean) == 1 else ""
        _draw(
            axes, line, line_style(0) | {"color": FAILED if line.failed else GOOD, "marker": marker}
        )
        _limit(axes, lines)
        _ticks(axes, 3, 3)
        axes.grid(False)
        axes.tick_params(labelleft=not column, labelbottom=index >= len(lines) - COLUMNS)
    canvas.write(WIDTH / 2 + 0.2, rows * step + 0.27, across, ha="center")
    return canvas


def _draw(axes: Axes, line: _Lines, style: Mapping[str, Any], rank: int = 0) -> None:
    for points in [*line.seeds, *line.failed]:
        axes.plot(*points.T, color=style["color"], alpha=0.3, lw=0.7)
    axes.plot(*line.mean.T, markevery=max(len(line.mean) // 6, 1), **style)
    # Along the top, since a run's last value may be far off the scale.
    height = 0.95 - 0.07 * rank
    for points in line.failed:
        seen, place = points[-1, 0] if len(points) else 0, axes.get_xaxis_transform()
        axes.plot(
            max(seen, axes.get_xlim()[0]),
            height,
            "x",
            color=style["color"],
            mew=1.8,
            transform=place,
            clip_on=False,
        )


def _span(axes: Axes, lines: Sequence[_Lines]) -> None:
    means = [line.mean[:, 0] for line in lines if line.seeds]
    first, shortest, longest = min(m[0] for m in means), *np.sort([m[-1] for m in means])[[0, -1]]
    if first > 0 and longest > 8 * shortest:  # short runs would shrink to nothing
        axes.set(xscale="log", xlim=(first / 1.2, longest * 1.2))
        axes.minorticks_off()
    else:
        axes.set_xlim(0, 1.03 * longest or 1)


def _limit(axes: Axes, lines: Sequence[_Lines]) -> None:
    """Scale to the runs that finished: one that blows up would flatten all the others."""
    values = np.concatenate([points[:, 1] for line in lines for points in line.seeds])
    room = 0.07 * np.ptp(values) or 0.05 * abs(values[0]) or 1
    axes.set_ylim(values.min() - room, values.max() + room)


def _ticks(axes: Axes, across: int, up: int, sign: str = "") -> None:
    linear = MaxNLocator(across, steps=[1, 2, 5, 10])
    is_log = axes.get_xscale() == "log"
    axes.xaxis.set_major_locator(LogLocator(numticks=across) if is_log else linear)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    number_ticks(axes.yaxis, up, sign)
