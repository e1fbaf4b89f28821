"""The flags and the printing that the commands which judge a player share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from chessexp.cli.flags import settings
from chessexp.cli.options import PLAYER_HELP, add_elo_option, integer
from chessexp.players.settings import PlaySettings

if TYPE_CHECKING:
    from chessexp.players.base import Player

PlayerName = Annotated[str, Parameter(name="PLAYER", help=PLAYER_HELP)]
# `nodes` goes after an @ only, since --nodes is Stockfish's effort wherever it judges moves.
Play = Annotated[PlaySettings, settings("Player"), Parameter(parse="^(?!nodes$)")]


def add_player_options(parser: argparse.ArgumentParser, *, temperature: bool = True) -> None:
    """Add PLAYER and the flags that `open_player` reads."""
    parser.add_argument("player", metavar="PLAYER", help=PLAYER_HELP)
    parser.add_argument(
        "--seed", type=integer(0), default=0, help="seeds every random choice (default: 0)"
    )
    group = parser.add_argument_group("for a network")
    parser.set_defaults(temperature=0.0, allow_repetition=False)
    if temperature:
        group.add_argument(
            "--temperature",
            type=float,
            metavar="T",
            help="0 plays the top move, 1 draws moves by their probability (default: 0)",
        )
        group.add_argument(
            "--allow-repetition", action="store_true", help="repeat positions even when ahead"
        )
    add_elo_option(group)
    group.add_argument("--rating", type=integer(1, 4000), help="the rating to imitate")
    group.add_argument(
        "--play-for", choices=["win", "draw", "loss"], help="imitate games that ended so"
    )
    group.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    group = parser.add_argument_group("for an engine")
    group.add_argument(
        "--engine-seconds",
        type=_seconds,
        default=0.1,
        metavar="S",
        help="a uci: engine's time for a move (default: 0.1)",
    )
    group.add_argument(
        "--engine-timeout",
        type=_seconds,
        default=30.0,
        metavar="S",
        help="how much later an answer may come before the engine counts as hung (default: 30)",
    )


def open_player(options: argparse.Namespace, spec: str | None = None, seed: int = 0) -> Player:
    """Return PLAYER, or `spec` under the same flags with `seed` added to the seed."""
    from chessexp.players.loading import load_player

    return load_player(
        options.player if spec is None else spec,
        temperature=options.temperature,
        seed=options.seed + seed,
        rating=options.rating,
        elo=getattr(options, "elo", None),
        play_for=options.play_for,
        avoid_repetition=not options.allow_repetition,
        device=options.device,
        engine_seconds=options.engine_seconds,
        engine_timeout=options.engine_timeout,
    )


def add_games_options(parser: argparse.ArgumentParser, *, max_games: int | None) -> None:
    parser.add_argument(
        "--games", required=True, metavar="FILE", help="PGN in any form, or a prepared folder"
    )
    parser.add_argument(
        "--max-games",
        type=integer(1, sys.maxsize),
        default=max_games,
        metavar="N",
        help=f"read only the first N games (default: {max_games or 'all'})",
    )
    parser.add_argument(
        "--split",
        choices=["test", "validation", "train"],
        default="test",
        help="which games of a prepared folder (default: test)",
    )


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) <= 3600:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be more than 0 and at most 3600 seconds, not {text}")


def output_file(text: str) -> Path:
    """An argparse type for a file to write, which fails now and not after the work."""
    path = Path(os.path.expanduser(text))
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.exists() and not path.is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a plain file; give a file's name")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise argparse.ArgumentTypeError(f"cannot write in {folder}")
    return path


def show_progress() -> bool:
    return sys.stderr.isatty()


def interval(result: Mapping[str, Any], name: str, form: str) -> str:
    """Return a field with its interval.

    >>> interval({"top1": 0.5, "top1_low": 0.4, "top1_high": 0.6}, "top1", ".0%")
    '50% (40% to 60%)'
    """
    from chessexp.evaluation.statistics import UNBOUNDED_ELO

    def number(value: float) -> str:
        unbounded = name == "elo" and abs(value) == UNBOUNDED_ELO
        return format(value * float("inf") if unbounded else value, form)

    value, low, high = result[name], result[f"{name}_low"], result[f"{name}_high"]
    if value is None:
        return "-"
    return number(value) if low is None else f"{number(value)} ({number(low)} to {number(high)})"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    # Names come from users' files, and must not be able to steer the terminal.
    lines = [
        ["".join(filter(str.isprintable, str(cell))) for cell in row] for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
