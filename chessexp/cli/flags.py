"""Flags, which Cyclopts generates from a command's signature and from the settings that it takes.

A parameter's help is its `:param:` line, and a setting's is the docstring under its field.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import App, ArgumentCollection, CycloptsError, Group, Parameter, validators

from chessexp.errors import ChessexpError, one_line
from chessexp.players.settings import PlaySettings


def _refuse_fractions(arguments: ArgumentCollection) -> None:
    """Cyclopts would round them."""
    for argument in arguments:
        for token in argument.tokens if type(argument.value) is int else ():
            if "." in token.value and not float(token.value).is_integer():
                raise ChessexpError(f"{argument.name} must be a whole number, not {token.value}.")


def settings(heading: str = "Options") -> Parameter:
    """Annotate a parameter whose type is a class of settings: each field becomes a flag."""
    return Parameter(name="*", group=Group(heading, validator=_refuse_fractions))


def between(low: float, high: float | None = None) -> Parameter:
    """Annotate a number with its limits, both included."""
    return Parameter(validator=validators.Number(gte=low, lte=high))


Json = Annotated[bool, Parameter(help="print one JSON object")]
Overwrite = Annotated[bool, Parameter(help="replace a file that this command did not write")]
PLAYER_HELP = (
    "a run folder, a .safetensors or .onnx file, pretrained, hf:OWNER/NAME, random, minimax:DEPTH, "
    "stockfish:LEVEL (1 to 8), uci:COMMAND or a name from `chessexp list`; a network takes "
    "settings, as in pretrained@rating=1400,temperature=1,nodes=64"
)
PlayerName = Annotated[str, Parameter(name="PLAYER", help=PLAYER_HELP)]
# `nodes` goes after an @ only, since --nodes is Stockfish's effort wherever it judges moves.
UciPlay = Annotated[PlaySettings, settings("Player"), Parameter(parse="^(?!nodes$)")]


def _refuse_negative_seed(_: type, play: PlaySettings) -> None:
    """Only under UCI has -1 a meaning."""
    if play.seed < 0:
        raise ChessexpError(f"--seed must be at least 0, not {play.seed}.")


Play = Annotated[UciPlay, Parameter(validator=_refuse_negative_seed)]


def run_command(name: str, command: Callable[..., None], arguments: Sequence[str]) -> None:
    """Call the function with the arguments. What its docstring says comes first in `--help`."""
    if sys.modules.get("pydantic", sys) is None:  # Cyclopts takes a blocked import for a loaded one
        del sys.modules["pydantic"]
    app = App(
        name=f"chessexp {name}",
        default_command=command,
        default_parameter=Parameter(
            negative="",
            allow_repeating=True,  # the last one holds, so that a script can append overrides
            show_default=_shown_default,
        ),
        group_parameters=Group("Options", validator=_refuse_fractions),
        group_commands=Group("Help", show=False),
        help_format="plaintext",
        help_formatter="plain",
        version_flags=[],
        result_action="return_none",
        suppress_keyboard_interrupt=False,
    )
    try:
        app(list(arguments), exit_on_error=False, print_error=False)
    except CycloptsError as error:
        cause = _own_cause(error) or one_line(error)
        raise ChessexpError(f"{cause.rstrip('.')}. See `chessexp {name} --help`.") from None


def _shown_default(value: Any) -> str | None:
    return None if value is None or value is False or value in ((), "") else str(value)


def _own_cause(error: BaseException) -> str | None:
    """Return the complaint of a class of settings, which Cyclopts and pydantic both wrap."""
    cause = error.__cause__
    for found in cause.errors() if hasattr(cause, "errors") else ():  # type: ignore[union-attr]
        cause = found.get("ctx", {}).get("error", cause)
    return one_line(cause) if isinstance(cause, ChessexpError) else None
