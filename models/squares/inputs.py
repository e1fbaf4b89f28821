"""What the network is told about each square, and about each pair of squares. B: batch."""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from chessexp.models.blocks import is_compiling_step, split_moves
from chessexp.models.features import RATING_KNOTS, rating_features
from chessexp.models.squares.board import EMPTY, SQUARE_STATES, MoverBoard, one_hot
from chessexp.notation.arrays import Outcome
from chessexp.notation.batches import Positions
from chessexp.notation.moves import NO_MOVE

RELATIONS = 4  # attacks, is attacked by, and the same through one blocker
OFFSETS = 15 * 15


class Lines(NamedTuple):
    """`Attacks` as floats, since compiled code reads booleans slowly on a CPU."""

    direct: Tensor
    through_one: Tensor


class SquareInputs(nn.Module):
    """Embeds a position as (B, 64, width)."""

    def __init__(self, width: int, history: int, attacks: bool, ratings: bool, outcome: bool):
        super().__init__()
        self.history, self.attacks, self.ratings, self.outcome = history, attacks, ratings, outcome
        per_square = SQUARE_STATES + 1 + 2 * history + 2 * EMPTY * attacks
        per_board = 4 + 2 * RATING_KNOTS * ratings + Outcome.UNKNOWN * outcome
        self.square = nn.Linear(per_square, width, bias=False)
        self.board = nn.Linear(per_board, width, bias=False)
        self.place = nn.Parameter(0.1 * torch.randn(64, width))
        nn.init.normal_(self.square.weight, std=0.1)
        nn.init.normal_(self.board.weight, std=0.02)

    def forward(self, positions: Positions, board: MoverBoard, lines: Lines) -> Tensor:
        pieces = one_hot(board.pieces, SQUARE_STATES)
        per_square = [pieces, board.en_passant[..., None].float()]
        if self.history:
            last_moves = positions.last_moves[:, : self.history]
            for square in split_moves(last_moves)[:2]:
                known = torch.where(last_moves == NO_MOVE, -1, square ^ board.flip)
                per_square.append(one_hot(known, 64).mT)
        if self.attacks:
            per_square += [count_attackers(each, pieces) for each in lines]

        per_board = [board.castling.float()]
        if self.ratings:
            per_board.append(rating_features(positions.ratings).flatten(1))
        if self.outcome:
            per_board.append(one_hot(positions.outcome, int(Outcome.UNKNOWN)))
        # Added to every square, so the first layer need not attend to find them.
        shared = self.board(torch.cat(per_board, 1))[:, None]
        return self.place + self.square(torch.cat(per_square, 2)) + shared


def count_attackers(lines: Tensor, pieces: Tensor) -> Tensor:
    """Return (B, 64, 12): how many pieces of each kind reach each square along `lines`."""
    return (pieces[..., :EMPTY].mT @ lines.float()).mT


def stack_relations(lines: Lines) -> Tensor:
    """Return (B, 4, 64, 64) for `AttentionBias`."""
    direct, through_one = lines
    return torch.stack([direct, direct.mT, through_one, through_one.mT], 1)


class AttentionBias(nn.Module):
    """One layer's learned bias per head, by the offset between two squares and by their attacks."""

    offset_index: Tensor

    def __init__(self, heads: int, offsets: bool, attacks: bool) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(heads, OFFSETS)) if offsets else None
        self.relation = nn.Parameter(torch.randn(heads, RELATIONS)) if attacks else None
        place = torch.arange(64) // 8 * 15 + torch.arange(64) % 8
        index = place[None] - place[:, None] + OFFSETS // 2
        self.register_buffer("offset_index", index, persistent=False)

    def by_offset(self) -> Tensor | None:
        """Return (H, 64, 64), the part that is the same on every board."""
        # Scaled up, so that at the shared learning rate a bias can reach the size of a score.
        return None if self.offset is None else 8 * self.offset[:, self.offset_index]

    def by_relation(self) -> Tensor:
        """Return (H, RELATIONS), the weights of `stack_relations`."""
        assert self.relation is not None
        return 2 * self.relation

    def forward(self, by_offset: Tensor | None, relations: Tensor | None) -> Tensor | None:
        """Return (B, H, 64, 64), or (H, 64, 64) or None with ingredients switched off."""
        if self.relation is None or relations is None:
            return by_offset
        weights = self.by_relation()
        # As a sum it fuses into the softmax and is never stored; onnxruntime does not fuse it.
        if is_compiling_step():
            terms = (weights[:, i, None, None] * relations[:, i, None] for i in range(RELATIONS))
            by_relation = reduce(torch.add, terms)
        else:
            per_board = weights.expand(relations.size(0), -1, -1)
            by_relation = torch.bmm(per_board, relations.flatten(2)).unflatten(2, (64, 64))
        return by_relation if by_offset is None else by_relation + by_offset
