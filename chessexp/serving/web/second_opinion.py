"""Stockfish's choice, shown beside the model's, and its verdict on a move that was played."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import chess
import chess.engine

from chessexp.players.base import playable_moves
from chessexp.players.engines import STOCKFISH, EngineFailure, EngineProcess, find_engine
from chessexp.serving.opinions import written_score

if TYPE_CHECKING:
    from chessexp.serving.web.referee import Referee

LIMIT = chess.engine.Limit(depth=16, time=0.3)
REVIEW_NODES = 30_000


class SecondOpinion:
    """Starts Stockfish when first asked, and again after a failure: most games never need it."""

    def __init__(self) -> None:
        self._process: EngineProcess | None = None
        self._referee: Referee | None = None
        self._lock, self._referee_lock = threading.Lock(), threading.Lock()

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
            "score": written_score(found["score"]),
            "depth": found.get("depth", 0),
        }

    def verdict(
        self, board: chess.Board, move: chess.Move, sequel: Sequence[chess.Move] = ()
    ) -> dict[str, Any]:
        """Judge a move, which the moves of `sequel` followed in the game."""
        from chessexp.players.backends import needing_packages

        with needing_packages("Judging a move"):  # slow to import, and not in the small install
            from chessexp.serving.web.referee import Referee

        with self._referee_lock:
            self._referee = self._referee or Referee(REVIEW_NODES)
            try:
                return self._referee.verdict(board, move, sequel)
            except EngineFailure:
                self._referee = None
                raise

    def close(self) -> None:
        for engine in (self._process, self._referee):
            if engine:
                engine.close()
