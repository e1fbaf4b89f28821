"""The tensors that pass between data, models and players. B: batch, L: most legal moves."""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import chess
import numpy as np
import torch
from torch import Tensor

from chessexp.notation.clocks import Clocks
from chessexp.notation.columns.boards import play_columns
from chessexp.notation.histories import history_columns
from chessexp.notation.moves import HISTORY, NO_MOVE, encode_move
from chessexp.notation.outcomes import Outcome
from chessexp.notation.tokens import MAX_TOKENS, encode_board

UNKNOWN_RATING = 0
NOISE_COLUMNS = 4

Ratings = tuple[int | None, int | None]  # the mover's, then the opponent's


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
    tokens = np.frombuffer(bytearray().join(map(encode_board, boards)), np.uint8)
    last_moves = np.full((len(boards), HISTORY), NO_MOVE, np.int16)
    for row, board in zip(last_moves, boards, strict=True):
        latest = board.move_stack[: -HISTORY - 1 : -1]
        row[: len(latest)] = [encode_move(move) if move else NO_MOVE for move in latest]
    known = [
        [rating or UNKNOWN_RATING for rating in pair]
        for pair in ratings or [(None, None)] * len(boards)
    ]
    values = play_columns(columns, boards, ratings, clocks) if columns else {}
    values |= history_columns(boards) if history else {}
    return Positions(
        tokens=torch.from_numpy(tokens.reshape(-1, MAX_TOKENS)),
        last_moves=torch.from_numpy(last_moves),
        ratings=torch.tensor(known, dtype=torch.int16).reshape(-1, 2),
        outcome=torch.full((len(boards),), int(play_for), dtype=torch.int8),
    ).with_columns({name: torch.from_numpy(values[name]) for name in values})


def positions_on(positions: Positions, device: torch.device) -> Positions:
    columns = {name: values.to(device) for name, values in positions.columns.items()}
    return Positions(*(field.to(device) for field in positions[:4])).with_columns(columns)


def encode_move_lists(move_lists: Sequence[Sequence[chess.Move]]) -> Tensor:
    """Return one row of move indices per list, (B, L), padded with `NO_MOVE`."""
    padded = np.full((len(move_lists), max(map(len, move_lists))), NO_MOVE, np.int16)
    for row, moves in zip(padded, move_lists, strict=True):
        row[: len(moves)] = [encode_move(move) for move in moves]
    return torch.from_numpy(padded)
