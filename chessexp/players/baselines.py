"""The baselines: a legal move at random, and a fixed-depth search over material."""

import math
import random
from typing import Any, NamedTuple, Self

import chess

from chessexp.errors import ChessexpError
from chessexp.players.base import (
    BatchClocks,
    BatchRatings,
    Boards,
    Player,
    Policy,
    playable_moves,
)
from chessexp.players.material import material_balance, mvv_lva_order, positional_balance
from chessexp.players.settings import PlaySettings

MAX_DEPTH = 6  # each ply costs about six times the last, and this one already takes seconds
MATE = 1000.0  # in pawns, less one for each ply that it takes


class Search(NamedTuple):
    move: chess.Move
    value: float  # in pawns, positive for White
    nodes: int


def evaluate_position(board: chess.Board, *, positional: bool = False) -> float:
    """Return the static value in pawns, positive for White."""
    return material_balance(board) + (positional_balance(board) / 100 if positional else 0)


class MinimaxPlayer(Player):
    """Searches `depth` plies. Equal moves are told apart by the seed and the position alone.

    `prune=False` is plain minimax, the reference that alpha-beta must agree with.
    """

    def __init__(
        self, depth: int, *, positional: bool = False, prune: bool = True, seed: int = 0
    ) -> None:
        if not 1 <= depth <= MAX_DEPTH:
            raise ChessexpError(f"minimax cannot search {depth} plies. Use 1 to {MAX_DEPTH}.")
        self.depth, self.positional, self.prune = depth, positional, prune
        self.settings = PlaySettings(seed=seed)
        self.name = f"minimax:{depth}{'+positional' * positional}"

    def moves(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[chess.Move]:
        return [self.search(board).move for board in boards]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "seed": self.settings.seed}

    def search(self, board: chess.Board) -> Search:
        """Return the best move, its value and the number of positions visited."""
        moves = playable_moves(board)
        random.Random(f"{self.settings.seed} {board.fen()}").shuffle(moves)
        board = board.copy(stack=board.halfmove_clock)  # all the history that can repeat
        move, value, nodes = self._best(board, moves, 0, -math.inf, math.inf)
        return Search(move, value if board.turn == chess.WHITE else -value, nodes)

    def _best(
        self, board: chess.Board, moves: list[chess.Move], ply: int, alpha: float, beta: float
    ) -> Search:
        """Negamax: here and in `_value`, values are the mover's."""
        best, best_value, nodes = moves[0], -math.inf, 1
        for move in mvv_lva_order(board, moves) if self.prune else moves:
            board.push(move)
            reply, visited = self._value(board, ply + 1, -beta, -max(alpha, best_value))
            board.pop()
            nodes += visited
            if -reply > best_value:
                best, best_value = move, -reply
            if self.prune and best_value >= beta:
                break
        return Search(best, best_value, nodes)

    def _value(self, board: chess.Board, ply: int, alpha: float, beta: float) -> tuple[float, int]:
        legal = board.generate_legal_moves()
        first = next(legal, None)
        if first is None:
            return (ply - MATE if board.is_check() else 0.0), 1
        if _is_drawn(board):
            return 0.0, 1
        if ply == self.depth:
            value = evaluate_position(board, positional=self.positional)
            return (value if board.turn == chess.WHITE else -value), 1
        return self._best(board, [first, *legal], ply, alpha, beta)[1:]


def _is_drawn(board: chess.Board) -> bool:
    # One repetition counts, as whoever could force it can force the next.
    repeated = board.halfmove_clock >= 4 and board.is_repetition(2)
    return repeated or board.halfmove_clock >= 100 or board.is_insufficient_material()


class RandomPlayer(Player):
    """Plays each legal move with the same probability."""

    name = "random"
    has_policy = samples_moves = True

    def __init__(self, seed: int = 0) -> None:
        self.settings, self._rng = PlaySettings(seed=seed), random.Random(seed)

    def configured(self, settings: PlaySettings) -> Self:
        player = super().configured(settings)
        player._rng = random.Random(settings.seed)
        return player

    def moves(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[chess.Move]:
        return [self._rng.choice(playable_moves(board)) for board in boards]

    def policies(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[Policy]:
        return [dict.fromkeys(moves, 1 / len(moves)) for moves in map(playable_moves, boards)]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "seed": self.settings.seed}
