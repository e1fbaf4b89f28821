"""Stockfish's verdict on one move of a game, by the rules of `chessexp analyse`."""

from collections.abc import Sequence
from functools import lru_cache

import chess

from chessexp.evaluation.analysis.accuracy import JUDGEMENTS, MoveCost, win_percent
from chessexp.evaluation.analysis.analyst import Analyst, Verdict
from chessexp.serving.opinions import written_score
from chessexp.serving.web.games import Json

SEQUEL_PLIES = 3
SWING = min(JUDGEMENTS.values())  # points of Win%


class Referee:
    """A verdict does not depend on what was asked before, so moves can be judged in any order."""

    def __init__(self, nodes: int) -> None:
        self._analyst = Analyst(nodes)
        self._with_hindsight = lru_cache(maxsize=4096)(self._judge_backwards)

    def verdict(self, board: chess.Board, move: chess.Move, sequel: Sequence[chess.Move]) -> Json:
        """Scores and Win% are White's."""
        played = board.copy()
        played.push(move)
        verdicts = [self._analyst.judge(position) for position in (board, played)]
        first, second = (win_percent(score.white()) for score, _ in verdicts)
        # A short search takes a sacrifice for a blunder, unless it has seen what followed.
        # That second look has no history, so it must not overrule a repetition.
        if sequel and abs(first - second) >= SWING and not played.is_repetition(2):
            verdicts = self._with_hindsight(board.fen(), (move, *sequel[:SEQUEL_PLIES]))
        (before, best), (after, _) = verdicts
        assert best is not None
        was, now = before.pov(board.turn), after.pov(board.turn)
        # Two searches differ a little even after the best move, which costs nothing.
        cost = MoveCost(board, move, best, was, was if move == best else now)
        return {
            "judgement": cost.judgement(),
            "best": {"move": best.uci(), "san": board.san(best)},
            "score_before": written_score(before),
            "score": played.result() if played.is_checkmate() else written_score(after),
            "win_percent_before": win_percent(before.white()),
            "win_percent": win_percent(after.white()),
            "win_percent_lost": cost.win_percent_lost(),
        }

    def close(self) -> None:
        self._analyst.close()

    def _judge_backwards(self, fen: str, moves: tuple[chess.Move, ...]) -> list[Verdict]:
        board = chess.Board(fen)
        for move in moves:
            board.push(move)
        return self._analyst.judge_game(board)[:2]
