"""Official Stockfish as the judge of positions."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import chess
import chess.engine
from chess.engine import Cp, Mate, PovScore

from chessexp.caching import cache_file, read_cached, write_cached
from chessexp.errors import ChessexpError
from chessexp.players.engines import STOCKFISH, EngineProcess, find_engine

MAX_NODES = 100_000_000  # of a search
MATE_CENTIPAWNS = 100_000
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
            engine.configure({"Threads": 1, "Hash": min(max(1, nodes // 20_000), 256)})
        self._file = cache and cache_file(cache, self.version, nodes)
        self._known = self._stored()
        self._is_unsaved = False

    def judge(self, board: chess.Board, nodes: int | None = None) -> Verdict:
        """Return the score and the best move, from a search of `nodes` if given."""
        board = board.copy(stack=board.halfmove_clock)  # all the history that can repeat
        nodes = nodes or self.nodes
        key = " ".join(map(str, [nodes, board.root().fen(), *board.move_stack]))
        if key not in self._known:
            self._known[key], self._is_unsaved = self._search(board, nodes, object()), True
        return _verdict(board, *self._known[key])

    def judge_game(self, board: chess.Board) -> list[Verdict]:
        """Return a verdict on every position of the game that led to `board`, in order.

        They are searched from the last to the first under one hash table, so that a sacrifice
        is judged knowing what it led to.
        """
        board, game, verdicts = board.copy(), object(), []
        while True:
            verdicts.append(_verdict(board, *self._search(board, self.nodes, game)))
            if not board.move_stack:
                return verdicts[::-1]
            board.pop()

    def _search(self, board: chess.Board, nodes: int, game: object) -> list[Any]:
        """Return centipawns, moves to mate and the best move. A new `game` empties the table."""
        if not any(board.legal_moves):
            return [None, 0, None] if board.is_check() else [0, None, None]
        # The time is never reached by a working engine; it is what lets a hang be noticed.
        limit = chess.engine.Limit(nodes=nodes, time=10 + nodes / SLOWEST_NODES_PER_SECOND)
        with self._process.talking() as engine:
            answer = engine.play(board, limit, game=game, info=chess.engine.INFO_SCORE)
            if not answer.move or "score" not in answer.info:
                raise chess.engine.EngineError(f"it gave no evaluation of {board.fen()}")
        score = answer.info["score"].relative
        return [score.score(), score.mate(), answer.move.uci()]

    def describe(self) -> dict[str, Any]:
        return {"engine": self.version, "nodes": self.nodes}

    def close(self) -> None:
        self._process.close()
        if self._file and self._is_unsaved:
            # Of two jobs that write at once, one loses its new verdicts, which costs only time.
            write_cached(self._file, self._stored() | self._known)
            self._is_unsaved = False

    def _stored(self) -> dict[str, list[Any]]:
        stored = read_cached(self._file) if self._file else None
        return stored if isinstance(stored, dict) else {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _verdict(board: chess.Board, centipawns: int, mate: int | None, best: str | None) -> Verdict:
    score = Cp(centipawns) if mate is None else Mate(mate)
    return Verdict(PovScore(score, board.turn), chess.Move.from_uci(best) if best else None)


def capped_centipawns(score: chess.engine.Score, cap: int) -> int:
    """Return the score within plus or minus `cap`, where a mate counts as the cap."""
    return max(-cap, min(cap, score.score(mate_score=MATE_CENTIPAWNS)))
