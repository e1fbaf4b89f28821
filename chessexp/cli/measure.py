"""`chessexp measure`, and the commands that are one measure under a name of its own."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from chessexp.cli.flags import Json, Overwrite, Play, PlayerName, run_command, settings
from chessexp.errors import ChessexpError
from chessexp.evaluation.measures import find_measure, measure_with, registry
from chessexp.evaluation.measuring import Measure
from chessexp.formatting import print_json
from chessexp.players.settings import PlaySettings

Pgn = Annotated[Path | None, Parameter(help="write the games here")]
_USAGE = """usage: chessexp measure NAME PLAYER [FLAGS]

Run any measure of `chessexp list`, a plugin's too. With --json, each of its metrics x comes with
x_low and x_high. `chessexp measure NAME --help` shows its flags.

measures: {names}

example: chessexp measure move_matching pretrained --games test.pgn.zst"""


def main(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_USAGE.format(names=", ".join(registry().names())))
    elif arguments[0].startswith("-"):
        raise ChessexpError("The measure's name comes first. See `chessexp measure --help`.")
    else:
        run_measure_command(f"measure {arguments[0]}", arguments[0], arguments[1:])


def run_measure_command(command: str, name: str, arguments: Sequence[str]) -> None:
    """Generate the flags from the measure's settings, run it, and print the result."""
    kind = find_measure(name)[1]

    def run(
        player: str,
        argument: str | None = None,
        /,
        *,
        own: Any = None,
        play: PlaySettings = PlaySettings(),
        pgn: Path | None = None,
        overwrite: bool = False,
        json: bool = False,
    ) -> None:
        own = own or kind.Settings()
        if kind.argument and argument is not None:
            own = own.but(**{kind.argument: argument})
        summary = measure_with(name, player, own, play, pgn, overwrite)
        if json:
            print_json(summary)
        else:
            print(kind.render(summary))

    run.__doc__ = (inspect.getdoc(kind) or "").replace(f"measure {name} ", f"{command} ")
    run.__signature__ = signature = _signature(kind)  # type: ignore[attr-defined]
    run.__annotations__ = {key: each.annotation for key, each in signature.parameters.items()}
    run_command(command, run, arguments)


def _signature(kind: type[Measure]) -> inspect.Signature:
    """Return the parameters that apply to this measure, typed for Cyclopts."""
    make = inspect.Parameter
    parameters = [make("player", make.POSITIONAL_ONLY, annotation=PlayerName)]
    if kind.argument:
        second = Annotated[str | None, Parameter(help=f"the same as --{kind.argument}")]
        parameters += [make(kind.argument, make.POSITIONAL_ONLY, annotation=second, default=None)]
    flags: dict[str, tuple[Any, Any]] = {}
    if kind.Settings.model_fields:
        flags["own"] = Annotated[kind.Settings | None, settings("Measure")], None
    flags["play"] = Play, PlaySettings()
    if kind.plays_games:
        flags |= {"pgn": (Pgn, None), "overwrite": (Overwrite, False)}
    flags["json"] = Json, False
    for name, (annotation, default) in flags.items():
        parameters += [make(name, make.KEYWORD_ONLY, annotation=annotation, default=default)]
    return inspect.Signature(parameters)
