"""Official Stockfish as the judge of positions."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import chess
import chess.engine
from chess.engine import Cp, Mate, PovScore

from chessexp.errors import ChessexpError
from chessexp.evaluation.caches import cache_file, read_cached, write_cached
from chessexp.players.engines import STOCKFISH, EngineProcess, find_engine

MAX_NODES = 100_000_000
SLOWEST_NODES_PER_SECOND = 20_000  # any slower, and the engine counts as hung


class Verdict(NamedTuple):
    score: PovScore
    best: chess.Move | None  # None once the game is over


class Analyst:
    """Searches a fixed number of nodes on one thread from an empty hash table.

    A verdict thus depends only on the engine's version, the nodes and the position, and not on
    the machine's load. Analysts that are given one `cache` folder share their verdicts.
    """

    def __init__(self, nodes: int, *, cache: Path | None = None) -> None:
        if not 1 <= nodes <= MAX_NODES:
            raise ChessexpError(f"Cannot search {nodes} nodes. Ask for 1 to {MAX_NODES}.")
        self.nodes = nodes
        self._process = EngineProcess([find_engine(STOCKFISH)])
        self.version = self._process.version
        if not self.version.startswith("Stockfish"):
            self._process.close()
            raise ChessexpError(
                f"{self._process.command} is {self.version}, but analysis needs official "
                "Stockfish. Run `sudo apt-get install stockfish`."
            )
        with self._process.talking() as engine:
            # Clearing the table is most of the cost of a small search, so it is no larger than
            # the search needs.
            engine.configure({"Threads": 1, "Hash": max(1, nodes // 100_000)})
        self._file = cache and cache_file(cache, self.version, nodes)
        self._known = self._stored()
        self._has_news = False

    def judge(self, board: chess.Board, nodes: int | None = None) -> Verdict:
        """Return the score and the best move, from a search of `nodes` if given."""
        if not any(board.legal_moves):
            return Verdict(PovScore(Mate(0) if board.is_check() else Cp(0), board.turn), None)
        board = board.copy(stack=board.halfmove_clock)  # all the history that can repeat
        nodes = nodes or self.nodes
        key = " ".join(map(str, [nodes, board.root().fen(), *board.move_stack]))
        if key not in self._known:
            self._known[key], self._has_news = self._search(board, nodes), True
        centipawns, mate, best = self._known[key]
        score = Cp(centipawns) if mate is None else Mate(mate)
        return Verdict(PovScore(score, board.turn), chess.Move.from_uci(best))

    def _search(self, board: chess.Board, nodes: int) -> list[Any]:
        # The time is never reached by a working engine; it is what lets a hang be noticed.
        limit = chess.engine.Limit(nodes=nodes, time=10 + nodes / SLOWEST_NODES_PER_SECOND)
        with self._process.talking() as engine:
            answer = engine.play(board, limit, game=object(), info=chess.engine.INFO_SCORE)
            if not answer.move or "score" not in answer.info:
                raise chess.engine.EngineError(f"it gave no evaluation of {board.fen()}")
        score = answer.info["score"].relative
        return [score.score(), score.mate(), answer.move.uci()]

    def describe(self) -> dict[str, Any]:
        return {"engine": self.version, "nodes": self.nodes}

    def close(self) -> None:
        self._process.close()
        if self._file and self._has_news:
            # Of two jobs that write at once, one loses its new verdicts, which costs only time.
            write_cached(self._file, self._stored() | self._known)
            self._has_news = False

    def _stored(self) -> dict[str, list[Any]]:
        stored = read_cached(self._file) if self._file else None
        return stored if isinstance(stored, dict) else {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def capped_centipawns(score: chess.engine.Score, cap: int) -> int:
    """Return the score within plus or minus `cap`, where a mate counts as the cap."""
    return max(-cap, min(cap, score.score(mate_score=100_000)))
