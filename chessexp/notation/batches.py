"""The tensors that pass between data, models and players. B: batch, L: most legal moves."""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import chess
import torch
from torch import Tensor

from chessexp.notation.arrays import UNKNOWN_RATING as UNKNOWN_RATING
from chessexp.notation.arrays import Ratings as Ratings
from chessexp.notation.arrays import columns_in, encode_arrays, move_indices
from chessexp.notation.clocks import Clocks
from chessexp.notation.outcomes import Outcome

NOISE_COLUMNS = 4


class Positions(NamedTuple):
    """What a player may know."""

    tokens: Tensor  # (B, 76) uint8
    last_moves: Tensor  # (B, 8) int16 move indices, the latest first; NO_MOVE where unknown
    ratings: Tensor  # (B, 2) int16, the mover's then the opponent's; 0 where unknown
    outcome: Tensor  # (B,) int8, the Outcome to play for; a loader always leaves it UNKNOWN

    @property
    def columns(self) -> Mapping[str, Tensor]:
        """The architecture's `input_columns`, (B,) each."""
        return {}

    def with_columns(self, columns: Mapping[str, Tensor]) -> "Positions":
        return _PositionsAndColumns(*self[:4], dict(columns)) if columns else Positions(*self[:4])


class Targets(NamedTuple):
    """What only the loss may see."""

    move: Tensor  # (B,) int16 move index
    outcome: Tensor  # (B,) int8, the true Outcome for the mover
    # (B, 4) uniform in [0, 1), drawn for the global batch: a loss that hides inputs at random
    # takes its coin flips from here, so that they do not depend on the number of devices.
    noise: Tensor | None = None

    @property
    def columns(self) -> Mapping[str, Tensor]:
        """The architecture's `target_columns`, (B,) each."""
        return {}

    def with_columns(self, columns: Mapping[str, Tensor]) -> "Targets":
        return _TargetsAndColumns(*self[:3], dict(columns)) if columns else Targets(*self[:3])


def _widened(base: type, name: str) -> type:
    """Return a subclass whose `columns` is one more field.

    Lightning and DDP rebuild a tuple from its fields when they move it, and would drop a mere
    attribute. Without columns the plain tuples are used, and unpack into tensors alone.
    """
    fields = namedtuple(name, [*vars(base)["_fields"], "columns"])  # type: ignore[misc]
    return type(name, (fields, base), {"__slots__": (), "__module__": __name__})


_PositionsAndColumns = _widened(Positions, "_PositionsAndColumns")
_TargetsAndColumns = _widened(Targets, "_TargetsAndColumns")


class Batch(NamedTuple):
    positions: Positions
    targets: Targets
    legal_moves: Tensor | None = None  # (B, L) int16, padded with NO_MOVE; held-out rows only
    game_ids: Tensor | None = None  # (B,) int64, the bits of `game_id`; held-out rows only


def encode_positions(
    boards: Sequence[chess.Board],
    ratings: Sequence[Ratings] | None = None,
    play_for: Outcome = Outcome.UNKNOWN,
    *,
    columns: Sequence[str] = (),
    clocks: Sequence[Clocks | None] | None = None,
    history: bool = False,
) -> Positions:
    """Return the boards as a batch, with the named columns. History is `board.move_stack`.

    `history` adds the whole of it, for a network that `needs_history`.
    """
    arrays = encode_arrays(
        boards, ratings, play_for, columns=columns, clocks=clocks, history=history
    )
    return as_positions({name: torch.from_numpy(values) for name, values in arrays.items()})


def as_positions(tensors: Mapping[str, Tensor]) -> Positions:
    """Return tensors that are named as `encode_arrays` names its arrays."""
    columns = {column: tensors[name] for column, name in columns_in(list(tensors)).items()}
    return Positions(*(tensors[field] for field in Positions._fields)).with_columns(columns)


def encode_move_lists(move_lists: Sequence[Sequence[chess.Move]]) -> Tensor:
    """Return one row of move indices per list, (B, L), padded with `NO_MOVE`."""
    return torch.from_numpy(move_indices(move_lists))
