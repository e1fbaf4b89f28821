"""Stockfish's choice, shown beside the model's."""

import threading
from typing import Any

import chess
import chess.engine

from chessexp.players.base import playable_moves
from chessexp.players.engines import STOCKFISH, EngineFailure, EngineProcess, find_engine

LIMIT = chess.engine.Limit(depth=16, time=0.3)


class SecondOpinion:
    """Starts Stockfish when first asked, and again after a failure: most games never need it."""

    def __init__(self) -> None:
        self._process: EngineProcess | None = None
        self._lock = threading.Lock()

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
        move, score = found["pv"][0], found["score"].white()
        mate, centipawns = score.mate(), score.score() or 0
        return {
            "move": move.uci(),
            "san": board.san(move),
            "score": f"{centipawns / 100:+.2f}" if mate is None else f"#{mate}",
            "depth": found.get("depth", 0),
        }

    def close(self) -> None:
        if self._process:
            self._process.close()
