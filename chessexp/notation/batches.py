"""The tensors that pass between data, models and players. B: batch, L: most legal moves."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from chessexp.notation.arrays import columns_in

NOISE_COLUMNS = 4


class Positions(NamedTuple):
    """What a player may know."""

    tokens: Tensor  # (B, 76) uint8
    last_moves: Tensor  # (B, 8) int16 move indices, the latest first; NO_MOVE where unknown
    ratings: Tensor  # (B, 2) int16, the mover's then the opponent's; 0 where unknown
    outcome: Tensor  # (B,) int8, the Outcome to play for; a loader always leaves it UNKNOWN
    columns: Mapping[str, Tensor] = {}  # the architecture's `input_columns`, (B,) each


class Targets(NamedTuple):
    """What only the loss may see."""

    move: Tensor  # (B,) int16 move index
    outcome: Tensor  # (B,) int8, the true Outcome for the mover
    # (B, 4) uniform in [0, 1), drawn for the global batch: a loss that hides inputs at random
    # takes its coin flips from here, so that they do not depend on the number of devices.
    noise: Tensor | None = None
    columns: Mapping[str, Tensor] = {}  # the architecture's `target_columns`, (B,) each


class Batch(NamedTuple):
    positions: Positions
    targets: Targets
    legal_moves: Tensor | None = None  # (B, L) int16, padded with NO_MOVE; held-out rows only
    game_ids: Tensor | None = None  # (B,) int64, the bits of `game_id`; held-out rows only


def as_positions(tensors: Mapping[str, Tensor]) -> Positions:
    """Return tensors that are named as `encode_arrays` names its arrays."""
    columns = {column: tensors[name] for column, name in columns_in(list(tensors)).items()}
    return Positions(
        tensors["tokens"], tensors["last_moves"], tensors["ratings"], tensors["outcome"], columns
    )
