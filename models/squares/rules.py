"""Attacks and legal moves of a whole batch, from a few tables. Matrices are (B, from, to)."""

from typing import NamedTuple

import chess
import torch
from torch import Tensor, nn

from chessexp.models.squares.board import EMPTY, KING, PAWN, THEIRS, MoverBoard
from chessexp.notation.tokens import PIECE_SYMBOLS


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


class Rules(nn.Module):
    """Holds the tables, so that they follow the network to its device. It has no weights."""

    reach: Tensor  # (13, from, to): what a piece attacks on an empty board
    between: Tensor  # (square, from * to): is the square strictly between the two?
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
        tables = {
            "reach": _bits(reach + [0] * 64).view(-1, 64, 64),
            "between": _bits([chess.between(a, b) for a, b in pairs]).T.float().contiguous(),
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
        pieces, direct = board.pieces, attacks.direct
        ours, empty = pieces < THEIRS, pieces == EMPTY
        theirs = ~ours & ~empty
        is_king, is_pawn = pieces == KING, pieces == PAWN
        king = is_king.int().argmax(1)
        rows = torch.arange(len(pieces), device=pieces.device)
        between = self.between.view(64, 64, 64).bool()

        pawn_moves = (
            direct & theirs[:, None] | self.pushes & (attacks.blockers == 0) & empty[:, None]
        )
        moves = torch.where(is_pawn[..., None], pawn_moves, direct & ~ours[:, None])

        # In check, a move must take the one checker or land between it and the king.
        shields = between.permute(1, 2, 0)[king]  # (B, attacker, square)
        checkers = direct[rows, :, king] & theirs
        answers = checkers | (shields & checkers[..., None]).any(1)
        checks = checkers.sum(1, keepdim=True)
        moves = moves & ((checks == 0) | answers & (checks == 1))[:, None]
        # The tokens name an en passant square only where the capture is legal, pins aside.
        moves = moves | direct & is_pawn[..., None] & board.en_passant[:, None]

        pinners = attacks.through_one[rows, :, king] & theirs
        pinned = (shields & pinners[..., None]).any(1)
        moves = moves & (self.in_line[king] | ~pinned[..., None])

        # The king cannot hide behind itself, so it does not count as a blocker.
        through_king = attacks.through_one & between[king]
        unsafe = ((direct | through_king) & theirs[..., None]).any(1)
        may_castle = (
            board.castling[:, :2]
            & (attacks.blockers[:, chess.E1, self.castling_rooks] == 0)
            & ~(unsafe[:, None] & self.castling_paths).any(2)
        )
        king_moves = self.reach[KING][king] & ~ours & ~unsafe
        king_moves = king_moves | (may_castle[..., None] & self.castles).any(1)
        return torch.where(is_king[..., None], king_moves[:, None], moves & ours[..., None])
