"""The flags and the printing that the commands which judge a player share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from chessexp.cli.flags import settings
from chessexp.cli.options import PLAYER_HELP, integer
from chessexp.errors import ChessexpError
from chessexp.players.settings import PlaySettings

PlayerName = Annotated[str, Parameter(name="PLAYER", help=PLAYER_HELP)]
# `nodes` goes after an @ only, since --nodes is Stockfish's effort wherever it judges moves.
UciPlay = Annotated[PlaySettings, settings("Player"), Parameter(parse="^(?!nodes$)")]


def _refuse_negative_seed(_: type, play: PlaySettings) -> None:
    """Only under UCI has -1 a meaning."""
    if play.seed < 0:
        raise ChessexpError(f"--seed must be at least 0, not {play.seed}.")


Play = Annotated[UciPlay, Parameter(validator=_refuse_negative_seed)]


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
