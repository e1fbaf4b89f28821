"""The best configuration on the deciding metric, and the study's answer in words.

The best is picked after looking, so any two configurations could have been the ones compared. The
intervals therefore hold for all pairs at once. Every step pairs runs by seed: a mean over other
seeds would credit a configuration with the luck of a seed that its rival lacks.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import comb
from statistics import fmean

from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.comparisons import INTERACTION, Report, Row
from chessexp.studies.reporting.effects import (
    MOST_SEEDS,
    Family,
    Score,
    more_games_would_help,
    paired_effect,
    seeds_to_settle,
)
from chessexp.studies.reporting.names import REFERENCE, Names
from chessexp.studies.reporting.tables import TIE, UNTESTED, failures, interval, metrics_of
from chessexp.studies.study_runs import FAILURES, Study

# Under the promised 5%, because the variances are estimates and need not be equal.
WINNER_ERROR = 0.04
# Two seeds can show a defeat, but their interval is so wide that missing one shows nothing.
FEWEST_SEEDS_FOR_A_TIE = 3
MOST_NAMED = 4

BySeed = Mapping[int, float]


def find_best(study: Study) -> Row | None:
    """A configuration with a failed seed leads only if every one with a result has such a seed."""
    key = study.deciding_metric
    if key is None or key not in study.comparable:
        return None
    metric, sign = study.metrics[key], 1 if study.metrics[key].higher_is_better else -1
    values = {own.name: own.values(key) for own in study.configurations}
    measured = [own for own in study.configurations if values[own.name]]
    eligible = [own for own in measured if not own.has_failed_seed] or measured

    def worst_deficit(name: str) -> float:
        """Zero unless a rival is ahead. All have a deficit where lost runs leave a cycle."""
        gaps = (_paired_difference(values[rival.name], values[name]) for rival in eligible)
        return max(sign * gap for gap in gaps if gap is not None)

    leader = min(
        eligible, key=lambda c: (worst_deficit(c.name), -sign * fmean(values[c.name].values()))
    )
    family = Family.of(list(values.values()), WINNER_ERROR, comb(len(measured), 2))
    order = sorted(measured, key=lambda c: -sign * paired_mean(values[c.name], values[leader.name]))
    # One whose every seed failed has its result, and is no rival.
    order += [
        own
        for own in study.configurations
        if not values[own.name] and (own.runs or any(r.reason not in FAILURES for r in own.lost))
    ]
    rivals = [
        {"name": own.name, **_against(own.scores(key), leader.scores(key), metric, family)}
        for own in order
        if own is not leader
    ]
    ties = [rival for rival in rivals if rival["verdict"] in (TIE, "better")]
    stable = {own.name for own in measured if not own.has_failed_seed}
    is_decided = all(rival["beaten"] for rival in rivals) and study.primary in (None, key)
    return {
        "name": leader.name,
        "metric": key,
        "mean": fmean(values[leader.name].values()),
        "is_winner": is_decided and len(study.configurations) > 1,
        "ties": [rival["name"] for rival in ties],
        "untested": [rival["name"] for rival in rivals if rival["verdict"] == UNTESTED],
        "seeds_needed": next((r["seeds_needed"] for r in ties if r["name"] in stable), None),
        "rivals": rivals,
    }


def paired_mean(values: BySeed, leader: BySeed) -> float:
    """Return the leader's mean plus the paired difference: the plain mean, if seeds are equal.

    >>> paired_mean({1: 40.0}, {1: 42.0, 2: 30.0})
    34.0
    """
    difference = _paired_difference(values, leader)
    if difference is None or values.keys() == leader.keys():
        return fmean(values.values())
    return fmean(leader.values()) + difference


def _paired_difference(first: BySeed, second: BySeed) -> float | None:
    differences = [value - second[seed] for seed, value in first.items() if seed in second]
    return fmean(differences) if differences else None


def _against(
    rival: Mapping[int, Score], leader: Mapping[int, Score], metric: Metric, family: Family
) -> Row:
    pairs = [[(rival[seed], leader[seed])] for seed in leader if seed in rival]
    row: Row = dict.fromkeys(("difference", "low", "high", "seeds_needed"))
    row |= {"seeds": len(pairs), "by_seed": [], "verdict": UNTESTED, "needs_games": False}
    if pairs:
        effect = paired_effect(pairs, is_fraction=metric.is_fraction, family=family)
        row |= {"difference": effect.difference, "by_seed": effect.by_seed}
    if len(pairs) > 1:  # one seed cannot tell a better setting from a lucky seed
        row |= {"low": effect.low, "high": effect.high}
        if effect.detected:
            row["verdict"] = "better" if _is_ahead(row, metric) else "worse"
        else:
            row["seeds_needed"] = seeds_to_settle(pairs, family)
            row["needs_games"] = not row["seeds_needed"] and more_games_would_help(pairs)
            row["verdict"] = TIE if len(pairs) >= FEWEST_SEEDS_FOR_A_TIE else UNTESTED
    return row | {"beaten": row["verdict"] == "worse"}


def _is_ahead(rival: Row, metric: Metric) -> bool:
    return bool(rival["difference"]) and (rival["difference"] > 0) == metric.higher_is_better


def answer(report: Report) -> list[str]:
    """Return the headline, then what qualifies it."""
    if not report["best"]:
        key = report["deciding_metric"]
        found = [row["message"] for row in report["mismatches"] if key in row["metrics"]]
        return ["No winner: the runs cannot be compared yet.", *found] if found else []
    words = _Answer(report)
    return [
        words.headline(),
        *words.closeness(),
        *words.untested(),
        *words.references(),
        *words.failures(),
        *words.dependences(),
        *words.unfinished(),
        words.method(),
    ]


class _Answer:
    def __init__(self, report: Report) -> None:
        self.report, self.best, self.names = report, report["best"], Names(report)
        self.metric = metrics_of(report)[self.best["metric"]]
        self.quoted = {name: f"“{label}”" for name, label in self.names.configurations.items()}
        self.rows = {row["name"]: row for row in report["configurations"]}
        self.failed = {name for name, row in self.rows.items() if failures(row)}
        self.ahead = [r["name"] for r in self.best["rivals"] if _is_ahead(r, self.metric)]

    def headline(self) -> str:
        best, metric, name = self.best, self.metric, self.quoted[self.best["name"]]
        value = metric.number(best["mean"]) + f" {metric.unit}".replace(" %", "%").rstrip()
        measured = f"{metric.title} ({value}; {metric.direction})"
        if len(self.rows) == 1:
            return f"The only configuration with a result is {name}: {measured}."
        if best["is_winner"]:
            return f"The winner is {name}, in {measured}."
        opening = "No clear winner" if best["ties"] and not best["untested"] else "No winner yet"
        is_qualified = best["name"] not in self.failed and self.failed.intersection(self.ahead)
        among = " among those with no failed seed" if is_qualified else ""
        return f"{opening}: {name} leads{among} in {measured}."

    def closeness(self) -> Iterator[str]:
        rivals, metric = self.best["rivals"], self.metric
        ties = [rival for rival in rivals if rival["verdict"] == TIE]
        if ties:
            yield f"It cannot be told from {self._listed(ties)}."
        elif beaten := next((rival for rival in rivals if rival["beaten"]), None):
            low, high = map(metric.number, sorted(map(abs, (beaten["low"], beaten["high"]))))
            yield (
                f"{'Next' if beaten is rivals[0] else 'The closest that it beats'} is "
                f"{self.quoted[beaten['name']]}, {metric.amount(abs(beaten['difference']))} behind "
                f"(95% interval {low} to {high}, on {beaten['seeds']} shared seeds)."
            )
        # While a rival's surviving seeds are ahead, the open question is why the others failed.
        closest = next((tie for tie in ties if tie["name"] not in self.failed), None)
        if closest is None or self.failed.intersection(self.ahead):
            return
        name, gap = self.quoted[closest["name"]], metric.amount(abs(closest["difference"]))
        if needed := closest["seeds_needed"]:
            yield (
                f"About {needed} seeds in all would tell it from {name}, if the gap of {gap} "
                "is real."
            )
        else:
            yield f"Even {MOST_SEEDS} seeds would not settle its gap of {gap} to {name}."
            if closest["needs_games"] and not self.report["collapsed"]:
                yield "If so small a gap matters, judge on more games."

    def untested(self) -> Iterator[str]:
        untested = [rival for rival in self.best["rivals"] if rival["verdict"] == UNTESTED]
        empty = [r for r in untested if self.best["metric"] not in self.rows[r["name"]]["metrics"]]
        if empty:
            verb = "has" if len(empty) == 1 else "have"
            yield f"{self._listed(empty, 'and')} {verb} no result yet."
        if few := [rival for rival in untested if rival not in empty]:
            gap, seeds = few[0]["difference"], few[0]["seeds"]
            side = "ahead" if few[0]["name"] in self.ahead else "behind"
            seen = "shares no seed with it"
            if seeds:
                shared = "their one shared seed" if seeds == 1 else f"their {seeds} shared seeds"
                seen = f"is {self.metric.amount(abs(gap))} {side} on {shared}"
            subject = "which" if len(few) == 1 else f"of which {self.quoted[few[0]['name']]}"
            others = self._listed(few) if len(few) == 1 else f"{len(few)} others"
            yield (
                f"There are too few seeds to test it against {others}, {subject} {seen}. "
                "Train and judge the same three or more for each."
            )
        if (primary := self.report["primary"]) not in (None, self.best["metric"]):
            yield f"The study is to be decided by {primary}, which no run has yet."

    def references(self) -> Iterator[str]:
        leader = self.quoted[self.best["name"]]
        wanted = (REFERENCE, self.best["name"], self.best["metric"])
        for row in self.report["comparisons"]:
            if (row["factor"], row["level"], row["metric"]) == wanted:
                verbs = {"better": "beats", "worse": "trails"}
                verb = verbs.get(row["verdict_of_finished"], "cannot be told from")
                gap = self.metric.amount(row["difference"], "+")
                gap += "" if row["low"] is None else f"; 95% interval {interval(row, self.metric)}"
                yield f"{leader} {verb} the reference “{row['baseline']}” ({gap})."

    def failures(self) -> Iterator[str]:
        shares = [
            f"{self.quoted[name]} ({len(row['diverged_seeds'])} of {_listed_seeds(row)} seeds)"
            for name, row in self.rows.items()
            if row["diverged_seeds"]
        ]
        if shares:
            yield f"Diverged: {'; '.join(shares)}."
        for run in self.report["collapsed"]:
            number = metrics_of(self.report)[run["metric"]].number
            yield (
                f"Collapsed: {self.names.in_text(run['name'])} ended at {number(run['value'])}% "
                f"top-1, and its best seed at {number(run['best_value'])}%. It counts as a failed "
                "run, and is in no mean."
            )
        for name in self.ahead:
            if name in self.failed:
                yield f"The surviving seeds of {self.quoted[name]} do better than the leader."
            else:
                yield f"{self.quoted[name]} leads it on their shared seeds, but trails another."

    def dependences(self) -> Iterator[str]:
        report, names, metrics = self.report, self.names, metrics_of(self.report)
        found = [row for row in report["interactions"] if row["verdict"] == INTERACTION]
        for factors in dict.fromkeys(tuple(row["factors"]) for row in found):
            on = [row["metric"] for row in found if tuple(row["factors"]) == factors]
            shown = self.best["metric"] if self.best["metric"] in on else on[0]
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

    def unfinished(self) -> Iterator[str]:
        if count := sum(len(row["unfinished_seeds"]) for row in self.rows.values()):
            total = len(self.report["runs"]) + len(self.report["missing"])
            yield f"This may change: {count} of {total} runs are not finished."

    def method(self) -> str:
        if not any(rival["low"] is not None for rival in self.best["rivals"]):
            return str(self.report["measure"])
        over = "games and seeds" if self.metric.stage else "seeds"
        return (
            f"{self.report['measure']} The verdict rests on 95% intervals of paired differences, "
            f"over {over}, widened to hold for all pairs of configurations at once."
        )

    def _listed(self, rivals: Sequence[Row], conjunction: str = "or") -> str:
        names = [self.quoted[rival["name"]] for rival in rivals]
        if len(names) > MOST_NAMED:
            names = [names[0], f"{len(names) - 1} others"]
        return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _listed_seeds(configuration: Row) -> int:
    kinds = ("seeds", "diverged_seeds", "collapsed_seeds", "unfinished_seeds")
    return sum(len(configuration[kind]) for kind in kinds)
