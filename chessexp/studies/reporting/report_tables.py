"""The report's tables and sentences as plain text, which each format then escapes."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from chessexp.studies.metrics import METRICS, Metric
from chessexp.studies.reporting.comparisons import NO_DIFFERENCE
from chessexp.studies.reporting.report import Report

SLICES = ("top1_winner", "top1_loser")
METHOD = (
    "A difference is the level minus its baseline, on the same games and seeds, averaged over the "
    "other factors. Its 95% interval counts the luck of both the games and the seeds. Where there "
    "is no detectable difference, “could see” is the true difference that this study would "
    "have found four times in five. Intervals are not adjusted for their number: where nothing "
    "differs, up to one in twenty still says that something does."
)


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # the others hold numbers


class Contrast(NamedTuple):
    title: str
    main: list[dict[str, Any]]
    more: list[dict[str, Any]]
    metrics: Mapping[str, Metric] = METRICS


def metrics_of(report: Report) -> dict[str, Metric]:
    described = {key: Metric(**fields) for key, fields in report.get("metrics", {}).items()}
    return described or METRICS


def main_metrics(report: Report) -> list[str]:
    """Return the main metrics that any run has, with validation where a run is not judged."""
    judged = all("top1" in run["metrics"] for run in report["runs"])
    return [
        key
        for key, metric in metrics_of(report).items()
        if metric.main or (metric.stage is None and not judged)
    ]


def _present(report: Report) -> list[str]:
    return [
        key for key in metrics_of(report) if any(key in run["metrics"] for run in report["runs"])
    ]


def results_table(report: Report) -> Table:
    table = _metrics_table(report, "Results", main_metrics(report))
    table.headings.extend(["parameters", "passes", "device-hours"])
    for cells, row in zip(table.rows, report["configurations"], strict=True):
        cells += _costs(row, "parameters", "passes", "device_hours")
    return table


def more_results_table(report: Report) -> Table:
    main = main_metrics(report)
    return _metrics_table(report, "More measures", [k for k in _present(report) if k not in main])


def _metrics_table(report: Report, title: str, keys: list[str]) -> Table:
    metrics = metrics_of(report)

    def cell(row: Mapping[str, Any], key: str) -> str:
        if (found := row["metrics"].get(key)) is None:
            return "–"
        spread = "" if found["sd"] is None else f" ± {metrics[key].number(found['sd'])}"
        fewer = f" (n={found['runs']})" if found["runs"] < len(row["seeds"]) else ""
        return metrics[key].number(found["mean"]) + spread + fewer

    return Table(
        title,
        ["configuration", "seeds", *(metrics[key].heading for key in keys)],
        [
            [row["name"], str(len(row["seeds"])), *(cell(row, key) for key in keys)]
            for row in report["configurations"]
        ],
    )


def runs_table(report: Report) -> Table:
    keys, metrics = main_metrics(report), metrics_of(report)
    return Table(
        "Runs",
        ["run", *(metrics[key].heading for key in keys), "positions kept", "seen", "folder"],
        [
            [
                run["name"],
                *(
                    metrics[k].number(run["metrics"][k]) if k in run["metrics"] else "–"
                    for k in keys
                ),
                *_costs(run, "train_positions", "positions_seen"),
                run["folder"],
            ]
            for run in report["runs"]
        ],
        (0, len(keys) + 3),
    )


def _costs(row: Mapping[str, Any], *keys: str) -> list[str]:
    return [_cost(key, row[key]) for key in keys]


def _cost(key: str, value: float | None) -> str:
    """Write a cost in plain digits, however large or small.

    >>> [_cost("passes", passes) for passes in (2.0, 1234.5, 0.00001954)]
    ['2', '1230', '0.0000195']
    """
    if value is None:
        return "–"
    if key == "passes":
        return np.format_float_positional(value, precision=3, fractional=False, trim="-")
    return format(value, ",.3f" if key == "device_hours" else ",.0f")


def contrasts(report: Report) -> list[Contrast]:
    def title(found: Mapping[str, Any]) -> str:
        factor = "" if found["factor"] == "arm" else f"{found['factor']}: "
        return f"{factor}{found['level']} against {found['baseline']}"

    main, result = main_metrics(report), []
    for name, group in groupby(report["comparisons"], title):
        effects = list(group)
        more = [effect for effect in effects if effect["metric"] not in main]
        result.append(
            Contrast(
                name, [effect for effect in effects if effect not in more], more, metrics_of(report)
            )
        )
    return result


def effects_table(report: Report) -> Table:
    return Table(
        "Effects",
        ["comparison", "measure", "difference", "95% interval", "verdict"],
        [
            [
                contrast.title if effect is contrast.main[0] else "",
                *effect_cells(effect, contrast.metrics),
            ]
            for contrast in contrasts(report)
            for effect in contrast.main
        ],
        (0, 1, 4),
    )


def effect_cells(effect: Mapping[str, Any], metrics: Mapping[str, Metric] = METRICS) -> list[str]:
    metric, interval, verdict = metrics[effect["metric"]], "–", effect["verdict"]
    if effect["low"] is not None:
        interval = f"{metric.number(effect['low'], '+')} to {metric.number(effect['high'], '+')}"
    verdict += _could_see(effect, metric)
    if effect["seeds"] == 1:
        verdict += ", one seed"
    return [metric.title, metric.amount(effect["difference"], "+"), interval, verdict]


def _could_see(effect: Mapping[str, Any], metric: Metric) -> str:
    if effect["verdict"] != NO_DIFFERENCE:
        return ""
    if effect["detectable"] is None:
        return " (equal throughout)"
    return f" (could see {metric.amount(effect['detectable'])})"


def finding(contrast: Contrast) -> str:
    """Return what one comparison showed on the main measures, in a sentence or three."""
    sentences = []
    for verdict, opening in (
        ("better", "Better in"),
        ("worse", "Worse in"),
        (NO_DIFFERENCE, "No detectable difference in"),
        ("no interval", "Too few runs or games to compare"),
    ):
        phrases = []
        for effect in contrast.main:
            if effect["verdict"] == verdict and effect["metric"] not in SLICES:
                title, difference, interval, _ = effect_cells(effect, contrast.metrics)
                detail = f" ({difference}; {interval})" if effect["low"] is not None else ""
                phrases.append(
                    title + (_could_see(effect, contrast.metrics[effect["metric"]]) or detail)
                )
        if phrases:
            sentences.append(f"{opening} {', '.join(phrases)}.")
    if any(effect["seeds"] == 1 for effect in contrast.main):
        sentences.append("This rests on one seed.")
    return " ".join(sentences)
