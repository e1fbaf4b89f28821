"""The one interface through which anything is judged or played."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.clocks import Clocks as Clocks

if TYPE_CHECKING:
    from chessexp.notation.arrays import Ratings

Policy = dict[chess.Move, float]
Answer = TypeVar("Answer")


class Player(ABC):
    """Chooses among legal moves. History is `board.move_stack`; boards are left unchanged.

    `ratings` has one pair per board: the mover's rating, then the opponent's, or None. `clocks`
    has one `Clocks` per board. A subclass that has no use for them may leave that parameter out.
    """

    name: str
    has_policy = False  # True if `policy` ranks every legal move, not just the one played
    needs_history = False  # True if a board's moves must go back to the start position

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("moves", "policies", "move", "policy", "outcomes", "think_times"):
            method = inspect.getattr_static(cls, name, None)
            if inspect.isfunction(method) and not _takes_clocks(method):
                setattr(cls, name, _ignoring_clocks(method))

    @abstractmethod
    def moves(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[chess.Move]:
        """Return the move played on each board."""

    def policies(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[Policy]:
        """Return each board's legal moves with probabilities that sum to one."""
        moves = telling(self.moves, clocks)(boards, ratings)
        return [
            {move: float(move == played) for move in board.legal_moves}
            for board, played in zip(boards, moves, strict=True)
        ]

    def think_times(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[list[float]] | None:
        """Return each board's probabilities over `THINK_BINS`; None if the player has no idea."""
        return None

    def move(self, board: chess.Board, clocks: Clocks | None = None) -> chess.Move:
        return telling(self.moves, clocks and [clocks])([board])[0]

    def policy(self, board: chess.Board, clocks: Clocks | None = None) -> Policy:
        return telling(self.policies, clocks and [clocks])([board])[0]

    def describe(self) -> dict[str, Any]:
        """Return what a result should record about this player."""
        return {"name": self.name}

    def close(self) -> None:  # noqa: B027  (most players hold nothing to release)
        """Release any process that the player started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def telling(method: Callable[..., Answer], clocks: object) -> Callable[..., Answer]:
    """Return `method` with the clocks, if it takes them: one patched onto a player may not."""
    if clocks is None or not _takes_clocks(method):
        return method
    return functools.partial(method, clocks=clocks)


def _takes_clocks(method: Callable[..., Any]) -> bool:
    return hasattr(method, "ignores_clocks") or any(
        parameter.name == "clocks" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(method).parameters.values()
    )


def _ignoring_clocks(method: Callable[..., Any]) -> Callable[..., Any]:
    """Accept `clocks` by name, or in the place after the method's own last parameter."""
    parameters = inspect.signature(method).parameters.values()
    has_star = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)

    @functools.wraps(method)
    def without_clocks(*arguments: Any, clocks: object = None, **keywords: Any) -> Any:
        return method(*arguments[: None if has_star else len(parameters)], **keywords)

    vars(without_clocks)["ignores_clocks"] = True
    return without_clocks


def playable_moves(board: chess.Board) -> list[chess.Move]:
    """Return the legal moves, refusing a finished game. A draw by rule may be played on."""
    moves = list(board.legal_moves)
    if not moves:
        ending = "checkmate" if board.is_check() else "stalemate"
        raise ChessexpError(
            f"The game is over by {ending} in {board.fen()}. Give a position with a legal move."
        )
    return moves
