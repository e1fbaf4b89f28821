"""The tables of interactions, slices, scaling laws and a search's choices."""

from collections.abc import Iterator

from chessexp.studies.reporting.comparisons import Row
from chessexp.studies.reporting.interactions import IN_ONE_SEED, INTERACTION
from chessexp.studies.reporting.names import Names, setting_name
from chessexp.studies.reporting.report import Report
from chessexp.studies.reporting.report_tables import (
    SPREADS,
    Table,
    effect_cells,
    heading,
    interval,
    main_metrics,
    metrics_of,
    owning_up,
    spread_cell,
)
from chessexp.studies.study_folder import level_name


def interactions_table(report: Report) -> Table:
    """Show those on the deciding metric, and those that were found on any other."""
    metrics, names, rows = metrics_of(report), Names(report), []
    for row in report["interactions"]:
        if row["metric"] == report["best"]["metric"] or row["verdict"] in (
            INTERACTION,
            IN_ONE_SEED,
        ):
            metric = metrics[row["metric"]]
            title = " × ".join(map(names.change, row["factors"], row["levels"], row["baselines"]))
            cells = [metric.amount(row["difference"], "+"), interval(row, metric)]
            rows.append([title, metric.title, *cells, owning_up(row, row["verdict"])])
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
        note = f"{heading(metric).capitalize()}. {SPREADS}"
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
