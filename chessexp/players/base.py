"""The one interface through which anything is judged or played."""

from __future__ import annotations

import copy
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.clocks import Clocks as Clocks
from chessexp.notation.ratings import Ratings
from chessexp.players.settings import PlaySettings

if TYPE_CHECKING:
    from chessexp.players.search import Tree

Policy = dict[chess.Move, float]
# The arguments of a batch. Ratings and clocks have one entry a board.
Boards = Sequence[chess.Board]
BatchRatings = Sequence[Ratings] | None
BatchClocks = Sequence[Clocks | None] | None

_FIXED_AT_LOADING = ("device", "engine_seconds", "engine_timeout")


class Player(ABC):
    """Chooses among legal moves. History is `board.move_stack`; boards are left unchanged.

    `ratings` has one pair per board: the mover's rating, then the opponent's, or None. `clocks`
    has one `Clocks` per board. A subclass needs only `moves`, and its methods may leave
    out `clocks`. The other attributes declare what it can do.
    """

    name = ""  # `load_player` calls a nameless player by its `PLAYER`
    settings = PlaySettings()  # what was asked for; see `with_settings`
    has_policy = False  # `policy` ranks every legal move, not just the one played
    needs_history = False  # a board's moves must go back to the start position
    samples_moves = False  # its moves depend on a random generator, which `seed` resets
    is_network = False  # it uses the ratings, the temperature and the other network settings
    has_outcomes = False  # `outcomes` forecasts the result
    has_think_times = False  # `think_times` and `think_seconds` predict a person's time
    can_search = False  # it takes `nodes` above 1, and has `tree` and `grow`
    nodes = 1  # the positions that it searches for a move, whether asked for or chosen by `elo`
    elo_range: tuple[int, int] | None = None  # the lowest and highest `elo` that it takes
    model_file: Path | None = None  # that it was loaded from
    training_record: str | None = None  # that file's `TrainedGames`, decoded only by a measure

    def __init_subclass__(cls, **options: Any) -> None:
        """Let callers always pass `clocks`, also to a method that was written without it."""
        super().__init_subclass__(**options)
        for name in ("moves", "policies", "move", "policy", "outcomes", "think_times"):
            method = inspect.getattr_static(cls, name)
            if inspect.isfunction(method) and _lacks_clocks(method):
                setattr(cls, name, _ignoring_clocks(method))

    @property
    def has_strengths(self) -> bool:
        return self.elo_range is not None

    def with_settings(self, **changes: Any) -> Self:
        """Return a new player that shares this one's network or engine. Close only the first.

        The changes are fields of `PlaySettings`. Its random choices start again from its seed.
        """
        settings = self.settings.but(**changes)
        for name in _FIXED_AT_LOADING:
            if getattr(settings, name) != getattr(self.settings, name):
                raise ChessexpError(f"{name} cannot change after loading. Load the player again.")
        return self.configured(settings)

    def configured(self, settings: PlaySettings) -> Self:
        """Return a copy under these settings. Override it if the player derives state from them."""
        player = copy.copy(self)
        player.settings = settings
        return player

    def at_elo(self, elo: int | None) -> Self:
        return self.with_settings(elo=elo)

    @abstractmethod
    def moves(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[chess.Move]:
        """Return the move played on each board."""

    def policies(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[Policy]:
        """Return each board's legal moves with probabilities that sum to one."""
        moves = self.moves(boards, ratings, clocks=clocks)
        return [
            {move: float(move == played) for move in board.legal_moves}
            for board, played in zip(boards, moves, strict=True)
        ]

    def outcomes(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[list[float]] | None:
        """Return each mover's chances of a loss, a draw and a win; None without a forecast."""
        return None

    def think_times(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[list[float]] | None:
        """Return each board's probabilities over `THINK_BINS`; None without such a head."""
        return None

    def move(self, board: chess.Board, clocks: Clocks | None = None) -> chess.Move:
        return self.moves([board], None, clocks=clocks and [clocks])[0]

    def policy(self, board: chess.Board, clocks: Clocks | None = None) -> Policy:
        return self.policies([board], None, clocks=clocks and [clocks])[0]

    def choose(
        self, board: chess.Board, policy: Policy, clocks: Clocks | None = None
    ) -> chess.Move:
        """Return `move`, given the board's `policy`, which spares a network a second pass."""
        return self.move(board, clocks=clocks)

    def think_seconds(self, board: chess.Board, clocks: Clocks | None = None) -> float | None:
        """Draw a human thinking time that the clock allows; None without `has_think_times`."""
        return None

    def tree(
        self,
        board: chess.Board,
        allowed: Sequence[chess.Move],
        ratings: Ratings = (None, None),
        clocks: Clocks | None = None,
    ) -> Tree:
        """Return a search that has not begun, for a caller that decides when it ends."""
        raise NotImplementedError(f"{self.name} cannot search.")

    def grow(self, trees: Sequence[Tree], nodes: int, most: int | None = None) -> None:
        """Add a batch of at `most` leaves to each tree, on the way to `nodes`."""
        raise NotImplementedError(f"{self.name} cannot search.")

    def warm_up(self, threads: int | None = None) -> None:  # noqa: B027
        """Do now whatever would make a first move slow. A forward pass then uses `threads`."""

    def describe(self) -> dict[str, Any]:
        """Return what a result should record about this player."""
        return {"name": self.name}

    def close(self) -> None:  # noqa: B027  (most players hold nothing to release)
        """Release any process that the player started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _lacks_clocks(method: Callable[..., Any]) -> bool:
    spec = inspect.getfullargspec(inspect.unwrap(method))
    return not (spec.varkw or "clocks" in spec.args + spec.kwonlyargs)


def _ignoring_clocks(method: Callable[..., Any]) -> Callable[..., Any]:
    """Accept `clocks` by name, or in the place after the method's own last parameter."""
    spec = inspect.getfullargspec(inspect.unwrap(method))
    count = None if spec.varargs else len(spec.args)

    @functools.wraps(method)
    def without_clocks(*arguments: Any, clocks: object = None, **keywords: Any) -> Any:
        return method(*arguments[:count], **keywords)

    return without_clocks


def board_after(board: chess.Board, move: chess.Move) -> chess.Board:
    after = board.copy()  # a network's columns may read the whole game
    after.push(move)
    return after


def playable_moves(board: chess.Board) -> list[chess.Move]:
    """Return the legal moves, refusing a finished game. A draw by rule may be played on."""
    moves = list(board.legal_moves)
    if not moves:
        ending = "checkmate" if board.is_check() else "stalemate"
        raise ChessexpError(
            f"The game is over by {ending} in {board.fen()}. Give a position with a legal move."
        )
    return moves
