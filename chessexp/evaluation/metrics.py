"""The metrics that a report compares, and how each is printed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str  # "%" marks a fraction, whose differences are in percentage points
    decimals: int
    higher_is_better: bool
    stage: str | None  # of judging; None for the last validation of training
    main: bool = False  # in the main tables; the others are under "more"

    @property
    def is_fraction(self) -> bool:
        return self.unit == "%"

    @property
    def direction(self) -> str:
        return "higher is better" if self.higher_is_better else "lower is better"

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def number(self, value: float, sign: str = "") -> str:
        return f"{value * (100 if self.is_fraction else 1):{sign}z.{self.decimals}f}"

    def amount(self, value: float, sign: str = "") -> str:
        """Return a difference with its unit.

        >>> METRICS["top1"].amount(0.0123, "+"), METRICS["loss_behind"].amount(-12.4)
        ('+1.23 points', '-12 cp')
        """
        return f"{self.number(value, sign)} {'points' if self.is_fraction else self.unit}".strip()


METRICS = {
    "top1": Metric("move matching", "%", 2, True, "move_matching", main=True),
    "top1_winner": Metric("on winners' moves", "%", 2, True, "move_matching", main=True),
    "top1_loser": Metric("on losers' moves", "%", 2, True, "move_matching", main=True),
    "opening_rank": Metric("opening rank", "", 2, False, "openings", main=True),
    "match_score": Metric("match score", "%", 1, True, "match", main=True),
    "loss_behind": Metric("loss when behind", "cp", 0, False, "collapse", main=True),
    "puzzles_solved": Metric("puzzles solved", "%", 1, True, "puzzles", main=True),
    "top3": Metric("top-3 matching", "%", 2, True, "move_matching"),
    "log_loss": Metric("log loss", "", 3, False, "move_matching"),
    "book_top1": Metric("book top-1", "%", 1, True, "openings"),
    "loss_level": Metric("loss when level", "cp", 0, False, "collapse"),
    "loss_ahead": Metric("loss when ahead", "cp", 0, False, "collapse"),
    "material_behind": Metric("given away when behind", "pawns", 2, False, "collapse"),
    "material_level": Metric("given away when level", "pawns", 2, False, "collapse"),
    "material_ahead": Metric("given away when ahead", "pawns", 2, False, "collapse"),
    "val/top1": Metric("validation top-1", "%", 2, True, None),
    "val/loss": Metric("validation loss", "", 3, False, None),
}
# Reported only as a study's primary measure: a training loss may hold parts that others lack.
ON_REQUEST = {
    "val/top3": Metric("validation top-3", "%", 2, True, None),
    "train/loss": Metric("training loss", "", 3, False, None),
}


def tallied_metric(key: str, stage: str, lower_is_better: bool, values: Sequence[float]) -> Metric:
    """Describe a metric that only a stage's file names, with four digits for its largest value.

    >>> tallied_metric("own_goals", "mine", True, [0.02, 0.0123456]).number(0.0123456)
    '0.01235'
    """
    largest = max(map(abs, values), default=0) or 1
    decimals = max(0, 3 - math.floor(math.log10(largest)))
    title = key.replace("_", " ").replace("/", ": ")
    return Metric(title, "", decimals, not lower_is_better, stage, main=True)
