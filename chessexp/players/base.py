"""The one interface through which anything is judged or played."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import chess

from chessexp.errors import ChessexpError

if TYPE_CHECKING:
    from chessexp.notation.batches import Ratings

Policy = dict[chess.Move, float]


class Player(ABC):
    """Chooses among legal moves. History is `board.move_stack`; boards are left unchanged.

    `ratings` has one pair per board: the mover's rating, then the opponent's, or None.
    """

    name: str
    has_policy = False  # True if `policy` ranks every legal move, not just the one played

    @abstractmethod
    def moves(
        self, boards: Sequence[chess.Board], ratings: Sequence[Ratings] | None = None
    ) -> list[chess.Move]:
        """Return the move played on each board."""

    def policies(
        self, boards: Sequence[chess.Board], ratings: Sequence[Ratings] | None = None
    ) -> list[Policy]:
        """Return each board's legal moves with probabilities that sum to one."""
        return [
            {move: float(move == played) for move in board.legal_moves}
            for board, played in zip(boards, self.moves(boards, ratings), strict=True)
        ]

    def move(self, board: chess.Board) -> chess.Move:
        return self.moves([board])[0]

    def policy(self, board: chess.Board) -> Policy:
        return self.policies([board])[0]

    def describe(self) -> dict[str, Any]:
        """Return what a result should record about this player."""
        return {"name": self.name}

    def close(self) -> None:  # noqa: B027  (most players hold nothing to release)
        """Release any process that the player started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def playable_moves(board: chess.Board) -> list[chess.Move]:
    """Return the legal moves, refusing a finished game. A draw by rule may be played on."""
    moves = list(board.legal_moves)
    if not moves:
        ending = "checkmate" if board.is_check() else "stalemate"
        raise ChessexpError(
            f"The game is over by {ending} in {board.fen()}. Give a position with a legal move."
        )
    return moves
