"""The openings that a match starts from, taken from the embedded master games."""

import random
from collections import Counter
from functools import cache

import chess

from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.openings.books import position_key

OPENING_PLIES = (6, 8, 10, 12, 14)  # longer ones only when the shorter ones are too few
POOL = 100  # a short match draws from this many of the most played

Opening = tuple[chess.Move, ...]


def choose_openings(count: int, seed: int) -> list[Opening]:
    """Return `count` openings that all end in different positions."""
    for plies in OPENING_PLIES:
        if len(openings := _distinct_openings(plies)) >= count:
            pool = openings[: max(count, POOL)]
            random.Random(seed).shuffle(pool)
            return pool[:count]
    raise ChessexpError(f"There are only {len(openings)} different openings. Play fewer games.")


@cache
def _distinct_openings(plies: int) -> list[Opening]:
    lines = Counter(line[:plies] for line in _sample_lines() if len(line) >= plies)
    by_position: dict[int, Opening] = {}
    for line, _ in lines.most_common():
        board = chess.Board()
        for move in line:
            board.push(move)
        by_position.setdefault(position_key(board), line)
    return list(by_position.values())


@cache
def _sample_lines() -> list[Opening]:
    start = chess.Board()
    games = (game for game in load_games(SAMPLE_PATH) if game.start == start)
    return [tuple(game.moves[: OPENING_PLIES[-1]]) for game in games]
