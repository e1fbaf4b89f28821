"""The study's answer in words, and the table behind it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from chessexp.studies.reporting.comparisons import INTERACTION, Row
from chessexp.studies.reporting.effects import MOST_SEEDS
from chessexp.studies.reporting.names import Names
from chessexp.studies.reporting.report import Report
from chessexp.studies.reporting.tables import Table, interval, metrics_of

MOST_NAMED = 4


def answer(report: Report) -> list[str]:
    """Return the headline, then what qualifies it."""
    if not (best := report["best"]):
        return []
    metric, names = metrics_of(report)[best["metric"]], Names(report)
    name = _quoted(report)[best["name"]]
    value = metric.number(best["mean"]) + f" {metric.unit}".replace(" %", "%").rstrip()
    measured = f"{metric.title} ({value}; {metric.direction})"
    if len(names.configurations) == 1:
        headline = f"The only configuration with a result is {name}: {measured}."
    elif best["ties"]:
        is_stable = best["name"] not in diverged_counts(report)
        is_outscored = any(_is_ahead(report, rival) for rival in _unstable_rivals(report))
        among = " among those that never diverged" if is_stable and is_outscored else ""
        headline = f"No clear winner: {name} leads{among} in {measured}."
    else:
        headline = f"The winner is {name}, in {measured}."
    sentences = [headline, *_closeness(report), *_divergences(report), *_dependences(report)]
    if unfinished := len(report["missing"]) - len(report["diverged"]):
        total = len(report["runs"]) + len(report["missing"])
        sentences.append(f"This may change: {unfinished} of {total} runs are not finished.")
    return sentences


def _quoted(report: Report) -> dict[str, str]:
    return {name: f"“{label}”" for name, label in Names(report).configurations.items()}


def _dependences(report: Report) -> Iterator[str]:
    names, key = Names(report), report["best"]["metric"]
    metrics = metrics_of(report)
    found = [row for row in report["interactions"] if row["verdict"] == INTERACTION]
    for factors in dict.fromkeys(tuple(row["factors"]) for row in found):
        on = [row["metric"] for row in found if tuple(row["factors"]) == factors]
        shown = key if key in on else on[0]
        first, second = map(names.factor, factors)
        parts = [
            row
            for row in report["effects_by_level"]
            if (row["factor"], row["metric"]) == (factors[1], shown)
        ]
        detail = ""
        if len(parts) == 2:
            effects = (
                f"{metrics[shown].amount(row['difference'], '+')} with "
                + names.settings(row["where"])
                for row in parts
            )
            change = (names.level(factors[1], parts[0][side]) for side in ("level", "baseline"))
            detail = f": {' against '.join(change)} gives {' and '.join(effects)}"
        yield f"The effect of {second} on {metrics[shown].title} depends on {first}{detail}."


def _closeness(report: Report) -> Iterator[str]:
    best, labels = report["best"], _quoted(report)
    metric, unstable = metrics_of(report)[best["metric"]], diverged_counts(report)
    ties = [rival for rival in best["rivals"] if not rival["beaten"]]
    if not ties:
        if best["rivals"]:
            second = best["rivals"][0]
            low, high = sorted(map(abs, (second["low"], second["high"])))
            yield (
                f"Next is {labels[second['name']]}, {metric.amount(abs(second['difference']))} "
                f"behind ({metric.number(low)} to {metric.number(high)})."
            )
        return
    if level := [labels[rival["name"]] for rival in ties if not _is_clear(rival)]:
        yield f"It cannot be told from {_listed(level)}."
    if (closest := next((tie for tie in ties if tie["name"] not in unstable), None)) is None:
        return
    name = labels[closest["name"]]
    if closest["seeds"] < 2:
        yield f"It and {name} share fewer than two measured seeds. Train and judge three or more."
    elif closest["seeds_needed"]:
        yield (
            f"About {closest['seeds_needed']} seeds in all would tell it from {name}, if the gap "
            f"of {metric.amount(abs(closest['difference']))} is real."
        )
    else:
        yield (
            f"On these games, even {MOST_SEEDS} seeds would not settle its gap of "
            f"{metric.amount(abs(closest['difference']))} to {name}. If so small a gap matters, "
            "judge on more games."
        )


def _divergences(report: Report) -> Iterator[str]:
    labels, counts = _quoted(report), diverged_counts(report)
    finished = {row["name"]: len(row["seeds"]) for row in report["configurations"]}
    if counts:
        shares = (
            f"{labels[name]} ({count} of {count + finished.get(name, 0)} seeds)"
            for name, count in counts.items()
        )
        yield f"Diverged: {'; '.join(shares)}."
    for rival in _unstable_rivals(report):
        if _is_ahead(report, rival):
            yield f"The surviving seeds of {labels[rival['name']]} do better than the leader."


def _unstable_rivals(report: Report) -> list[Row]:
    counts = diverged_counts(report)
    return [rival for rival in report["best"]["rivals"] if rival["name"] in counts]


def diverged_counts(report: Report) -> Counter[str]:
    return Counter(run["configuration"] for run in report["divergences"])


def _is_clear(rival: Row) -> bool:
    return rival["low"] is not None and rival["low"] * rival["high"] > 0


def _is_ahead(report: Report, rival: Row) -> bool:
    higher_is_better = report["metrics"][report["best"]["metric"]]["higher_is_better"]
    return bool(rival["difference"]) and (rival["difference"] > 0) == higher_is_better


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        return f"{len(names)} others, of which the closest is {names[0]}"
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def rivals_table(report: Report) -> Table:
    if not (best := report["best"]):
        return Table("", [], [])
    metric, labels = metrics_of(report)[best["metric"]], Names(report).configurations
    diverged, rows = diverged_counts(report), []
    for rival in best["rivals"]:
        verdict = "worse" if rival["beaten"] else "cannot be told from it"
        if _is_clear(rival) and not rival["beaten"]:
            verdict = "better"
        if count := diverged[rival["name"]]:
            verdict = f"{count} diverged; the rest: {verdict}"
        gap = "–" if rival["difference"] is None else metric.amount(rival["difference"], "+")
        needed = str(rival["seeds_needed"] or "–")
        rows.append([labels[rival["name"]], gap, interval(rival, metric), needed, verdict])
    return Table(
        "Against the leader",
        ["configuration", "difference", "95% interval", "seeds to settle it", "verdict"],
        rows,
        (0, 4),
        f"Each minus “{labels[best['name']]}”, in {metric.title} ({metric.direction}). The "
        "intervals hold for all pairs at once, which allows for having picked the best of many.",
    )
