"""What the rules settle without a network.

A verdict is for the side that has just moved: `MATE` less the plies until it mates, the negative
of that if it is mated, or `DRAW`.
"""

import chess

from chessexp.players.search.basic_mates import plies_to_mate

MATE, DRAW = 1000, 0
FIFTY_MOVES = 100  # plies


def verdict(board: chess.Board) -> int | None:
    """Return the verdict on a position, or None if it is open."""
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


def plain_verdict(board: chess.Board, move: chess.Move) -> int | None:
    """Return the verdict after a move where that is cheap to see: a mate, or a basic ending."""
    if board.occupied.bit_count() > 4 and not may_give_check(board, move):
        return None
    board.push(move)
    is_basic = board.occupied.bit_count() <= 3
    found = verdict(board) if is_basic else MATE if board.is_checkmate() else None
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
    """Return the verdict on a move, given that on the best reply to it."""
    return -best_reply + (best_reply > 0) - (best_reply < 0)


def moves_to_mate(found: int) -> int:
    """Return UCI's count for a move with that verdict; negative if the mover is mated.

    >>> moves_to_mate(MATE), moves_to_mate(MATE - 2), moves_to_mate(1 - MATE)
    (1, 2, -1)
    """
    moves = (MATE - abs(found)) // 2 + 1
    return moves if found > 0 else -moves
