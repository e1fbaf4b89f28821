"""`measure`, the commands that are one measure under a name of its own, and `ladder`."""

import inspect
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from chessexp.cli.flags import Json, Overwrite, Play, PlayerName, between, run_command, settings
from chessexp.errors import ChessexpError
from chessexp.evaluation.matches.ladder import climb_ladder
from chessexp.evaluation.matches.playing import GAMES, MAX_GAMES
from chessexp.evaluation.measures import find_measure, input_files, measure_with, registry
from chessexp.evaluation.measures.match import MatchMeasure
from chessexp.evaluation.measuring import Measure
from chessexp.evaluation.pgn_export import games_saver
from chessexp.formatting import print_json
from chessexp.outputs import Outputs
from chessexp.players.loading import load_player
from chessexp.players.settings import PlaySettings

Pgn = Annotated[Path | None, Parameter(help="write the games here")]
_USAGE = """usage: chessexp measure NAME PLAYER [FLAGS]

Run any measure of `chessexp list`, a plugin's too. With --json, each of its metrics x comes with
x_low and x_high. `chessexp measure NAME --help` shows its flags.

measures: {names}

example: chessexp measure move_matching pretrained --games test.pgn.zst"""


def run_measure_command(command: str, arguments: Sequence[str]) -> None:
    if command != "measure":
        _run_measure(command, "move_matching" if command == "evaluate" else command, arguments)
    elif not arguments or arguments[0] in ("-h", "--help"):
        print(_USAGE.format(names=", ".join(registry().names())))
    elif arguments[0].startswith("-"):
        raise ChessexpError("The measure's name comes first. See `chessexp measure --help`.")
    else:
        _run_measure(f"measure {arguments[0]}", arguments[0], arguments[1:])


def _run_measure(command: str, name: str, arguments: Sequence[str]) -> None:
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


log = logging.getLogger(__name__)


def ladder_command(
    player: PlayerName,
    /,
    *,
    games: Annotated[int, between(1, MAX_GAMES)] = GAMES,
    first: Annotated[int, between(1, 8)] = 1,
    last: Annotated[int, between(1, 8)] = 8,
    play: Play = PlaySettings(),
    pgn: Pgn = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Climb Lichess's engine levels.

    example: chessexp ladder pretrained --games 40

    :param games: at each level
    :param first: the first level to play
    :param last: the last level to play
    """
    save_games = games_saver(Outputs("ladder", input_files(player), overwrite), pgn)
    announce = partial(log.info, "%s") if json else print
    with load_player(player, play) as climber:
        result = climb_ladder(
            climber,
            games,
            first=first,
            last=last,
            seed=play.seed,
            engine_timeout=play.engine_timeout,
            save_games=save_games,
            on_match=lambda match: announce(MatchMeasure.render(match.to_json())),
        ).to_json()
    if json:
        print_json(result)
        return
    stop = result["stopped_at"]
    print(f"\nStopped at level {stop}." if stop else "\nBeat every level that it played.")
    print(f"Highest level beaten beyond doubt: {result['highest_clearly_beaten'] or 'none'}.")
