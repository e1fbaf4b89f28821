"""A player's blunders and moves beside those of people of one rating, in their positions."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import chess

from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.accuracy import move_cost
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.game_sources import board_at, ratings_for
from chessexp.evaluation.statistics import clustered_means
from chessexp.notation.games import Game
from chessexp.players.base import Player

BAND = 100  # people count as of a rating within this much of it
SKIP_PLIES = 10
PER_GAME = 8  # positions; those of one game are alike
ANALYST_NODES = 5000
MEASURES = ("blunders", "human_blunders", "matched")


class HumanMove(NamedTuple):
    game_id: int
    board: chess.Board
    move: chess.Move


def human_moves(games: Iterable[Game], rating: int, count: int) -> list[HumanMove]:
    """Return up to `count` unforced moves by people of about that rating, from the first games."""
    found: list[HumanMove] = []
    for game in games:
        plies = [
            ply
            for ply in range(SKIP_PLIES, len(game.moves))
            if abs((ratings_for(game, game.start.turn ^ bool(ply % 2))[0] or 0) - rating) <= BAND
        ]
        for ply in random.Random(game.game_id).sample(plies, min(len(plies), PER_GAME)):
            if (board := board_at(game, ply)).legal_moves.count() > 1:
                found.append(HumanMove(game.game_id, board, game.moves[ply]))
        if len(found) >= count:
            break
    if not found:
        raise ChessexpError(
            f"Nobody in these games is rated {rating - BAND} to {rating + BAND}. "
            "Give Lichess games with Elo tags."
        )
    return found[:count]


def compare_with_people(
    player: Player, positions: Sequence[HumanMove], analyst: Analyst
) -> dict[str, Any]:
    """Return how often the player and the people blunder, and how often it plays their move."""
    moves = player.moves([position.board for position in positions])
    by_game = defaultdict(list)
    for (game_id, board, human), move in zip(positions, moves, strict=True):
        blunders = (
            move_cost(board, each, analyst).judgement() == "blunder" for each in (move, human)
        )
        by_game[game_id].append([*blunders, move == human])
    sums = [[sum(column) for column in zip(*rows, strict=True)] for rows in by_game.values()]
    estimates = clustered_means(sums, [len(rows) for rows in by_game.values()])
    result: dict[str, Any] = {"positions": len(positions)}
    for name, estimate in zip(MEASURES, estimates, strict=True):
        result |= estimate.fields(name)
    return result
