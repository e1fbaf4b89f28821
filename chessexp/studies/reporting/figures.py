"""The figures of results: the ranking, effects, slices, the grid of factors and scaling laws."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.canvas import (
    BAD,
    CHARACTER,
    DASHES,
    FAILED,
    GOOD,
    QUIET,
    WIDTH,
    Canvas,
    Cell,
    Drawing,
    heat_map,
    height_of,
    line_style,
    number_ticks,
    scale_of,
    wrapped,
)
from chessexp.studies.reporting.comparisons import Report, Row
from chessexp.studies.reporting.names import REFERENCE, Names, setting_name
from chessexp.studies.reporting.tables import (
    exponent_cells,
    failures,
    headline_metrics,
    metrics_of,
    shown_effects,
    shown_slices,
    slice_rows,
)
from chessexp.studies.study_runs import Study

MOST_SLICE_LINES = 24  # more become a heat map
VERDICT_COLOURS = {"better": GOOD, "worse": BAD}
KEY = "Blue is better, orange worse, grey undecided."
PAIRED_NOTE = "Where seeds differ, a mean is the leader's plus their paired difference."
MOST_SERIES = 7
MOST_TICKS = 7


class Line(NamedTuple):
    label: str
    value: float | None
    seeds: Sequence[float] = ()
    ends: Sequence[float] = ()
    colour: str = QUIET
    failures: str = ""
    group: str = ""


class ReferenceLine(NamedTuple):
    label: str
    style: dict[str, Any]
    place: float  # on the metric's axis


def ranking(report: Report) -> Iterator[Drawing]:
    if not report["best"] or len(report["configurations"]) + len(report["references"]) < 2:
        return
    metric, is_paired = metrics_of(report)[report["best"]["metric"]], _has_unequal_seeds(report)
    shown = "Seeds differ, so each is paired with the leader's" if is_paired else "Each seed"
    note = (
        f"{metric.direction.capitalize()}. {shown}; ◆ is the mean. Blue is the "
        "leader or better, orange worse, grey undecided."
    )
    title, sign = f"Ranking by {metric.title}", "+" if is_paired else ""
    zero = report["best"]["mean"] if is_paired else 0.0
    references = reference_lines(report, report["best"]["metric"], zero)
    yield _plot(title, note, ranking_lines(report), metric, sign, references).finish("ranking")


def reference_lines(report: Report, key: str, zero: float = 0.0) -> list[ReferenceLine]:
    metric, lines = metrics_of(report)[key], []
    for index, row in enumerate(report["references"]):
        if (value := row["metrics"].get(key)) is not None:
            style = {"color": "black", "ls": DASHES[(index + 1) % len(DASHES)], "lw": 1.1}
            label = f"{row['name']} (reference): {metric.number(value)}"
            lines.append(ReferenceLine(label, style, (value - zero) * scale_of(metric)))
    return lines


def ranking_lines(report: Report) -> list[Line]:
    """Return the leader, then the others: their values, or their differences if seeds differ."""
    best, labels = report["best"], Names(report).configurations
    key, rows = best["metric"], {row["name"]: row for row in report["configurations"]}
    leader: Row = {"verdict": "better", "difference": 0.0, "by_seed": []}
    rivals = {best["name"]: leader} | {rival["name"]: rival for rival in best["rivals"]}
    is_paired, lines = _has_unequal_seeds(report), []
    for name in rivals | rows:
        rival, found = rivals.get(name, {}), rows[name]["metrics"].get(key)
        if is_paired:
            value, seeds = rival.get("difference"), rival.get("by_seed", [])
        else:
            runs = (r for r in report["runs"] if r["configuration"] == name and not r["collapsed"])
            seeds = [run["metrics"][key] for run in runs if key in run["metrics"]]
            value = found and found["mean"]
        colour = VERDICT_COLOURS.get(rival.get("verdict", ""), QUIET)
        lines.append(Line(labels[name], value, seeds, (), colour, failures(rows[name])))
    return lines


def _has_unequal_seeds(report: Report) -> bool:
    found = (row["metrics"].get(report["best"]["metric"]) for row in report["configurations"])
    return any(own["paired_mean"] != own["mean"] for own in found if own)


def effects(report: Report, *, of_references: bool = False) -> Iterator[Drawing]:
    name, title = ("references", "Differences in") if of_references else ("effects", "Effects on")
    for key in headline_metrics(report):
        if lines := effect_lines(report, key, of_references=of_references):
            metric = metrics_of(report)[key]
            note = f"{metric.direction.capitalize()}. 95% intervals; a dot is a seed. {KEY}"
            yield _plot(f"{title} {metric.title}", note, lines, metric).finish(f"{name}-{key}")


def effect_lines(report: Report, key: str, *, of_references: bool = False) -> list[Line]:
    names, lines = Names(report), []
    rows = shown_effects(report, of_references=of_references)
    for row in (row for row in rows if row["metric"] == key):
        factor = row["factor"]
        if factor == REFERENCE:
            label = names.configurations[row["level"]]
            lines.append(_effect_line(row, label, f"against {row['baseline']}"))
        elif row.get("where"):
            group = names.change(factor, row["level"], row["baseline"])
            lines.append(_effect_line(row, names.settings(row["where"]), group))
        else:
            opening = "" if factor == "arm" else f"{names.factor(factor)}: "
            group = f"{opening}against {names.level(factor, row['baseline'])}"
            lines.append(_effect_line(row, names.level(factor, row["level"]), group))
    return lines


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
        comparison = names.comparison(row) + (f" ({failures(row)})" if failures(row) else "")
        is_clear = row["verdict_of_finished"] in VERDICT_COLOURS
        gain = row["difference"] * (1 if metric.higher_is_better else -1)
        text = metric.number(row["difference"], "+").replace("-", "−")
        cells[comparison, row["label"]] = Cell(text, gain if is_clear else None, is_clear)
    comparisons, labels = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
    note = f"{_difference_in(metric).capitalize()}. Blue is better and orange worse."
    note += " Grey: the 95% interval holds zero."
    axis_titles = ("", setting_name(rows[0]["column"]))
    return heat_map(
        title, note, cells, comparisons, labels, axis_titles=axis_titles, around_zero=True
    )


def _effect_line(row: Row, label: str, group: str) -> Line:
    ends = () if row["low"] is None else (row["low"], row["high"])
    colour = VERDICT_COLOURS.get(row["verdict_of_finished"], QUIET)
    return Line(label, row["difference"], row["by_seed"], ends, colour, failures(row), group)


def _difference_in(metric: Metric) -> str:
    unit = "points" if metric.is_fraction else metric.unit
    return f"difference ({unit})" if unit else "difference"


def _plot(
    title: str,
    note: str,
    lines: Sequence[Line],
    metric: Metric,
    sign: str = "+",
    references: Sequence[ReferenceLine] = (),
) -> Canvas:
    rows: list[tuple[str, Line | None]] = []  # a group's name has no line
    for group, members in groupby(lines, lambda line: line.group):
        rows += [(wrapped(group, WIDTH * 0.92), None)] if group else []
        for member in members:
            aside = f"\n{member.failures}" if member.failures else ""
            rows.append((wrapped(member.label, 2.6) + aside, member))
    edges = [0.0, *accumulate(height_of(label) + 0.12 for label, _ in rows)]
    longest = max(len(part) for label, line in rows if line for part in label.split("\n"))
    left, right, scale = longest * CHARACTER * 0.92 + 0.25, 0.62, scale_of(metric)
    canvas = Canvas(title, note, edges[-1] + 0.5, [line[:2] for line in references])
    axes = canvas.axes(left, 0, WIDTH - left - right, edges[-1])
    for reference in references:
        axes.axvline(reference.place, **reference.style)
    for (label, line), top, bottom in zip(rows, edges, edges[1:], strict=False):
        y = (top + bottom) / 2
        if line is None:
            axes.axhspan(top, bottom, color="white", lw=0, zorder=2.5)
            canvas.write(0.03, y + 0.03, label, va="center", weight="bold", size=9)
            continue
        axes.axhline(y, color="#ececec", lw=0.6, zorder=0.5)
        if line.failures:
            label, _, aside = label.rpartition("\n")
            canvas.write(
                left - 0.08, bottom - 0.09, aside, ha="right", va="bottom", color=FAILED, size=9
            )
        canvas.write(left - 0.08, top + (0.1 if line.failures else 0.07), label, ha="right", size=9)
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
        else:
            lacking = "no pairs" if sign else "no result"
            canvas.write(WIDTH - 0.03, y, lacking, ha="right", va="center", color=QUIET, size=8)
    if sign:
        axes.axvline(0, color="black", lw=0.8, zorder=1.8)
    axes.set(ylim=(edges[-1], 0), yticks=[])
    axes.set_xlabel(_difference_in(metric) if sign else wrapped(metric.heading, 3.2, 1))
    axes.spines["left"].set_visible(False)
    number_ticks(axes.xaxis, 4, sign)
    return canvas


def landscapes(study: Study, report: Report) -> Iterator[Drawing]:
    if not report["best"]:
        return
    if len(study.levels) == 2:
        yield _grid(study, report)
    for factor, levels in study.levels.items():
        others = math.prod(map(len, study.levels.values())) // len(levels)
        if len(levels) > 2 and all(map(_is_number, levels)) and others <= MOST_SERIES:
            yield _against(factor, study, report)


def _is_number(level: str) -> bool:
    try:
        return math.isfinite(float(level))
    except ValueError:
        return False


def _grid(study: Study, report: Report) -> Drawing:
    best, names = report["best"], Names(report)
    metric = metrics_of(report)[best["metric"]]
    down, across = sorted(study.levels, key=lambda factor: -len(study.levels[factor]))
    cells = {}
    for row in report["configurations"]:
        name, levels, result = row["name"], row["levels"], row["metrics"].get(best["metric"])
        lines = [metric.number(result["paired_mean"])] if result else []
        lines = [*lines, *filter(None, failures(row).split(", "))] or ["no result"]
        goodness = result and result["paired_mean"] * (1 if metric.higher_is_better else -1)
        place = names.level(down, levels[down]), names.level(across, levels[across])
        cells[place] = Cell("\n".join(lines), goodness, name in (best["name"], *best["ties"]))
    bold = "the winner" if best["is_winner"] else "the leader, and any that tie with it"
    rows, columns = ([names.level(f, level) for level in study.levels[f]] for f in (down, across))
    note = f"Means over seeds. {metric.direction.capitalize()}, and bluer. Bold: {bold}."
    note += f" {PAIRED_NOTE}" if _has_unequal_seeds(report) else ""
    titles = names.factor(down), names.factor(across)
    title = f"{metric.heading} over the grid"
    return heat_map(title, note, cells, rows, columns, axis_titles=titles).finish("grid")


def _against(factor: str, study: Study, report: Report) -> Drawing:
    key, names = report["best"]["metric"], Names(report)
    metric = metrics_of(report)[key]
    series: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    failed, places = defaultdict(list), _places(study.levels[factor])

    def label_of(row: Row) -> str:
        return names.settings({f: at for f, at in row["levels"].items() if f != factor})

    for run in [*report["runs"], *report["divergences"]]:
        label = label_of(run)
        x, points = places[run["levels"][factor]], series[label]
        if "metrics" not in run or run["collapsed"]:
            failed[label].append(x)
        elif key in run["metrics"]:
            points[x].append(run["metrics"][key] * scale_of(metric))
    means = {
        (label_of(row), places[row["levels"][factor]]): row["metrics"][key]["paired_mean"]
        for row in report["configurations"]
        if key in row["metrics"]
    }
    legend = [(label, line_style(index)) for index, label in enumerate(series) if label]
    note = f"{metric.direction.capitalize()}. Each seed, and their mean."
    note += " × marks a failed run." if failed else ""
    note += f" {PAIRED_NOTE}" if _has_unequal_seeds(report) else ""
    title = f"{metric.title} against {names.factor(factor)}"
    canvas, axes = _line_chart(title, note, legend, reference_lines(report, key))
    for index, (label, points) in enumerate(series.items()):
        style, xs = line_style(index), sorted(points)
        _seed_dots(axes, xs, [points[x] for x in xs], style["color"])
        axes.plot(xs, [means[label, x] * scale_of(metric) for x in xs], **style)
        low = [0.04 + 0.06 * index] * len(failed[label])
        place = axes.get_xaxis_transform()
        axes.plot(failed[label], low, "x", color=style["color"], mew=1.8, transform=place)
    marked = list(places)[:: math.ceil(len(places) / MOST_TICKS)]
    axes.set_xticks([places[level] for level in marked], list(map(_tick, marked)))
    axes.set(xlabel=wrapped(names.factor(factor), 4, 1), ylabel=wrapped(metric.heading, 2.6, 1))
    number_ticks(axes.yaxis)
    return canvas.finish(f"against-{factor}")


def _line_chart(
    title: str, note: str, legend: Sequence[tuple[str, Any]], references: Sequence[ReferenceLine]
) -> tuple[Canvas, Axes]:
    canvas = Canvas(title, note, 2.9, [*legend, *(line[:2] for line in references)])
    axes = canvas.axes(0.72, 0.05, WIDTH - 0.95, 2.35)
    for reference in references:
        axes.axhline(reference.place, **reference.style)
    return canvas, axes


def _places(levels: Sequence[str]) -> dict[str, float]:
    """Space the levels by their values or logarithms, or evenly if both would crowd them."""
    ordered = sorted(levels, key=float)
    numbers = np.array(ordered, float)
    scales = [numbers, np.log(numbers)] if numbers[0] > 0 else [numbers]
    places = max(scales, key=lambda at: np.diff(at).min() / (np.ptp(at) or 1))
    if np.diff(places).min() <= 0.4 * np.diff(places).mean():
        places = np.arange(len(levels), dtype=float)
    return dict(zip(ordered, places.tolist(), strict=True))


def _tick(level: str) -> str:
    number = float(level)
    return EngFormatter(sep="")(number) if 1e4 <= number < 1e15 else f"{number:.4g}"


def _seed_dots(
    axes: Axes, xs: Sequence[float], seeds: Sequence[Sequence[float]], colour: str
) -> None:
    repeated = np.repeat(xs, [len(values) for values in seeds])
    flat = [value for values in seeds for value in values]
    axes.plot(repeated, flat, "o", color=colour, ms=3.4, alpha=0.45, mew=0)


def scaling(report: Report) -> Iterator[Drawing]:
    names = Names(report)
    for axis in dict.fromkeys(law["axis"] for law in report["scaling"]):
        laws = [law for law in report["scaling"] if law["axis"] == axis]
        metric, legend = metrics_of(report)[laws[0]["metric"]], []
        for index, law in enumerate(laws):
            exponent, ends = exponent_cells(law)
            fit = (
                f"exponent {exponent} ({ends})".removesuffix(" (–)")
                if law["exponent"]
                else "no fit"
            )
            label = ": ".join(filter(None, [names.settings(law["levels"]), fit]))
            legend.append((label, line_style(index)))
        note = "Lower is better. Each seed, their mean, and a fitted floor plus a power."
        references = reference_lines(report, laws[0]["metric"])
        canvas, axes = _line_chart(f"{metric.title} against {axis}", note, legend, references)
        for law, (_, style) in zip(laws, legend, strict=True):
            _seed_dots(axes, law["amounts"], law["losses"], style["color"])
            axes.plot(law["amounts"], list(map(mean, law["losses"])), **style)[0].set_linestyle("")
            if law["exponent"]:
                xs = np.geomspace(law["amounts"][0], law["amounts"][-1])
                fitted = law["floor"] + law["scale"] * xs ** -law["exponent"]
                axes.plot(xs, fitted, **style)[0].set_marker("")
        label = "compute (parameters × positions)" if axis == "compute" else axis
        axes.set(xscale="log", xlabel=label, ylabel=metric.heading)
        low, high = axes.get_xlim()
        steps = (1,) if high / low > 200 else (1, 3) if high / low > 30 else (1, 2, 5)
        axes.xaxis.set_major_locator(LogLocator(subs=steps))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        number_ticks(axes.yaxis)
        yield canvas.finish(f"scaling-{axis}")
