"""What a network player needs from whatever runs its network. B: batch, L: most legal moves."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.arrays import Arrays, Outcome, Ratings, encode_arrays
from chessexp.notation.clocks import Clocks
from chessexp.notation.columns import Values


class Backend(ABC):
    """Several threads may call it at once."""

    columns: tuple[str, ...]  # the network's `input_columns`
    needs_history: bool  # whether it reads every move from the start position
    largest_batch = sys.maxsize

    def encode(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None,
        play_for: Outcome,
        clocks: Sequence[Clocks | None] | None,
    ) -> Arrays:
        columns, history = self.columns, self.needs_history
        return encode_arrays(
            boards, ratings, play_for, columns=columns, clocks=clocks, history=history
        )

    @abstractmethod
    def log_probs(self, arrays: Arrays, legal_moves: Values) -> Values:
        """Return (B, L) log-probabilities of the legal moves."""

    @abstractmethod
    def outcome_log_probs(self, arrays: Arrays) -> Values | None:
        """Return (B, 3) for the mover's loss, draw and win; None without such a head."""

    @abstractmethod
    def think_log_probs(self, arrays: Arrays, legal_moves: Values) -> Values | None:
        """Return (B, bins) for the time that the move takes; None without such a head."""

    def moves_and_outcomes(
        self, arrays: Arrays, legal_moves: Values
    ) -> tuple[Values, Values | None]:
        """Return `log_probs` and `outcome_log_probs`, for positions whose outcome is unknown."""
        return self.log_probs(arrays, legal_moves), self.outcome_log_probs(arrays)

    @abstractmethod
    def use_threads(self, count: int) -> None:
        """Spread one pass over that many threads."""

    @abstractmethod
    def in_torch(self) -> Any:
        """Return a `TorchBackend` of the same network."""


@contextmanager
def needing_packages(purpose: str) -> Iterator[None]:
    """Name the package that the small install lacks, in place of a traceback."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ChessexpError(
            f"{purpose} needs the package {error.name}, which is not installed. "
            "Install it, or chessexp with all its dependencies."
        ) from error
