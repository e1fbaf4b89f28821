"""Stockfish's choice, shown beside the model's, and its verdict on a move that was played."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import chess
import chess.engine

from chessexp.evaluation.analysis.accuracy import JUDGEMENTS, MoveCost, win_percent
from chessexp.evaluation.analysis.analyst import Analyst, Verdict
from chessexp.players.base import board_after, playable_moves
from chessexp.players.engines import STOCKFISH, EngineFailure, EngineProcess, find_engine
from chessexp.serving.web.games import Json, named_move

LIMIT = chess.engine.Limit(depth=16, time=0.3)
REVIEW_NODES = 30_000
CONTINUATION_PLIES = 3
SWING = min(JUDGEMENTS.values())  # points of Win%


class SecondOpinion:
    """Starts Stockfish when first asked, and again after a failure: most games never need it."""

    def __init__(self) -> None:
        self._process: EngineProcess | None = None
        self._referee: Referee | None = None
        self._lock, self._referee_lock = threading.Lock(), threading.Lock()

    def choice(self, board: chess.Board) -> Json:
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
        return named_move(board, found["pv"][0]) | {
            "score": _format_score(found["score"]),
            "depth": found.get("depth", 0),
        }

    def verdict(
        self, board: chess.Board, move: chess.Move, continuation: Sequence[chess.Move] = ()
    ) -> Json:
        """Judge a move. `continuation` holds the moves that followed it in the game."""
        with self._referee_lock:
            self._referee = self._referee or Referee(REVIEW_NODES)
            try:
                return self._referee.verdict(board, move, continuation)
            except EngineFailure:
                self._referee = None
                raise

    def close(self) -> None:
        for engine in (self._process, self._referee):
            if engine:
                engine.close()


class Referee:
    """Judges as `chessexp analyse` does. A verdict does not depend on what was asked before."""

    def __init__(self, nodes: int) -> None:
        self._analyst = Analyst(nodes)
        self._with_hindsight = lru_cache(maxsize=4096)(self._judge_backwards)

    def verdict(
        self, board: chess.Board, move: chess.Move, continuation: Sequence[chess.Move]
    ) -> Json:
        """Scores and Win% are White's."""
        played = board_after(board, move)
        verdicts = [self._analyst.judge(position) for position in (board, played)]
        first, second = (win_percent(score.white()) for score, _ in verdicts)
        # A short search takes a sacrifice for a blunder, unless it has seen what followed.
        # That second search has no history, so it must not overrule a repetition.
        if continuation and abs(first - second) >= SWING and not played.is_repetition(2):
            verdicts = self._with_hindsight(board.fen(), (move, *continuation[:CONTINUATION_PLIES]))
        (before, best), (after, _) = verdicts
        assert best is not None
        was, now = before.pov(board.turn), after.pov(board.turn)
        # Two searches differ a little even after the best move, which costs nothing.
        cost = MoveCost(board, move, best, was, was if move == best else now)
        return {
            "judgement": cost.judgement(),
            "best": named_move(board, best),
            "score_before": _format_score(before),
            "score": played.result() if played.is_checkmate() else _format_score(after),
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


def _format_score(score: chess.engine.PovScore) -> str:
    """Return White's score as +0.35, or as #-2 for a mate."""
    mate, centipawns = score.white().mate(), score.white().score() or 0
    return f"{centipawns / 100:+.2f}" if mate is None else f"#{mate}"
