"""Checked fields of the JSON that the page sends."""

from collections.abc import Mapping
from typing import Any

from chessexp.errors import ChessexpError

Json = dict[str, Any]


def typed_field(sent: Mapping[str, Any], name: str, kind: Any, default: Any) -> Any:
    if (value := sent.get(name)) is None:
        return default
    if not isinstance(value, kind):
        raise _wrong_type(name)
    return value


def list_field(sent: Mapping[str, Any], name: str, kind: Any) -> list[Any]:
    values = typed_field(sent, name, list, [])
    if not all(isinstance(value, kind) for value in values):
        raise _wrong_type(name)
    return values


def number_field(sent: Mapping[str, Any], name: str, high: int, default: int = 0) -> float:
    value = typed_field(sent, name, int | float, default)
    if not 0 <= value <= high:
        raise ChessexpError(f"The game's {name} is {value}. Use 0 to {high}.")
    return value


def _wrong_type(name: str) -> ChessexpError:
    return ChessexpError(f"The game's {name} has the wrong type. Start a new game.")
