"""The report's tables as plain text, which each format then escapes."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from chessexp.evaluation.metrics import Metric
from chessexp.studies.listing import level_name
from chessexp.studies.reporting.comparisons import (
    IN_ONE_SEED,
    INTERACTION,
    NO_DIFFERENCE,
    NO_INTERVAL,
    Report,
    Row,
)
from chessexp.studies.reporting.names import REFERENCE, Names, setting_name
from chessexp.studies.study_runs import DIVERGED, FAILURES, NOT_JUDGED

TIE, UNTESTED = "tie", "untested"  # a rival's verdicts, besides better and worse
SLICES = ("top1_winner", "top1_loser")
METHOD = (
    "A difference is the level minus its baseline, on the same games and seeds, averaged over the "
    "factors that it does not depend on. Its 95% interval counts the variance of both games and "
    "seeds. Where there is no detectable difference, “could see” is the true difference "
    "that this study would have found four times in five. These intervals are not adjusted for "
    "their number: where nothing differs, up to one in twenty still says that something does."
)
SPREADS = "Mean ± standard deviation over seeds. ↑ higher is better, ↓ lower is better."
PAIRED = (
    " † The leader's mean plus the paired difference from it, since their seeds differ. To compare "
    "two other rows, read their effect."
)


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # the others hold numbers
    note: str = ""
    grouped: bool = False  # the first column names a group of rows, in each of them


class Contrast(NamedTuple):
    title: str
    main: list[Row]
    more: list[Row]
    metrics: Mapping[str, Metric]


def metrics_of(report: Report) -> dict[str, Metric]:
    return {key: Metric(**fields) for key, fields in report["metrics"].items()}


def main_metrics(report: Report) -> list[str]:
    """Return the deciding metric, then the main ones, with validation if a run is not judged."""
    judged = all("top1" in run["metrics"] for run in report["runs"])
    main = [k for k, m in metrics_of(report).items() if m.main or (m.stage is None and not judged)]
    return list(dict.fromkeys(filter(None, [report["deciding_metric"], *main])))


def headline_metrics(report: Report) -> list[str]:
    """Return the main metrics, without those that are only a slice of another."""
    main = main_metrics(report)
    return main[:1] + [key for key in main[1:] if key.rpartition("/")[2] not in SLICES]


def heading(metric: Metric) -> str:
    return f"{metric.heading} {'↑' if metric.higher_is_better else '↓'}"


def spread_cell(found: Mapping[str, Any] | None, metric: Metric, seeds: int) -> str:
    if found is None:
        return "–"
    spread = "" if found["sd"] is None else f" ± {metric.number(found['sd'])}"
    fewer = f" (n={found['runs']})" if found["runs"] < seeds else ""
    mark = "†" if found["paired_mean"] != found["mean"] else ""
    return metric.number(found["paired_mean"]) + mark + spread + fewer


def _spread_note(rows: list[list[str]]) -> str:
    return SPREADS + (PAIRED if any("†" in cell for row in rows for cell in row[1:]) else "")


def failures(row: Mapping[str, Any]) -> str:
    """Count the failed runs of a configuration or of a comparison's level.

    >>> failures({"diverged_seeds": [1, 3], "collapsed_seeds": [2]})
    '2 diverged, 1 collapsed'
    """
    counts = {kind: len(row.get(kind) or row.get(f"{kind}_seeds", ())) for kind in FAILURES}
    return ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)


def results_table(report: Report) -> Table:
    costs = {"parameters": "parameters", "passes": "passes", "device_hours": "device-hours"}
    return _metrics_table(report, "Results", main_metrics(report), costs)


def more_results_table(report: Report) -> Table:
    main = main_metrics(report)
    more = [key for key in report["metrics"] if key not in main]
    return _metrics_table(report, "More measures", more, {})


def _metrics_table(report: Report, title: str, keys: list[str], costs: dict[str, str]) -> Table:
    metrics, labels, rows = metrics_of(report), Names(report).configurations, []
    unlike = {key for row in report["mismatches"] for key in row["metrics"]}
    for row in report["configurations"] if keys or costs else ():
        cells = [
            "not compared"
            if key in unlike
            else spread_cell(row["metrics"].get(key), metrics[key], len(row["seeds"]))
            for key in keys
        ]
        cells += [_cost(key, row[key]) for key in costs]
        rows.append([labels[row["name"]], _seed_count(row), *cells])
    for row in report["references"]:
        if not (own := row["metrics"]).keys() & keys:
            continue
        cells = [metrics[key].number(own[key]) if key in own else "–" for key in keys]
        rows.append([f"{row['name']} (reference)", "–", *cells, *"–" * len(costs)])
    headings = ["configuration", "seeds", *(heading(metrics[key]) for key in keys)]
    note = _spread_note(rows) + (" Costs are the mean of one run." if costs else "")
    return Table(title, [*headings, *costs.values()], rows, note=note)


def _seed_count(row: Row) -> str:
    seeds, unfinished = len(row["seeds"]), len(row["unfinished_seeds"])
    lost = ", ".join(filter(None, [failures(row), f"{unfinished} unfinished" * bool(unfinished)]))
    return f"{seeds} (+{lost})" if lost else str(seeds)


def paper_table(report: Report) -> Table:
    """Return the configurations, then the references, by the main measures. Its note is short."""
    metrics, labels = metrics_of(report), Names(report).configurations
    compared = {key for row in report["configurations"] for key in row["metrics"]}
    keys = [key for key in headline_metrics(report) if key in compared]
    rows = [
        [labels[row["name"]], _seed_count(row)]
        + [_margin_cell(row["metrics"].get(key), metrics[key]) for key in keys]
        for row in report["configurations"]
    ]
    for row in report["references"]:
        found = {
            key: {"mean": value, "low": row["low"][key], "high": row["high"][key]}
            for key, value in row["metrics"].items()
        }
        rows.append([row["name"], "–", *(_margin_cell(found.get(k), metrics[k]) for k in keys)])
    over = "test games and seeds" if any(metrics[key].stage for key in keys) else "seeds"
    note = f"Means, with 95% intervals over {over}."
    note += " Reference players are below the rule." if report["references"] else ""
    if any("†" in cell for row in rows for cell in row[2:]):
        note += " † Adjusted to the leader's seeds."
    headings = ["configuration", "seeds", *(heading(metrics[key]) for key in keys)]
    return Table(report["study"], headings, rows, note=note)


def _margin_cell(found: Row | None, metric: Metric) -> str:
    if found is None:
        return "–"
    mean: float = found["mean"]
    paired: float = found.get("paired_mean", mean)
    shown = metric.number(paired) + ("" if paired == mean else "†")
    if found["low"] is None:
        return shown
    # An end may have been cut to what is possible, and then the other has the whole margin.
    return f"{shown} ± {metric.number(max(mean - found['low'], found['high'] - mean))}"


def rivals_table(report: Report) -> Table:
    if not (best := report["best"]):
        return Table("", [], [])
    metric, labels = metrics_of(report)[best["metric"]], Names(report).configurations
    configurations, rows = {row["name"]: row for row in report["configurations"]}, []
    words = {TIE: "cannot be told from it", UNTESTED: "too few seeds to test"}
    for rival in best["rivals"]:
        verdict = words.get(rival["verdict"], rival["verdict"])
        gap = "–" if rival["difference"] is None else metric.amount(rival["difference"], "+")
        seeds = [str(rival["seeds"]), str(rival["seeds_needed"] or "–")]
        verdict = note_failures(configurations[rival["name"]], verdict)
        rows.append([labels[rival["name"]], gap, interval(rival, metric), *seeds, verdict])
    headings = ["difference", "95% interval", "shared seeds", "seeds to settle it", "verdict"]
    return Table(
        "Against the leader",
        ["configuration", *headings],
        rows,
        (0, 5),
        f"Each minus “{labels[best['name']]}”, in {metric.title} ({metric.direction}). The "
        "intervals hold for all pairs at once, which allows for having picked the best of many.",
    )


def runs_table(report: Report) -> Table:
    keys, metrics, names = main_metrics(report), metrics_of(report), Names(report)
    order, rows = list(names.configurations), []
    every = [*report["runs"], *report["missing"]]
    for run in sorted(every, key=lambda run: (order.index(run["configuration"]), run["seed"])):
        own, state = run.get("metrics", {}), "collapsed" if run.get("collapsed") else "finished"
        if "reason" in run:
            state = run["reason"] if run["reason"] in (DIVERGED, NOT_JUDGED) else "unfinished"
        cells = [metrics[key].number(own[key]) if key in own else "–" for key in keys]
        costs = [_cost(key, run.get(key)) for key in ("train_positions", "positions_seen")]
        name = f"{names.configurations[run['configuration']]}, seed {run['seed']}"
        rows.append([name, state, *cells, *costs, run["folder"]])
    headings = [*(heading(metrics[key]) for key in keys), "positions kept", "seen", "folder"]
    return Table("Every run", ["run", "state", *headings], rows, (0, len(keys) + 4))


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


def shown_effects(report: Report, *, of_references: bool = False) -> list[Row]:
    """Return the comparisons, with the effect at each level where the average would mislead."""
    same = ("factor", "level", "baseline", "metric")
    shown = []
    for average in report["comparisons"]:
        if (average["factor"] == REFERENCE) != of_references:
            continue
        parts = report["effects_by_level"] if average["depends_on"] else ()
        shown += [row for row in parts if all(row[k] == average[k] for k in same)] or [average]
    return shown


def contrasts(report: Report, *, of_references: bool = False) -> list[Contrast]:
    main, metrics, names = main_metrics(report), metrics_of(report), Names(report)
    found: dict[str, Contrast] = {}
    for effect in shown_effects(report, of_references=of_references):
        title = names.comparison(effect)
        contrast = found.setdefault(title, Contrast(title, [], [], metrics))
        (contrast.main if effect["metric"] in main else contrast.more).append(effect)
    for contrast in found.values():
        contrast.main.sort(key=lambda effect: main.index(effect["metric"]))
    return list(found.values())


def effects_table(report: Report, *, more: bool = False, of_references: bool = False) -> Table:
    title = "Differences from the references" if of_references else "Effects"
    return Table(
        f"{title} on more measures" if more else title,
        ["comparison", "measure", "difference", "95% interval", "verdict"],
        [
            [contrast.title, *effect_cells(effect, contrast.metrics)]
            for contrast in contrasts(report, of_references=of_references)
            for effect in (contrast.more if more else contrast.main)
        ],
        (0, 1, 4),
        "Paired differences, with intervals over games and seeds.",
        grouped=True,
    )


def interval(row: Mapping[str, Any], metric: Metric) -> str:
    if row["low"] is None:
        return "–"
    return f"{metric.number(row['low'], '+')} to {metric.number(row['high'], '+')}"


def note_failures(row: Mapping[str, Any], verdict: str) -> str:
    """Put the runs that failed ahead of what the others showed."""
    return f"{failures(row)}; the rest: {verdict}" if failures(row) else verdict


def effect_cells(effect: Mapping[str, Any], metrics: Mapping[str, Metric]) -> list[str]:
    metric = metrics[effect["metric"]]
    verdict = note_failures(effect, effect["verdict_of_finished"]) + _could_see(effect, metric)
    if effect["seeds"] == 1:
        verdict += ", one seed"
    difference = metric.amount(effect["difference"], "+")
    return [metric.title, difference, interval(effect, metric), verdict]


def _could_see(effect: Mapping[str, Any], metric: Metric) -> str:
    if effect["verdict_of_finished"] != NO_DIFFERENCE:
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
        (NO_INTERVAL, "Too few runs or games to compare"),
    ):
        phrases = []
        for effect in contrast.main:
            is_aside = effect["metric"] in SLICES and effect is not contrast.main[0]
            if effect["verdict_of_finished"] == verdict and not is_aside:
                title, difference, ends, _ = effect_cells(effect, contrast.metrics)
                detail = f" ({difference}; {ends})" if effect["low"] is not None else ""
                could_see = _could_see(effect, contrast.metrics[effect["metric"]])
                phrases.append(title + (could_see or detail))
        if phrases:
            sentences.append(f"{opening} {', '.join(phrases)}.")
    if sentences and (failed := failures(contrast.main[0])):
        rest = "; ".join(s[0].lower() + s[1:-1] for s in sentences)
        sentences = [f"Of its runs, {failed}. Among the rest: {rest}."]
    if any(effect["seeds"] == 1 for effect in contrast.main):
        sentences.append("This rests on one seed.")
    return " ".join(sentences)


def interactions_table(report: Report) -> Table:
    """Show those on the deciding metric, and those that were found on any other."""
    metrics, names, rows = metrics_of(report), Names(report), []
    for row in report["interactions"]:
        if row["metric"] == report["deciding_metric"] or row["verdict"] in (
            INTERACTION,
            IN_ONE_SEED,
        ):
            metric = metrics[row["metric"]]
            title = " × ".join(map(names.change, row["factors"], row["levels"], row["baselines"]))
            cells = [metric.amount(row["difference"], "+"), interval(row, metric)]
            rows.append([title, metric.title, *cells, note_failures(row, row["verdict"])])
    titles = [cells[0] for cells in rows]
    return Table(
        "Interactions",
        ["two changes", "measure", "difference", "95% interval", "verdict"],
        sorted(rows, key=lambda cells: titles.index(cells[0])),
        (0, 1, 4),
        "The first change's effect with the second, minus its effect without. The intervals hold "
        "for all changes and measures at once.",
        grouped=True,
    )


def shown_slices(report: Report) -> list[tuple[str, str]]:
    """Return (metric, column) for the main metrics. The CSV and JSON files have them all."""
    sliced = dict.fromkeys((row["metric"], row["column"]) for row in report["slice_means"])
    return [pair for key in main_metrics(report) for pair in sliced if pair[0] == key]


def slice_rows(rows: list[Row], key: str, column: str) -> list[Row]:
    return [row for row in rows if (row["metric"], row["column"]) == (key, column)]


def slice_tables(report: Report) -> Iterator[Table]:
    metrics, names = metrics_of(report), Names(report)
    for key, column in shown_slices(report):
        metric, by = metrics[key], setting_name(column)
        means = {(r["name"], r["label"]): r for r in slice_rows(report["slice_means"], key, column)}
        labels = list(dict.fromkeys(label for _, label in means))
        rows = [
            [
                names.configurations[c["name"]],
                *(
                    spread_cell(means.get((c["name"], at)), metric, len(c["seeds"]))
                    for at in labels
                ),
            ]
            for c in report["configurations"]
        ]
        note = f"{heading(metric).capitalize()}. {_spread_note(rows)}"
        yield Table(f"Results by {by}: {metric.title}", ["configuration", *labels], rows, note=note)
        effects = slice_rows(report["slices"], key, column)
        over = "games and seeds" if any(row["games"] for row in effects) else "seeds only"
        yield Table(
            f"Effects by {by}: {metric.title}",
            ["comparison", by, "difference", "95% interval", "verdict"],
            [[names.comparison(r), r["label"], *effect_cells(r, metrics)[1:]] for r in effects],
            (0, 1, 4),
            f"Paired differences, with intervals over {over}. {metric.direction.capitalize()}.",
            grouped=True,
        )


def exponent_cells(law: Row) -> list[str]:
    if law["exponent"] is None:
        return ["–", "–"]
    high = "over 3" if law["high"] is None else f"{law['high']:.3f}"
    return [f"{law['exponent']:.3f}", "–" if law["low"] is None else f"{law['low']:.3f} to {high}"]


def scaling_table(report: Report) -> Table:
    names, metrics = Names(report), metrics_of(report)
    return Table(
        "Scaling laws",
        ["law", "runs", "exponent", "95% interval", "floor"],
        [
            [
                f"{metrics[law['metric']].title} against {law['axis']}",
                names.settings(law["levels"]) or "all",
                *exponent_cells(law),
                "–" if law["floor"] is None else f"{law['floor']:.3f}",
            ]
            for law in report["scaling"]
        ],
        (0, 1),
        "The loss is fitted as a floor plus a power of the size, which needs three sizes and a "
        "loss that falls. Compute is parameters × positions. Where both vary, its law is fitted "
        "to the configurations that none beats with as little compute.",
        grouped=True,
    )


def search_table(report: Report) -> Table:
    search = report["search"] or {}
    best = search.get("best") or {}
    keys = list(dict.fromkeys(key for chosen in best.values() for key in chosen))
    known = metrics_of(report).get(search.get("metric", ""))

    def cell(value: object) -> str:
        return f"{value:.3g}" if isinstance(value, float) else level_name(value)

    return Table(
        "Settings found by the search",
        ["arm", *(setting_name(key, keys) for key in keys)],
        [[arm or "all", *(cell(own.get(key, "–")) for key in keys)] for arm, own in best.items()],
        note=f"The best of {search.get('trials')} trials an arm, by "
        f"{known.title if known else search.get('metric')} on the validation games. The trials "
        "themselves are in no other table.",
    )
