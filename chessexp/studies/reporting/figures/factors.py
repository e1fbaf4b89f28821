"""A measure over the study's factors: a grid of two, a numeric one, and the scaling laws."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from chessexp.studies.reporting.answer import diverged_counts
from chessexp.studies.reporting.detail_tables import exponent_cells
from chessexp.studies.reporting.figures.canvas import (
    WIDTH,
    Canvas,
    Drawing,
    line_style,
    number_ticks,
    scale_of,
    wrapped,
)
from chessexp.studies.reporting.figures.heat_map import Cell, heat_map
from chessexp.studies.reporting.names import Names
from chessexp.studies.reporting.report import Report
from chessexp.studies.reporting.report_tables import metrics_of
from chessexp.studies.study_runs import Study

MOST_SERIES = 7
MOST_TICKS = 7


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
    best, names, diverged = report["best"], Names(report), diverged_counts(report)
    metric = metrics_of(report)[best["metric"]]
    down, across = sorted(study.levels, key=lambda factor: -len(study.levels[factor]))
    found = {row["name"]: row["metrics"].get(best["metric"]) for row in report["configurations"]}
    cells = {}
    for name, levels in names.levels.items():
        result = found.get(name)
        lines = [metric.number(result["mean"])] if result else []
        lines += [f"{diverged[name]} diverged"] if diverged[name] else []
        goodness = result and result["mean"] * (1 if metric.higher_is_better else -1)
        place = names.level(down, levels[down]), names.level(across, levels[across])
        cells[place] = Cell("\n".join(lines), goodness, name in (best["name"], *best["ties"]))
    bold = "the leader, and those that cannot be told from it" if best["ties"] else "the winner"
    rows, columns = ([names.level(f, level) for level in study.levels[f]] for f in (down, across))
    note = f"Means over seeds. {metric.direction.capitalize()}, and bluer. Bold: {bold}."
    titles = names.factor(down), names.factor(across)
    title = f"{metric.heading} over the grid"
    return heat_map(title, note, cells, rows, columns, axis_titles=titles).finish("grid")


def _against(factor: str, study: Study, report: Report) -> Drawing:
    key, names = report["best"]["metric"], Names(report)
    metric = metrics_of(report)[key]
    series: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    failed, places = defaultdict(list), _places(study.levels[factor])
    for run in [*report["runs"], *report["divergences"]]:
        label = names.settings({f: at for f, at in run["levels"].items() if f != factor})
        x, points = places[run["levels"][factor]], series[label]
        if "metrics" not in run:
            failed[label].append(x)
        elif key in run["metrics"]:
            points[x].append(run["metrics"][key] * scale_of(metric))
    legend = [(label, line_style(index)) for index, label in enumerate(series) if label]
    note = f"{metric.direction.capitalize()}. Each seed, and their mean."
    note += " × marks a divergence." if failed else ""
    canvas = Canvas(f"{metric.title} against {names.factor(factor)}", note, 2.9, legend)
    axes = canvas.axes(0.72, 0.05, WIDTH - 0.95, 2.35)
    for index, (label, points) in enumerate(series.items()):
        style, xs = line_style(index), sorted(points)
        _seed_dots(axes, xs, [points[x] for x in xs], style["color"])
        axes.plot(xs, [mean(points[x]) for x in xs], **style)
        low = [0.04 + 0.06 * index] * len(failed[label])
        place = axes.get_xaxis_transform()
        axes.plot(failed[label], low, "x", color=style["color"], mew=1.8, transform=place)
    marked = list(places)[:: math.ceil(len(places) / MOST_TICKS)]
    axes.set_xticks([places[level] for level in marked], list(map(_tick, marked)))
    axes.set(xlabel=wrapped(names.factor(factor), 4, 1), ylabel=wrapped(metric.heading, 2.6, 1))
    number_ticks(axes.yaxis)
    return canvas.finish(f"against-{factor}")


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
        canvas = Canvas(f"{metric.title} against {axis}", note, 2.9, legend)
        axes = canvas.axes(0.72, 0.05, WIDTH - 0.95, 2.35)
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
