"""Whole games as columns, with the values that their shards would hold."""

from collections.abc import Iterable

import chess
import numpy as np

from chessexp.datamodules.preparing.games import Game
from chessexp.datamodules.preparing.pgn.tags import read_player
from chessexp.notation.clocks import Clocks
from chessexp.notation.columns.boards import Line, line_rows
from chessexp.notation.columns.rows import Rows

_WHITE_AND_BLACK_OUTCOMES = {"1-0": (1, -1), "0-1": (-1, 1), "1/2-1/2": (0, 0)}


def game_rows(games: Iterable[Game]) -> Rows:
    """Return one row for each move of each game, in order."""
    return line_rows([_line(game) for game in games])


def game_clocks(game: Game) -> list[Clocks]:
    """Return what to tell a player before each move, so that it sees what training would."""
    rows = game_rows([game])
    own, opponents = (
        [None if np.isnan(seconds) else seconds for seconds in rows[name].tolist()]
        for name in ("clock", "opponent_clock")
    )
    return [
        Clocks(clock, opponents[ply], game.base_seconds, game.increment_seconds, own[:ply])
        for ply, clock in enumerate(own)
    ]


def _line(game: Game) -> Line:
    order = 1 if game.start.turn == chess.WHITE else -1
    return Line(
        game.start,
        game.moves,
        game.clocks,
        game.base_seconds,
        game.increment_seconds,
        elo=(game.white_elo, game.black_elo)[::order],
        player=[read_player(game.tags.get(side)) or "" for side in ("White", "Black")][::order],
        outcome=_WHITE_AND_BLACK_OUTCOMES.get(game.result, (None, None))[::order],
        game_id=game.game_id,
    )
