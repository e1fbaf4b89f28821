"""Tokens to a board on which the mover always plays up the page as White. B: batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from chessexp.notation.tokens import (
    BLACK_TO_MOVE,
    EN_PASSANT,
    FIRST_CASTLING,
    FIRST_PIECE,
    MAX_PIECES,
)

# The mover's pieces in token order; the opponent's are these plus THEIRS.
KING, QUEEN, ROOK, BISHOP, KNIGHT, PAWN = range(6)
THEIRS = 6
EMPTY = 12
SQUARE_STATES = 13  # twelve pieces, or empty


class MoverBoard(NamedTuple):
    pieces: Tensor  # (B, 64)
    castling: Tensor  # (B, 4) bool: the mover's short and long rights, then the opponent's
    en_passant: Tensor  # (B, 64) bool
    flip: Tensor  # (B, 1): XOR with it takes a real square to the mover's, and back


def read_board(tokens: Tensor) -> MoverBoard:
    tokens = tokens.long()
    squares = torch.arange(64, device=tokens.device)
    black = (tokens == BLACK_TO_MOVE).any(1, keepdim=True)
    flip = 56 * black

    kinds = tokens[:, 1 : 2 * MAX_PIECES : 2] - FIRST_PIECE
    is_piece = (kinds >= 0) & (kinds < EMPTY)
    # What follows a short piece list is scattered to a 65th square and dropped.
    places = torch.where(is_piece, tokens[:, 2 : 2 * MAX_PIECES + 1 : 2] ^ flip, 64)
    empty = torch.full_like(tokens[:, :65], EMPTY)
    pieces = empty.scatter(1, places, (kinds + THEIRS * black) % EMPTY)[:, :64]

    rights = FIRST_CASTLING + (squares[:4] ^ 2 * black)  # (B, 4)
    castling = (tokens[:, None] == rights[..., None]).any(2)
    ep_square = torch.where(tokens[:, :-1] == EN_PASSANT, tokens[:, 1:] ^ flip, -1).amax(1)
    return MoverBoard(pieces, castling, ep_square[:, None] == squares, flip)


def one_hot(index: Tensor, classes: int) -> Tensor:
    """Like `F.one_hot`, but float, all zero for an index out of range, and with no range check."""
    return (index[..., None] == torch.arange(classes, device=index.device)).float()
