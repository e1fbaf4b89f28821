"""What a move costs, by Lichess's formulas for Win%, accuracy and judgement."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import chess
from chess.engine import Score

from chessexp.evaluation.analysis.analyst import Analyst, capped_centipawns
from chessexp.evaluation.analysis.given_material import material_given_away

CENTIPAWN_CAP = 1000
START_CENTIPAWNS = 15
LOGIT_PER_CENTIPAWN = 0.00368208  # Lichess's curve from centipawns to winning chances
JUDGEMENTS = {"blunder": 15, "mistake": 10, "inaccuracy": 5}  # points of Win% lost


class MoveCost(NamedTuple):
    """A move beside Stockfish's best. The scores `before` and `after` it are the mover's."""

    board: chess.Board
    move: chess.Move
    best: chess.Move
    before: Score
    after: Score

    def judgement(self) -> str | None:
        return None if self.move == self.best else judge_move(self.before, self.after)

    def win_percent_lost(self) -> float:
        return max(0, win_percent(self.before) - win_percent(self.after))

    def centipawns_lost(self, cap: int = CENTIPAWN_CAP) -> int:
        return max(0, capped_centipawns(self.before, cap) - capped_centipawns(self.after, cap))

    def material_given_away(self) -> int:
        return material_given_away(
            self.board, self.move, self.best, before=self.before, after=self.after
        )


def move_cost(
    board: chess.Board, move: chess.Move, analyst: Analyst, *, same_depth: bool = False
) -> MoveCost:
    """Search the positions before and after a legal move. The best move costs nothing.

    With `same_depth`, `before` is the score one ply after the best move, so that the depth of the
    search favours neither move.
    """

    def score_after(candidate: chess.Move) -> Score:
        played = board.copy(stack=board.halfmove_clock)
        played.push(candidate)
        return analyst.judge(played).score.pov(board.turn)

    score, best = analyst.judge(board)
    assert best is not None
    if move == best:
        return MoveCost(board, move, best, score.relative, score.relative)
    before = score_after(best) if same_depth else score.relative
    return MoveCost(board, move, best, before, score_after(move))


def win_percent(score: Score) -> float:
    """Return the winning chances, from 0 to 100, of the side whose score it is."""
    return _logistic(capped_centipawns(score, CENTIPAWN_CAP))


def _logistic(centipawns: float) -> float:
    return 50 + 50 * math.tanh(LOGIT_PER_CENTIPAWN * centipawns / 2)


def move_accuracy(win_percent_lost: float) -> float:
    """Return a move's accuracy, from 0 to 100.

    >>> move_accuracy(0), round(move_accuracy(10), 1)
    (100.0, 64.6)
    """
    if win_percent_lost <= 0:
        return 100.0
    # The last point is Lichess's allowance for the engine's own uncertainty.
    return min(max(103.1668 * math.exp(-0.04354 * win_percent_lost) - 3.1669 + 1, 0.0), 100.0)


def move_weights(win_percents: Sequence[float]) -> list[float]:
    """Return how sharp the game was at each move, from White's Win% in every position."""
    moves = len(win_percents) - 1
    window = min(max(moves // 10, 2), 8)
    starts = (max(0, move + 2 - window) for move in range(moves))
    spreads = (statistics.pstdev(win_percents[start : start + window]) for start in starts)
    return [min(max(spread, 0.5), 12.0) for spread in spreads]


def mean_accuracy(accuracies: Sequence[float], weights: Sequence[float]) -> float | None:
    """Return the average of the weighted and the harmonic mean; None for no moves."""
    if not accuracies:
        return None
    harmonic = statistics.harmonic_mean([max(accuracy, 1) for accuracy in accuracies])
    return min((statistics.fmean(accuracies, weights) + harmonic) / 2, 100.0)


def judge_move(before: Score, after: Score) -> str | None:
    """Return "blunder", "mistake", "inaccuracy" or None, from the mover's scores."""
    was, now = before.score(), after.score()  # None for a mate
    if was is not None and now is not None:
        lost = _logistic(was) - _logistic(now)
        return next((name for name, points in JUDGEMENTS.items() if lost >= points), None)
    if was is not None and win_percent(after) < 50:  # allowed a forced mate
        return _by_margin(-was)
    if was is None and win_percent(before) > 50:  # had a forced mate
        if now is not None:
            return _by_margin(now)
        return "blunder" if win_percent(after) < 50 else None
    return None


def _by_margin(decided_by: int) -> str:
    return "inaccuracy" if decided_by > 999 else "mistake" if decided_by > 700 else "blunder"
