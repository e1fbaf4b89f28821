"""Stockfish's choice, shown beside the model's, and its verdict on a move that was played."""

import threading
from typing import TYPE_CHECKING, Any

import chess
import chess.engine

from chessexp.players.base import playable_moves
from chessexp.players.engines import STOCKFISH, EngineFailure, EngineProcess, find_engine

if TYPE_CHECKING:
    from chessexp.evaluation.analysis.analyst import Analyst

LIMIT = chess.engine.Limit(depth=16, time=0.3)
REVIEW_NODES = 50_000


class SecondOpinion:
    """Starts Stockfish when first asked, and again after a failure: most games never need it."""

    def __init__(self) -> None:
        self._process: EngineProcess | None = None
        self._analyst: Analyst | None = None
        self._lock, self._analyst_lock = threading.Lock(), threading.Lock()

    def choice(self, board: chess.Board) -> dict[str, Any]:
        playable_moves(board)
        with self._lock:
            self._process = self._process or EngineProcess([find_engine(STOCKFISH)])
            try:
                with self._process.talking() as engine:
                    found = engine.analyse(board, LIMIT)
                    if not (found.get("pv") and "score" in found):
                        raise chess.engine.EngineError("it gave no line")
            except EngineFailure:
                self._process = None
                raise
        move = found["pv"][0]
        return {
            "move": move.uci(),
            "san": board.san(move),
            "score": _written(found["score"]),
            "depth": found.get("depth", 0),
        }

    def verdict(self, board: chess.Board, move: chess.Move) -> dict[str, Any]:
        """Judge a move by the rules of `chessexp analyse`. Scores and Win% are White's."""
        from chessexp.players.backends.backend import needing_packages

        with needing_packages("Judging a move"):  # slow to import, and not in the small install
            from chessexp.evaluation.analysis.accuracy import judge_move, win_percent
            from chessexp.evaluation.analysis.analyst import Analyst

        played = board.copy()
        played.push(move)
        with self._analyst_lock:
            self._analyst = self._analyst or Analyst(REVIEW_NODES)
            try:
                (before, best), (after, _) = map(self._analyst.judge, (board, played))
            except EngineFailure:
                self._analyst = None
                raise
        assert best is not None
        was, now = before.pov(board.turn), after.pov(board.turn)
        return {
            "judgement": None if move == best else judge_move(was, now),
            "best": {"move": best.uci(), "san": board.san(best)},
            "score_before": _written(before),
            "score": played.result() if played.is_checkmate() else _written(after),
            "win_percent_before": win_percent(before.white()),
            "win_percent": win_percent(after.white()),
            "win_percent_lost": 0 if move == best else max(0, win_percent(was) - win_percent(now)),
        }

    def close(self) -> None:
        for engine in (self._process, self._analyst):
            if engine:
                engine.close()


def _written(score: chess.engine.PovScore) -> str:
    mate, centipawns = score.white().mate(), score.white().score() or 0
    return f"{centipawns / 100:+.2f}" if mate is None else f"#{mate}"
