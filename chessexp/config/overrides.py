"""Overrides are Hydra's to parse. This only quotes paths and names for it, as people type them.

Unquoted, Hydra rejects `games (1).pgn`, sweeps over `Carlsen, M.pgn` and reads `2024_01` as 202401.
"""

import glob
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from chessexp.errors import ChessexpError

MAX_JOBS = 1000  # more is nearly always a slip of the keyboard

# Matched against a whole key, or its last part.
PATH_KEYS = frozenset({"source", "dir", "init_from", "ckpt_path", "book", "judge.games", "puzzles"})
TEXT_KEYS = PATH_KEYS | {"month", "player", "opponent", "name", "study", "project", "partition"}

_INTERPOLATION = re.compile(r"\$\{[^}]+\}")
_QUOTED = re.compile(r"""('.*'|".*")""", re.DOTALL)
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_SEPARATOR = re.compile(r",(?! )")  # a comma before a space belongs to a name


class Override(NamedTuple):
    """A key, with its +, ++ or ~, and its values in Hydra's grammar. Several values sweep it."""

    key: str
    values: list[str]

    @property
    def name(self) -> str:
        return self.key.lstrip("+~")

    def lines(self) -> list[str]:
        return [f"{self.key}={value}" for value in self.values] or [self.key]


def parse_override(typed: str, *, multirun: bool = False) -> Override:
    """Read one command-line argument.

    >>> parse_override("data.source=Carlsen, M.pgn").lines()
    ["data.source='Carlsen, M.pgn'"]
    >>> parse_override("seed=range(1,3)", multirun=True).lines()
    ['seed=1', 'seed=2']
    """
    key, equals, text = typed.partition("=")
    if not equals and typed.startswith("~"):
        return Override(key, [])
    if not equals or _parsed(f"{key}=0") is None:
        raise ChessexpError(f"{typed!r} is not a setting. Write KEY=VALUE, as in seed=2.")
    values = _text_values(key, text, multirun) if _among(key, TEXT_KEYS) else _values(key, text)
    if len(values) > 1 and not multirun:
        raise ChessexpError(
            f"{typed} has several values. Add -m to run each, or write {key}=[{text}] for a list."
        )
    if not values:
        raise ChessexpError(f"{typed} has no values. Give it at least one.")
    return Override(key, values)


def to_grammar(key: str, value: Any) -> str:
    """Write a value that came from YAML as Hydra reads it."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{k}:{to_grammar(k, v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(to_grammar(key, item) for item in value) + "]"
    if isinstance(value, str):
        return _quote(key, value)
    return "null" if value is None else str(value).lower()


def from_grammar(value: str) -> Any:
    """Return the Python value that Hydra makes of the text."""
    return _parsed(f"key={value}").value()


def unquote_numbers(key: str, value: Any) -> Any:
    """Return a value from YAML with its quoted numbers as numbers, unless the key takes text.

    >>> unquote_numbers("optim.lr", ["1e-3", "2"]), unquote_numbers("data", {"dir": "2024"})
    ([0.001, 2], {'dir': '2024'})
    """
    if isinstance(value, Mapping):
        return {name: unquote_numbers(f"{key}.{name}", own) for name, own in value.items()}
    if isinstance(value, list):
        return [unquote_numbers(key, item) for item in value]
    is_number = isinstance(value, str) and _NUMBER.fullmatch(value) and not _among(key, TEXT_KEYS)
    return from_grammar(value) if is_number else value


def key_of(line: str) -> str:
    """Return the key that an override in Hydra's grammar sets, without its +, ++ or ~."""
    return line.partition("=")[0].lstrip("+~")


def _among(key: str, names: frozenset[str]) -> bool:
    key = key.lstrip("+~")
    return key in names or key.rpartition(".")[2] in names


@lru_cache(maxsize=1024)
def _parsed(line: str) -> Any:
    try:
        return OverridesParser.create().parse_override(line)
    except HydraException:
        return None


def _values(key: str, text: str) -> list[str]:
    if (parsed := _parsed(f"{key}={text}")) is None:
        return [_quote(key, text)]  # Hydra has no reading of it, so it is text
    if not parsed.is_sweep_override():
        return [text]
    if not parsed.is_discrete_sweep():
        raise ChessexpError(f"{key}={text} is not a list of values. List them, as in {key}=1,2.")
    values = list(islice(parsed.sweep_string_iterator(), MAX_JOBS + 1))
    if len(values) > MAX_JOBS:
        raise ChessexpError(f"{key}={text} is over the limit of {MAX_JOBS} jobs. Split it.")
    return values


def _text_values(key: str, text: str, multirun: bool) -> list[str]:
    if _among(key, PATH_KEYS) and text != "null" and _exists(text):
        return [_quote(key, text)]
    if _QUOTED.fullmatch(text):
        return [to_grammar(key, from_grammar(value)) for value in _values(key, text)]
    if text.startswith("[") and text.endswith("]"):
        lists = text[1:-1].split("],[") if multirun else [text[1:-1]]
        return ["[" + ",".join(_list_items(key, inner)) + "]" for inner in lists]
    parts = _SEPARATOR.split(text) if multirun else [text]
    return [part if part == "null" else _quote(key, part) for part in parts]


def _list_items(key: str, inner: str) -> list[str]:
    # [a.pgn, b.pgn] is two files, but [Carlsen, M,Tal, M] is two players.
    separator = "," if _among(key, PATH_KEYS) else _SEPARATOR.pattern
    items = re.findall(rf"""\s*('[^']*'|"[^"]*"|(?:(?!{separator}).)+)\s*,?""", inner)
    return [_quote(key, item[1:-1] if _QUOTED.fullmatch(item) else item.strip()) for item in items]


def _exists(text: str) -> bool:
    path = os.path.expanduser(text)
    return os.path.exists(path) or ("*" in path and any(glob.iglob(path)))


def _quote(key: str, text: str) -> str:
    if _among(key, PATH_KEYS):
        text = os.path.expanduser(text)
    if not _INTERPOLATION.search(text) or os.path.exists(text):
        text = escape_interpolations(text)
    return QuotedString(text, Quote.single).with_quotes()


def escape_interpolations(text: str) -> str:
    return text.replace("${", r"\${")
