"""Figures with a line for each estimate, and a dot for each seed: the ranking, effects, slices."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.answer import diverged_counts
from chessexp.studies.reporting.comparisons import Row
from chessexp.studies.reporting.detail_tables import shown_slices, slice_rows
from chessexp.studies.reporting.figures.canvas import (
    BAD,
    CHARACTER,
    GOOD,
    QUIET,
    WIDTH,
    Canvas,
    Drawing,
    height_of,
    number_ticks,
    scale_of,
    wrapped,
)
from chessexp.studies.reporting.figures.heat_map import Cell, heat_map
from chessexp.studies.reporting.names import Names, setting_name
from chessexp.studies.reporting.report import Report
from chessexp.studies.reporting.report_tables import SLICES, main_metrics, metrics_of, shown_effects

MOST_SLICE_LINES = 24  # more become a heat map
VERDICT_COLOURS = {"better": GOOD, "worse": BAD}
KEY = "Blue is better, orange worse, grey undecided."


class Line(NamedTuple):
    label: str
    value: float | None
    seeds: Sequence[float] = ()
    ends: Sequence[float] = ()
    colour: str = QUIET
    diverged: int = 0
    group: str = ""


def ranking(report: Report) -> Iterator[Drawing]:
    best, names = report["best"], Names(report)
    if not best or len(names.configurations) < 2:
        return
    key, diverged = best["metric"], diverged_counts(report)
    metric, lines = metrics_of(report)[key], []
    order = [best["name"], *(rival["name"] for rival in best["rivals"]), *diverged]
    for name in dict.fromkeys(order):
        runs = [run for run in report["runs"] if run["levels"] == names.levels[name]]
        seeds = [run["metrics"][key] for run in runs if key in run["metrics"]]
        colour = GOOD if name in (best["name"], *best["ties"]) else QUIET
        value = sum(seeds) / len(seeds) if seeds else None
        lines.append(Line(names.configurations[name], value, seeds, (), colour, diverged[name]))
    blue = "the leader, and those that cannot be told from it" if best["ties"] else "the winner"
    note = f"{metric.direction.capitalize()}. Each seed, and their mean. Blue: {blue}."
    yield _plot(f"Ranking by {metric.title}", note, lines, metric, sign="").finish("ranking")


def effects(report: Report) -> Iterator[Drawing]:
    names, shown, main = Names(report), shown_effects(report), main_metrics(report)
    for key in main[:1] + [key for key in main[1:] if key not in SLICES]:
        metric, lines = metrics_of(report)[key], []
        for row in (row for row in shown if row["metric"] == key):
            factor = row["factor"]
            if row.get("where"):
                group = names.change(factor, row["level"], row["baseline"])
                lines.append(_effect_line(row, names.settings(row["where"]), group))
            else:
                opening = "" if factor == "arm" else f"{names.factor(factor)}: "
                group = f"{opening}against {names.level(factor, row['baseline'])}"
                lines.append(_effect_line(row, names.level(factor, row["level"]), group))
        if lines:
            note = f"{metric.direction.capitalize()}. 95% intervals; a dot is a seed. {KEY}"
            yield _plot(f"Effects on {metric.title}", note, lines, metric).finish(f"effects-{key}")


def slices(report: Report) -> Iterator[Drawing]:
    names = Names(report)
    for key, column in shown_slices(report):
        metric, rows = metrics_of(report)[key], slice_rows(report["slices"], key, column)
        title = f"Effects on {metric.title}, by {setting_name(column)}"
        if len(rows) > MOST_SLICE_LINES and len({row["label"] for row in rows}) <= 12:
            yield _slice_map(title, rows, metric, names).finish(f"slices-{key}-{column}")
        elif rows:
            lines = [_effect_line(row, row["label"], names.comparison(row)) for row in rows]
            note = f"{metric.direction.capitalize()}. 95% intervals; a dot is a seed. {KEY}"
            yield _plot(title, note, lines, metric).finish(f"slices-{key}-{column}")


def _slice_map(title: str, rows: Sequence[Row], metric: Metric, names: Names) -> Canvas:
    cells = {}
    for row in rows:
        comparison = names.comparison(row) + (" (some diverged)" if row["diverged"] else "")
        is_clear = row["verdict_of_finished"] in VERDICT_COLOURS
        gain = row["difference"] * (1 if metric.higher_is_better else -1)
        text = metric.number(row["difference"], "+").replace("-", "−")
        cells[comparison, row["label"]] = Cell(text, gain if is_clear else None, is_clear)
    comparisons, labels = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
    note = f"{_difference_in(metric).capitalize()}. Blue is better and red worse."
    note += " Grey: the 95% interval holds zero."
    axis_titles = ("", setting_name(rows[0]["column"]))
    return heat_map(
        title, note, cells, comparisons, labels, axis_titles=axis_titles, around_zero=True
    )


def _effect_line(row: Row, label: str, group: str) -> Line:
    ends = () if row["low"] is None else (row["low"], row["high"])
    colour = VERDICT_COLOURS.get(row["verdict"], QUIET)
    return Line(label, row["difference"], row["by_seed"], ends, colour, len(row["diverged"]), group)


def _difference_in(metric: Metric) -> str:
    unit = "points" if metric.is_fraction else metric.unit
    return f"difference ({unit})" if unit else "difference"


def _plot(title: str, note: str, lines: Sequence[Line], metric: Metric, sign: str = "+") -> Canvas:
    rows: list[tuple[str, Line | None]] = []  # a group's name has no line
    for group, members in groupby(lines, lambda line: line.group):
        rows += [(wrapped(group, WIDTH * 0.92), None)] if group else []
        for member in members:
            aside = f"\n{member.diverged} diverged" if member.diverged else ""
            rows.append((wrapped(member.label, 2.6) + aside, member))
    edges = [0.0, *accumulate(height_of(label) + 0.12 for label, _ in rows)]
    longest = max(len(part) for label, line in rows if line for part in label.split("\n"))
    left, right, scale = longest * CHARACTER * 0.92 + 0.25, 0.62, scale_of(metric)
    canvas = Canvas(title, note, edges[-1] + 0.5)
    axes = canvas.axes(left, 0, WIDTH - left - right, edges[-1])
    for (label, line), top, bottom in zip(rows, edges, edges[1:], strict=False):
        y = (top + bottom) / 2
        if line is None:
            axes.axhspan(top, bottom, color="white", lw=0, zorder=2.5)
            canvas.write(0.03, y + 0.03, label, va="center", weight="bold", size=9)
            continue
        axes.axhline(y, color="#ececec", lw=0.6, zorder=0.5)
        if line.diverged:
            label, _, aside = label.rpartition("\n")
            canvas.write(
                left - 0.08, bottom - 0.09, aside, ha="right", va="bottom", color=BAD, size=9
            )
        canvas.write(left - 0.08, top + (0.1 if line.diverged else 0.07), label, ha="right", size=9)
        if line.value is not None:
            dots: dict[str, Any] = {"color": line.colour, "ls": "", "clip_on": False}
            axes.plot([end * scale for end in line.ends], [y] * len(line.ends), color=line.colour)
            seeds = [value * scale for value in line.seeds]
            axes.plot(seeds, [y + 0.085] * len(seeds), marker="o", ms=3.4, alpha=0.6, mew=0, **dots)
            axes.plot([line.value * scale], [y], marker="D", ms=5, **dots)
            number = metric.number(line.value, sign).replace("-", "−")
            canvas.write(
                WIDTH - 0.03, y, number, ha="right", va="center", color=line.colour, size=9
            )
    if sign:
        axes.axvline(0, color="black", lw=0.8, zorder=1.8)
    axes.set(ylim=(edges[-1], 0), yticks=[])
    axes.set_xlabel(_difference_in(metric) if sign else wrapped(metric.heading, 3.2, 1))
    axes.spines["left"].set_visible(False)
    number_ticks(axes.xaxis, 4, sign)
    return canvas
