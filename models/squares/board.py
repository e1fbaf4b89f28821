"""A batch of boards as tensors: the pieces, their attacks and the legal moves.

The mover always plays up the page as White. B: batch. Matrices are (B, from, to).
"""

from typing import NamedTuple

import chess
import torch
from torch import Tensor, nn

from chessexp.notation.tokens import (
    BLACK_TO_MOVE,
    EN_PASSANT,
    FIRST_CASTLING,
    FIRST_PIECE,
    MAX_PIECES,
    PIECE_SYMBOLS,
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


class Attacks(NamedTuple):
    direct: Tensor  # (B, 64, 64) bool
    through_one: Tensor  # (B, 64, 64) bool: would attack if one blocker left
    blockers: Tensor  # (B, 64, 64) uint8: pieces strictly between two squares on a line


def _bits(masks: list[int]) -> Tensor:
    signed = torch.tensor(masks, dtype=torch.uint64, device="cpu").view(torch.int64)
    return (signed[:, None] >> torch.arange(64, device="cpu") & 1).bool()


def _reach_on_empty_board(piece: chess.Piece, square: chess.Square) -> int:
    board = chess.BaseBoard.empty()
    board.set_piece_at(square, piece)
    return board.attacks_mask(square)


def _pawn_pushes(square: chess.Square) -> int:
    single = chess.shift_up(chess.BB_SQUARES[square])
    return single | chess.shift_up(single & chess.BB_RANK_3)


def _words(mask: Tensor) -> Tensor:
    """View (..., 64) booleans as 8 words. A CPU takes as long over a boolean as over a word."""
    return mask.contiguous().view(torch.int64)


def _union(rows: Tensor, chosen: Tensor) -> Tensor:
    """Return (B, 64): the squares in any `chosen` (B, 64) row of `rows`, (B, 64, 8) words."""
    return (rows * chosen[..., None]).sum(1).view(torch.uint8) > 0  # 64 fits in a byte


class Rules(nn.Module):
    """Holds the tables, so that they follow the network to its device. It has no weights."""

    reach: Tensor  # (13, from, to): what a piece attacks on an empty board
    between: Tensor  # (square, from * to): is the square strictly between the two?
    shields: Tensor  # (a, b, square): the same, with the square last
    is_between: Tensor  # (square, from, to): the same, as booleans
    in_line: Tensor  # (a, b, square): is the square on the line through a and b?
    pushes: Tensor  # (from, to)
    castles: Tensor  # (2, to): where the king lands, short then long
    castling_rooks: Tensor  # (2,)
    castling_paths: Tensor  # (2, 64): the squares that may not be attacked

    def __init__(self) -> None:
        super().__init__()
        pieces = map(chess.Piece.from_symbol, PIECE_SYMBOLS)
        reach = [_reach_on_empty_board(p, square) for p in pieces for square in chess.SQUARES]
        pairs = [(a, b) for a in chess.SQUARES for b in chess.SQUARES]
        short_path = chess.BB_E1 | chess.BB_F1 | chess.BB_G1
        long_path = chess.BB_E1 | chess.BB_D1 | chess.BB_C1
        shields = _bits([chess.between(a, b) for a, b in pairs])
        tables = {
            "reach": _bits(reach + [0] * 64).view(-1, 64, 64),
            "between": shields.T.float().contiguous(),
            "shields": shields.view(64, 64, 64),
            "is_between": shields.T.contiguous().view(64, 64, 64),
            "in_line": _bits([chess.ray(a, b) for a, b in pairs]).view(64, 64, 64),
            "pushes": _bits([_pawn_pushes(square) for square in chess.SQUARES]),
            "castles": _bits([chess.BB_G1, chess.BB_C1]),
            "castling_rooks": torch.tensor([chess.H1, chess.A1]),
            "castling_paths": _bits([short_path, long_path]),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def attacks(self, board: MoverBoard) -> Attacks:
        squares = torch.arange(64, device=board.pieces.device)
        reach = self.reach[board.pieces, squares]
        occupied = (board.pieces != EMPTY).to(self.between.dtype)
        blockers = (occupied @ self.between).view(-1, 64, 64).to(torch.uint8)
        return Attacks(reach & (blockers == 0), reach & (blockers == 1), blockers)

    def legal_pairs(self, board: MoverBoard, attacks: Attacks) -> Tensor:
        """Return (B, 64, 64): whether a legal move goes from one square to the other."""
        pieces = board.pieces
        ours, empty = pieces < THEIRS, pieces == EMPTY
        theirs = ~ours & ~empty
        is_king, is_pawn = pieces == KING, (pieces == PAWN)[..., None]
        king = is_king.int().argmax(1)
        rows = torch.arange(len(pieces), device=pieces.device)
        direct = _words(attacks.direct)

        pushes = _words(self.pushes) & _words(attacks.blockers.logical_not())
        pawn_moves = direct & _words(theirs)[:, None] | pushes & _words(empty)[:, None]
        moves = torch.where(is_pawn, pawn_moves, direct & _words(~ours)[:, None])

        # In check, a move must take the one checker or land between it and the king.
        shields = _words(self.shields)[king]  # (B, attacker, squares)
        checkers = attacks.direct[rows, :, king] & theirs
        answers = checkers | _union(shields, checkers)
        checks = checkers.sum(1, keepdim=True)
        moves = moves & _words((checks == 0) | answers & (checks == 1))[:, None]
        # The tokens name an en passant square only where the capture is legal, pins aside.
        moves = moves | direct * is_pawn & _words(board.en_passant)[:, None]

        pinned = _union(shields, attacks.through_one[rows, :, king] & theirs)
        moves = torch.where(pinned[..., None], moves & _words(self.in_line)[king], moves)

        # The king cannot hide behind itself, so it does not count as a blocker.
        through_king = _words(attacks.through_one) & _words(self.is_between)[king]
        unsafe = _union(direct | through_king, theirs)
        may_castle = (
            board.castling[:, :2]
            & (attacks.blockers[:, chess.E1, self.castling_rooks] == 0)
            & ~(unsafe[:, None] & self.castling_paths).any(2)
        )
        king_moves = self.reach[KING][king] & ~ours & ~unsafe
        king_moves = king_moves | (may_castle[..., None] & self.castles).any(1)
        moves = torch.where(is_king[..., None], _words(king_moves)[:, None], moves)
        return (moves * ours[..., None]).view(torch.bool)
