"""Results as text: a figure with its interval, a table, and JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any


def interval(result: Mapping[str, Any], name: str, form: str) -> str:
    """Return a field with its interval.

    >>> interval({"top1": 0.5, "top1_low": 0.4, "top1_high": 0.6}, "top1", ".0%")
    '50% (40% to 60%)'
    """
    value, low, high = result[name], result[f"{name}_low"], result[f"{name}_high"]
    if value is None:
        return "-"
    return f"{value:{form}}" if low is None else f"{value:{form}} ({low:{form}} to {high:{form}})"


def printable(text: str) -> str:
    """Drop control characters: text from users' files must not be able to steer the terminal."""
    return "".join(filter(str.isprintable, text))


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [[printable(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))
