"""Before 3.11.5, Python's `re` misreads a possessive group whose last attempt fails part-way."""

import re
from importlib import import_module

from tests.support import ROOT

FAILING_GROUP = re.compile(r"(?<![|\\])\)(?:[*+?]|\{[\d,]+\})\+")


def test_every_possessive_group_has_an_empty_alternative():
    parts = (".", "datamodules", "models")  # rglob does not follow these links
    files = [file for part in parts for file in (ROOT / "chessexp" / part).rglob("*.py")]
    names = [
        ".".join(file.relative_to(ROOT).with_suffix("").parts)
        for file in files
        if "re.compile(" in file.read_text()
    ]
    values = [value for name in names for value in vars(import_module(name)).values()]
    patterns = {str(value.pattern) for value in values if isinstance(value, re.Pattern)}
    assert any("|)*+" in pattern for pattern in patterns)
    assert [pattern for pattern in patterns if FAILING_GROUP.search(pattern)] == []
