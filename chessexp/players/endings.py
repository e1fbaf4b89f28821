"""Exact scores, which need no network: mates, draws and the basic endings.

A score is for the side that has just moved: `MATE` minus the plies until it mates, the negative
of that if it is mated, or `DRAW`.

King and queen, and king and rook, against a bare king are solved by retrograde analysis, since a
network's value is flat there and cannot lead a search to the mate. These tablebases are indexed
by the squares of the king, its piece and the bare king.
"""

from functools import cache

import chess
import numpy as np
from numpy.typing import NDArray

MATE, DRAW = 1000, 0
FIFTY_MOVES = 100  # plies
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
    table = tablebase(chess.QUEEN if board.queens else chess.ROOK)[int(board.turn == attacker)]
    plies = int(table[king, chess.lsb(piece), bare_king])
    return None if plies == _NO_MATE else plies


@cache
def tablebase(kind: chess.PieceType) -> NDArray[np.int8]:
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


def exact_score(board: chess.Board) -> int | None:
    """Return the position's score, or None if only a search could tell."""
    if not any(board.generate_legal_moves()):
        return MATE if board.is_check() else DRAW
    quiet_plies = board.halfmove_clock
    if quiet_plies >= FIFTY_MOVES or board.is_insufficient_material():
        return DRAW
    if (plies := plies_to_mate(board)) is not None:
        # The shortest way may pass a position for the second time, but never for the third.
        if quiet_plies + plies > FIFTY_MOVES or board.is_repetition(3):
            return DRAW
        return plies - MATE if plies % 2 else MATE - plies
    # One repetition counts, as whoever could force it can force the next.
    return DRAW if quiet_plies >= 4 and board.is_repetition(2) else None


def quick_score(board: chess.Board, move: chess.Move) -> int | None:
    """Return the score after a move where that is cheap to see: a mate, or a basic ending."""
    if board.occupied.bit_count() > 4 and not may_give_check(board, move):
        return None
    board.push(move)
    is_basic = board.occupied.bit_count() <= 3
    found = exact_score(board) if is_basic else MATE if board.is_checkmate() else None
    board.pop()
    return found


def may_give_check(board: chess.Board, move: chess.Move) -> bool:
    """Rule most moves out without playing them: neither of their squares sees the king."""
    king = (board.kings & board.occupied_co[not board.turn]).bit_length() - 1
    if chess.BB_KNIGHT_ATTACKS[king] >> move.to_square & 1:
        return True
    for square in (move.from_square, move.to_square):
        if chess.ray(king, square) and not chess.between(king, square) & board.occupied:
            return True
    # Castling and en passant change a third square.
    return bool(board.kings >> move.from_square & 1) or move.to_square == board.ep_square


def one_ply_earlier(best_reply: int) -> int:
    """Return a move's score, given that of the best reply to it."""
    return -best_reply + (best_reply > 0) - (best_reply < 0)


def mating_line(board: chess.Board, moves: list[chess.Move]) -> list[chess.Move]:
    """Return `moves`, which end in mate or in a won basic ending, with the best play until mate.

    >>> board = chess.Board("7k/8/5K2/8/8/8/8/R7 w - - 0 1")
    >>> board.variation_san(mating_line(board, [board.parse_san("Kg6")]))
    '1. Kg6 Kg8 2. Ra8#'
    """
    board = board.copy(stack=False)
    for move in moves:
        board.push(move)
    for plies_left in reversed(range(plies_to_mate(board) or 0)):
        for move in list(board.legal_moves):
            board.push(move)
            if plies_to_mate(board) == plies_left:
                break
            board.pop()
    return board.move_stack
