"""What a game says about its players' strength. Nothing here reads a rating tag."""

from collections.abc import Sequence
from typing import NamedTuple

import chess
import numpy as np
from numpy.typing import NDArray

from chessexp.errors import ChessexpError
from chessexp.notation.games import Game
from chessexp.notation.histories import has_history
from chessexp.players.base import Clocks, Player

Floats = NDArray[np.float64]

# A stored fit rests on all of these, so a change to one needs another format version.
ASKED_RATINGS = (1200, 2000)
PLIES = 100  # of each game; later ones cost as much and tell little
DAMPING_MOVES = 20  # a game of this many moves is worth half of an endless one
LARGEST_LOG_RATIO = 1.0  # so that one slip of the mouse decides nothing
LOWEST_LOG_PROBABILITY = -7.0
FEATURES = ("ratio", "surprise", "opponent_ratio", "opponent_surprise", "length", "result")
PACE_KNOTS = (60, 150, 400, 1200)  # seconds for 40 moves

_WHITES_RESULT = {"1-0": 1, "0-1": -1}


class Side(NamedTuple):
    """One player's view of one game. A row of a move holds its ratio and its surprise."""

    own: Floats
    opponent: Floats
    result: int
    seconds: float | None  # for 40 moves

    @property
    def length(self) -> float:
        """From 0 to 1: how much of all that a game can tell this one does."""
        return _damped(len(self.own))

    def features(self, half: int | None = None) -> list[float]:
        """Return the `FEATURES`, or what the first or the second `half` of the moves suggests."""
        means: list[float] = []
        for moves in (self.own, self.opponent):
            part = moves if half is None else np.array_split(moves, 2)[half]
            means += (part.sum(0) / max(len(part), 1) * _damped(len(moves))).tolist()
        return [*means, self.length, self.result]


def _damped(moves: int) -> float:
    return moves / (moves + DAMPING_MOVES)


def can_read(player: Player, game: Game) -> bool:
    return has_history(game.start) or not player.needs_history


def look_at(player: Player, game: Game) -> dict[chess.Color, Side]:
    """Ask twice in each position: what a weak player would do, and what a strong one would.

    A move's ratio is the log of how much likelier the strong one is to play it. Its surprise is
    how much less likely it is for the strong one than that player's own moves are.
    """
    if not player.has_policy:
        raise ChessexpError(f"{player.name} gives no probabilities. Give a network as --model.")
    moves, board, boards = game.moves[:PLIES], game.start.copy(), []
    for move in moves:
        boards.append(board.copy())
        board.push(move)
    # The clocks stay hidden, so that games with and without them share one fit.
    control = [Clocks(None, None, game.base_seconds, game.increment_seconds)] * len(boards)
    weak, strong = (
        player.policies(boards, [(rating, rating)] * len(boards), clocks=control)
        for rating in ASKED_RATINGS
    )
    rows = np.empty((len(moves), 2))
    for row, move, low, high in zip(rows, moves, weak, strong, strict=True):
        chances = np.array([low[move], high[move], *high.values()])
        logs = np.log(chances + 1e-9)
        row[0] = np.clip(logs[1] - logs[0], -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
        row[1] = chances[2:] @ logs[2:] - max(logs[1], LOWEST_LOG_PROBABILITY)
    by_color = {game.start.turn: rows[::2], not game.start.turn: rows[1::2]}
    base, result = game.base_seconds, _WHITES_RESULT.get(game.result, 0)
    seconds = None if base is None else base + 40 * (game.increment_seconds or 0)
    return {
        color: Side(by_color[color], by_color[not color], result if color else -result, seconds)
        for color in chess.COLORS
    }


def paces(sides: Sequence[Side], timed: bool) -> Floats:
    """Share each game between the two nearest `PACE_KNOTS`; untimed, all are of one pace.

    A game without a time control is taken to be as fast as the others.
    """
    if not timed:
        return np.ones((len(sides), 1))
    usual = np.median([side.seconds for side in sides if side.seconds is not None])
    logs = np.log1p([usual if side.seconds is None else side.seconds for side in sides])
    return np.stack(
        [np.interp(logs, np.log1p(PACE_KNOTS), at) for at in np.eye(len(PACE_KNOTS))], 1
    )
