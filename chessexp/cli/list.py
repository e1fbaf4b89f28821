"""`chessexp list`: what is installed, from which package, and what is wrong with it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, get_args

from chessexp.cli.flags import Json
from chessexp.errors import ChessexpError, one_line
from chessexp.formatting import format_table, print_json

if TYPE_CHECKING:
    from chessexp.plugins import Plugin, Registry

Kind = Literal["architectures", "columns", "measures", "players"]


def list_installed(kind: Kind | None = None, /, *, json: Json = False) -> None:
    """Show the architectures, columns, measures and players that are installed.

    example: chessexp list columns

    :param kind: only these (default: all)
    """
    found = {each: _survey(each) for each in ([kind] if kind else get_args(Kind))}
    if json:
        print_json(found)
        return
    table = format_table(
        ["kind", "name", "package", ""],
        [
            [kind.removesuffix("s"), entry["name"], entry["package"], entry["error"] or ""]
            for kind, entries in found.items()
            for entry in entries
        ],
    )
    print(table)


def _survey(kind: str) -> list[dict[str, Any]]:
    if kind == "architectures":
        from chessexp.models.registry import ARCHITECTURES

        return _entries(ARCHITECTURES, _check_architecture)
    if kind == "columns":
        from chessexp.notation.columns import COLUMNS
        from chessexp.notation.probing import probe_rows

        return _entries(COLUMNS, lambda plugin: probe_rows()[plugin.name])
    if kind == "measures":
        from chessexp.evaluation.measures import registry

        return _entries(registry(), _check_measure)
    from chessexp.players.loading import PLAYERS

    return _entries(PLAYERS, lambda plugin: plugin.check_signature("argument"))


def _check_measure(plugin: Plugin) -> None:
    from chessexp.evaluation.function_measure import FunctionMeasure
    from chessexp.evaluation.measures import find_measure

    if issubclass(find_measure(plugin.name)[1], FunctionMeasure):
        plugin.check_signature("player", "games")


def _entries(registry: Registry, check: Callable[[Plugin], object]) -> list[dict[str, Any]]:
    entries = []
    for plugin in registry.plugins():
        error = None
        try:
            if not plugin.is_built_in:
                check(registry.find(plugin.name))
        except ChessexpError as fault:
            error = one_line(fault)
        about = {"name": plugin.name, "package": plugin.package, "target": plugin.target}
        entries.append(about | {"error": error})
    return entries


def _check_architecture(plugin: Plugin) -> None:
    architecture = plugin.load()
    if inspect.isclass(architecture):  # what a function builds is known only once it has settings
        needed = ("parameters", "loss", "log_probs")
        if lacking := [name for name in needed if not hasattr(architecture, name)]:
            raise ChessexpError(
                f"{plugin} has no method {lacking[0]}. Make it an nn.Module with loss "
                "and log_probs."
            )
