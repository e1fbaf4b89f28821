"""Whole games: one as chessexp holds it, and one as python-chess writes it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import chess
import chess.pgn


class Place(NamedTuple):
    """Where a game begins. Places sort in the order of the source."""

    part: int
    block: int
    line: int
    file: str


@dataclass(frozen=True)
class Game:
    game_id: int
    start: chess.Board
    moves: list[chess.Move]
    white_elo: int | None = None
    black_elo: int | None = None
    result: str = "*"  # or "1-0", "0-1", "1/2-1/2"
    tags: dict[str, str] = field(default_factory=dict)
    base_seconds: int | None = None
    increment_seconds: int | None = None
    # The mover's seconds before each move, None where unknown. Empty if the game has no clocks.
    clocks: list[float | None] = field(default_factory=list)
    clocks_after: list[float | None] = field(default_factory=list)  # likewise, as PGN gives them
    evals: list[float | None] = field(default_factory=list)  # likewise, the column `eval`
    place: Place | None = field(default=None, compare=False)  # its file and first line


def new_game(board: chess.Board, tags: Mapping[str, str]) -> chess.pgn.Game:
    """Return the board's moves as a game. A tag's text cannot break out of its line."""
    game = chess.pgn.Game.from_board(board)
    for name, value in tags.items():
        if name not in ("FEN", "SetUp"):  # the board has set those
            with suppress(ValueError):  # a name that PGN does not allow
                game.headers[name] = " ".join(value.splitlines())
    return game


def set_clocks(game: chess.pgn.Game, clocks: Iterable[float | None]) -> None:
    """Note the mover's seconds after each move."""
    for node, seconds in zip(game.mainline(), clocks, strict=False):
        if seconds is not None:
            node.set_clock(seconds)
