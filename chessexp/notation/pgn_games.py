"""Boards, tags and clocks as python-chess's PGN games."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import chess
import chess.pgn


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
