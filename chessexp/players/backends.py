"""What runs a network for a player: torch, or onnxruntime on its exported graph.

B: batch, L: most legal moves.
"""

import hashlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import chess

from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_paths import GRAPH_SUFFIX, MODEL_FILE
from chessexp.notation.arrays import Arrays, Outcome, encode_arrays, move_indices
from chessexp.notation.clocks import Clocks
from chessexp.notation.columns import Values
from chessexp.notation.ratings import Ratings

WEIGHTS_DIGEST = "weights_sha256"  # in a graph's metadata: the file that it was exported from
LEGAL_MOVES = "legal_moves"  # a graph's input


class Backend(ABC):
    """Several threads may call it at once."""

    columns: tuple[str, ...]  # the network's `input_columns`
    needs_history: bool  # whether it reads every move from the start position
    metadata: dict[str, str] | None = None  # a graph's
    training_record: str | None = None  # of the games that it trained on
    largest_batch = sys.maxsize

    @cached_property
    def has_outcomes(self) -> bool:
        """Found by a forward pass, since a network's settings may switch a head off."""
        return self.outcome_log_probs(self._start_position()) is not None

    @cached_property
    def has_think_times(self) -> bool:
        legal_moves = move_indices([list(chess.Board().legal_moves)])
        return self.think_log_probs(self._start_position(), legal_moves) is not None

    def _start_position(self) -> Arrays:
        return self.encode([chess.Board()], None, Outcome.UNKNOWN, None)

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


def model_file(model: Path) -> Path:
    return model / MODEL_FILE if model.is_dir() else model


def model_files(model: Path) -> dict[str, Path]:
    """Return where a model's weights and graph lie if they exist, by their names in a folder."""
    names = (Path(MODEL_FILE), Path(MODEL_FILE).with_suffix(GRAPH_SUFFIX))
    return {name.name: model_file(model).with_suffix(name.suffix) for name in names}


def usable_device(name: str) -> Any:
    """Return torch's device of that name, having checked that this machine has it."""
    import torch

    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = one_line(error)[:120]
        raise ChessexpError(f"Cannot use the device {name!r} ({reason}). Use cpu.") from error


def weights_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
