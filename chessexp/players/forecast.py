"""A game's likely result: the outcome head, averaged over the lines that people would play.

The head alone misses a hanging piece or a short mate, which the policy sees. Unlike a search, this
takes the expectation over moves and not the best, so it allows for the players' mistakes.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import chess
import numpy as np

from chessexp.notation.clocks import Clocks
from chessexp.notation.ratings import Ratings
from chessexp.players.base import Policy, board_after

# Of a whole line, so that at most eight of each length are followed.
MIN_PROBABILITY = 1 / 8
MAX_PLIES = 6
_MATED, _DRAWN = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)


class Line(NamedTuple):
    """A position, and how likely it is to be reached from the one that is forecast."""

    board: chess.Board
    ratings: Ratings
    clocks: Clocks | None
    root: int
    probability: float = 1.0

    def then(self, move: chess.Move, probability: float) -> "Line":
        board = board_after(self.board, move)
        clocks = self.clocks and self.clocks.standing_still()
        return Line(board, (self.ratings[1], self.ratings[0]), clocks, self.root, probability)


# Gives each position's policy, and the head's chances of a loss, a draw and a win.
Evaluate = Callable[[list[Line]], Iterable[tuple[Policy, Sequence[float]]]]


def forecast(lines: list[Line], evaluate: Evaluate) -> list[list[float]]:
    """Return each root's chances of a loss, a draw and a win, for its mover."""
    chances = np.zeros((len(lines), 3))
    for ply in range(MAX_PLIES + 1):
        for_mover = chances[:, ::-1] if ply % 2 else chances  # a view
        unfinished = []
        for line in lines:
            if ending := line.board.outcome():
                result = _DRAWN if ending.winner is None else _MATED
                for_mover[line.root] += np.multiply(line.probability, result)
            else:
                unfinished.append(line)
        lines = []
        for line, (policy, by_head) in zip(unfinished, evaluate(unfinished), strict=True):
            longer = [
                line.then(move, line.probability * share)
                for move, share in policy.items()
                if ply < MAX_PLIES and line.probability * share >= MIN_PROBABILITY
            ]
            # The moves that are not followed keep the head's own estimate.
            rest = max(line.probability - sum(each.probability for each in longer), 0)
            for_mover[line.root] += np.multiply(rest, by_head)
            lines += longer
    return chances.tolist()
