"""King and queen, and king and rook, against a bare king, solved backwards from the mates.

A forecast is the same all through these endings, so it cannot tell a search which way the mate
lies. Arrays are indexed by the squares of the king, its piece and the bare king.
"""

from functools import cache

import chess
import numpy as np
from numpy.typing import NDArray

_NO_MATE = -1


def plies_to_mate(board: chess.Board) -> int | None:
    """Return how long the best defence lasts in one of the two endings; None if no mate is forced.

    >>> plies_to_mate(chess.Board("7k/8/5K2/8/8/8/8/R7 w - - 0 1"))
    3
    """
    piece = board.queens | board.rooks
    if not piece or board.occupied.bit_count() != 3:
        return None
    attacker = bool(piece & board.occupied_co[chess.WHITE])
    king, bare_king = board.king(attacker), board.king(not attacker)
    table = solved(chess.QUEEN if board.queens else chess.ROOK)[int(board.turn == attacker)]
    plies = int(table[king, chess.lsb(piece), bare_king])
    return None if plies == _NO_MATE else plies


@cache
def solved(kind: chess.PieceType) -> NDArray[np.int8]:
    """Return plies to mate, (2, 64, 64, 64): with the bare king to move, then the attacker."""
    same = np.eye(64, dtype=bool)
    steps = _squares(chess.BB_KING_ATTACKS)
    # The bare king is no blocker: it cannot hide behind itself.
    attacks = np.stack([_squares(_attacks(kind, king)) for king in chess.SQUARES])
    apart = ~(steps | same)[:, None, :]
    legal = apart & ~same[:, :, None] & ~same
    safe = apart & ~attacks  # also the piece's own square, if it is undefended
    is_stalemate = ~_reaches(safe, steps) & ~attacks
    plies = np.full((2, 64, 64, 64), _NO_MATE, np.int8)
    won, ply = np.zeros_like(legal), 0
    while True:
        lost = legal & ~is_stalemate & ~_reaches(safe & ~won, steps)
        if not (fresh := lost & (plies[0] == _NO_MATE)).any():
            return plies
        plies[0][fresh] = ply
        by_king = _reaches(steps, lost.reshape(64, -1)).reshape(lost.shape)
        won = legal & ~attacks & (by_king | _reaches(attacks, lost))
        plies[1][won & (plies[1] == _NO_MATE)] = ply + 1
        ply += 2


def _reaches(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The product of two relations. NumPy multiplies floats far faster than booleans."""
    return first.astype(np.float32) @ second.astype(np.float32) > 0


def _attacks(kind: chess.PieceType, blocker: chess.Square) -> list[chess.Bitboard]:
    board, masks = chess.BaseBoard.empty(), []
    for square in chess.SQUARES:
        board.set_piece_at(blocker, chess.Piece(chess.KING, chess.WHITE))
        board.set_piece_at(square, chess.Piece(kind, chess.WHITE))
        masks.append(board.attacks_mask(square))
        board.remove_piece_at(square)
    return masks


def _squares(masks: list[chess.Bitboard]) -> NDArray[np.bool_]:
    bits = np.array(masks, np.uint64)[:, None] >> np.arange(64, dtype=np.uint64)
    return (bits & np.uint64(1)).astype(bool)
