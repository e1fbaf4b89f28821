"""`demo`, `doctor` and `list`: the first commands on a new installation."""

import inspect
import os
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from chessexp.cli.flags import Json, between
from chessexp.cli.training import ConfigDir, Override
from chessexp.errors import ChessexpError, one_line
from chessexp.formatting import format_table, print_json

if TYPE_CHECKING:
    from chessexp.players.base import Player

MATCH_GAMES = 6


def demo_command(*overrides: Override) -> None:
    """Train a small model on the embedded games, and try it.

    example: chessexp demo model=decoder
    """
    from chessexp import load
    from chessexp.config.compose import compose_config
    from chessexp.evaluation.measures.openings import OpeningsMeasure
    from chessexp.evaluation.openings.ranks import rank_openings
    from chessexp.training.launch import train

    summary = train(compose_config(["experiment=demo", *overrides]))
    run = Path(os.path.relpath(summary["folder"]))
    with load(run) as player:
        show_move_matching(player, summary["data_dirs"][0])
        show_replies(player)
        print("\n== Openings: the rank of each answer among the masters' choices")
        print(OpeningsMeasure.render(rank_openings(player, lines=1).to_json()))
        show_match(player, run / "games" / "demo.pgn")
    suggest_next_steps(run)


def show_move_matching(player: "Player", data_folder: str) -> None:
    from chessexp.evaluation.move_matching import match_moves
    from chessexp.formatting import interval

    result = match_moves(player, data_folder).to_json()
    print(f"\n== Move matching on {result['games']} held-out games, first 10 plies skipped")
    print(f"top-1 {interval(result, 'top1', '.1%')}, top-3 {interval(result, 'top3', '.1%')}")


def show_replies(player: "Player") -> None:
    import chess

    board = chess.Board()
    board.push_san("e4")
    replies = sorted(player.policy(board).items(), key=lambda reply: -reply[1])[:5]
    print("\n== Replies to 1. e4")
    print(", ".join(f"{board.san(move)} {probability:.0%}" for move, probability in replies))


def show_match(player: "Player", pgn: Path) -> None:
    from chessexp import load
    from chessexp.evaluation.matches.playing import play_match
    from chessexp.evaluation.measures.match import MatchMeasure
    from chessexp.evaluation.pgn_export import write_games

    print("\n== A short match")
    try:
        opponent = load("stockfish:1")
    except ChessexpError as error:
        print(f"Playing minimax:1 instead of Lichess's level 1. {error}")
        opponent = load("minimax:1")
    with opponent:
        match = play_match(player, opponent, MATCH_GAMES)
    write_games(pgn, match.pgn_games())
    print(MatchMeasure.render(match.to_json()))
    print(f"  games in {pgn}")


def suggest_next_steps(run: Path) -> None:
    # `make demo` leaves the environment unactivated, so name the command as it was called.
    called = Path(sys.argv[0])
    local = called.name == "chessexp" and called.absolute().is_relative_to(Path.cwd())
    command = shlex.quote(os.path.relpath(called)) if local else "chessexp"
    print("\n== What to try next")
    for purpose, rest in {
        "play the shipped model in your browser": "play pretrained",
        "play the one you just trained": f"play {shlex.quote(str(run))}",
        "train on your own games": "train data.source=games.pgn",
        "see the runs of a study on winner-only data": "sweep winner_only --dry-run",
    }.items():
        print(f"{purpose}:\n  {command} {rest}")


Check = Literal[
    "versions",
    "device",
    "engines",
    "wandb",
    "slurm",
    "prepare",
    "speed",
    "train",
    "resume",
    "ranks",
    "compile",
]
SECONDS = 285  # five minutes, less what ending takes


def doctor_command(
    *overrides: Override,
    only: tuple[Check, ...] = (),
    seconds: Annotated[int, between(1)] = SECONDS,
    config_dir: ConfigDir = None,
    json: Json = False,
) -> None:
    """Check that this machine can train, before a long run.

    example: chessexp doctor trainer.precision=16-mixed

    :param only: these checks alone; may be repeated
    :param seconds: the time limit
    """
    started = time.monotonic()
    from chessexp.training.doctor import examine

    left, checks = seconds - (time.monotonic() - started), []
    kinds = only or get_args(Check)
    for name, finding in examine(overrides, kinds, left, config_dir):
        line = f"{finding.state:<8}{name:<17} {finding.detail}"
        print(line, file=sys.stderr if json else sys.stdout, flush=True)
        checks.append({"name": name, **vars(finding)})
    if json:
        print_json({"checks": checks})
    if failed := [check["name"] for check in checks if check["state"] == "failed"]:
        raise ChessexpError(f"{len(failed)} of {len(checks)} checks failed. Each names its remedy.")


if TYPE_CHECKING:
    from chessexp.plugins import Plugin, Registry

Kind = Literal["architectures", "columns", "measures", "players"]


def list_command(kind: Kind | None = None, /, *, json: Json = False) -> None:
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


def _check_measure(plugin: "Plugin") -> None:
    from chessexp.evaluation.function_measure import FunctionMeasure
    from chessexp.evaluation.measures import find_measure

    if issubclass(find_measure(plugin.name)[1], FunctionMeasure):
        plugin.check_signature("player", "games")


def _entries(registry: "Registry", check: Callable[["Plugin"], object]) -> list[dict[str, Any]]:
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


def _check_architecture(plugin: "Plugin") -> None:
    architecture = plugin.load()
    if inspect.isclass(architecture):  # what a function builds is known only once it has settings
        needed = ("parameters", "loss", "log_probs")
        if lacking := [name for name in needed if not hasattr(architecture, name)]:
            raise ChessexpError(
                f"{plugin} has no method {lacking[0]}. Make it an nn.Module with loss "
                "and log_probs."
            )
