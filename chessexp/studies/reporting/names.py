"""Settings as a reader would say them. The JSON and CSV files keep them as they are typed."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from chessexp import formatting

FACTORS = {
    "model": "architecture",
    "optim": "optimiser",
    "optim.lr": "learning rate",
    "init_from": "starting weights",
    "data.dir": "data",
    "trainer.max_steps": "steps",
}
SELF_EVIDENT = ("arm", "model", "study")  # their levels need no introduction
REFERENCE = "reference"  # the `factor` of a comparison with a reference player
_SWITCHES = {"true": "on", "false": "off", "null": "none"}


class Names:
    def __init__(self, report: Mapping[str, Any]) -> None:
        self._factors = {f: setting_name(f, report["factors"]) for f in report["factors"]}
        named = [(row["name"], row["levels"]) for row in report["configurations"]]
        self.configurations = {name: self.settings(levels) or name for name, levels in named}

    def factor(self, factor: str) -> str:
        return self._factors[factor]

    @staticmethod
    def level(factor: str, level: str) -> str:
        """Leave an arm's name as its author wrote it.

        >>> [Names.level("x", level) for level in ("winner_only", "true", "1000000", "a_b/c")]
        ['winner only', 'on', '1,000,000', 'a_b/c']
        """
        if factor in ("arm", "study"):
            return level
        if re.fullmatch(r"[1-9]\d{4,}(\.0)?", level):
            return f"{int(level.removesuffix('.0')):,}"
        if listed := re.fullmatch(r"\[([^][]+)\]", level):
            return listed[1].replace('"', "").replace(", ", " + ")
        return _SWITCHES.get(level) or (level.replace("_", " ") if level.isidentifier() else level)

    def settings(self, levels: Mapping[str, str]) -> str:
        return ", ".join(
            self.level(f, level)
            if f in SELF_EVIDENT
            else f"{self.factor(f)} {self.level(f, level)}"
            for f, level in levels.items()
        )

    def change(self, factor: str, level: str, baseline: str) -> str:
        if factor == REFERENCE:
            return f"{self.configurations[level]} against {baseline}"
        opening = "" if factor == "arm" else f"{self.factor(factor)}: "
        return f"{opening}{self.level(factor, level)} against {self.level(factor, baseline)}"

    def comparison(self, row: Mapping[str, Any]) -> str:
        place = f", with {self.settings(row['where'])}" if row.get("where") else ""
        return self.change(row["factor"], row["level"], row["baseline"]) + place

    def in_text(self, text: str) -> str:
        """Rewrite the names of the runs that a sentence mentions."""
        longest_first = sorted(self.configurations, key=len, reverse=True)
        runs = f"({'|'.join(map(re.escape, longest_first))}), seed="
        return re.sub(runs, lambda found: f"{self.configurations[found[1]]}, seed ", text)


def printable(text: str) -> str:
    """Names come from users' files, and must not steer a terminal or break a line."""
    return formatting.printable(" ".join(text.split()))


def setting_name(key: str, others: Sequence[str] = ()) -> str:
    """Return the key in words, as short as stays distinct from the others.

    >>> [setting_name(key) for key in ("model.width & optim.lr", "data.filter.where.ply.max")]
    ['width & learning rate', 'ply max']
    >>> setting_name("model.name", ["optim.name"])
    'model name'
    """
    is_distinct = all(_short(other) != _short(key) for other in others if other != key)
    return re.sub(r"[._/]", " ", _short(key) if is_distinct else key).lstrip("+")


def _short(keys: str) -> str:
    return " & ".join(
        FACTORS.get(key) or key.partition(".where.")[2] or re.split(r"[./]", key)[-1]
        for key in keys.split(" & ")
    )
