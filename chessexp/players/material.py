"""Static evaluation: material in pawns, and the positional terms in hundredths of a pawn."""

import math

import chess

PIECE_VALUES = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}
_BEFORE_PROMOTION = {chess.WHITE: chess.BB_RANK_7, chess.BLACK: chess.BB_RANK_2}


def material(board: chess.Board, color: chess.Color) -> int:
    """Return the value of one side's pieces."""
    return sum(
        value * board.pieces_mask(kind, color).bit_count() for kind, value in PIECE_VALUES.items()
    )


def material_balance(board: chess.Board, color: chess.Color = chess.WHITE) -> int:
    """Return by how much `color` leads.

    >>> material_balance(chess.Board("4k3/8/8/8/8/8/p7/4K2R w - - 0 1"))
    4
    """
    return material(board, color) - material(board, not color)


def material_gain(board: chess.Board, move: chess.Move) -> int:
    """Return what the move captures, plus what it gains by promoting."""
    victim = chess.PAWN if board.is_en_passant(move) else board.piece_type_at(move.to_square)
    promoted = PIECE_VALUES[move.promotion] - 1 if move.promotion else 0
    return promoted + (PIECE_VALUES.get(victim, 0) if victim else 0)


def mvv_lva_order(board: chess.Board, moves: list[chess.Move]) -> list[chess.Move]:
    """Sort by most valuable victim, then least valuable attacker. Quiet moves keep their order."""

    def priority(move: chess.Move) -> int:
        gain = material_gain(board, move)
        return gain and 8 * gain - (board.piece_type_at(move.from_square) or 0)

    return sorted(moves, key=priority, reverse=True)


def balance_after_captures(board: chess.Board, plies: int) -> int:
    """Return the mover's lead in material after a quiescence search of up to `plies`."""
    return int(_quiesce(board, material_balance(board, board.turn), -math.inf, math.inf, plies))


def _quiesce(board: chess.Board, stand_pat: int, alpha: float, beta: float, plies: int) -> float:
    if not plies:
        return stand_pat
    if board.is_check():  # no standing pat in check, so a capture that forks is seen through
        moves = list(board.legal_moves)
        best = -math.inf if moves else stand_pat
    else:
        if stand_pat >= beta:
            return stand_pat
        moves, best = list(board.generate_legal_captures()), stand_pat
        if board.pawns & _BEFORE_PROMOTION[board.turn]:
            moves += board.generate_legal_moves(board.pawns, chess.BB_BACKRANKS & ~board.occupied)
    if plies == 1:  # nothing follows, so no move needs playing
        return max(best, alpha, *(stand_pat + material_gain(board, move) for move in moves))
    for move in mvv_lva_order(board, moves):
        if best >= beta:
            break
        after = stand_pat + material_gain(board, move)
        if after <= max(alpha, best) and not board.gives_check(move):
            continue
        board.push(move)
        best = max(best, -_quiesce(board, -after, -beta, -max(alpha, best), plies - 1))
        board.pop()
    return max(best, alpha)


UNDEVELOPED_MINOR = -20
SHIELD_PAWN = 10
KING_ON_A_WING = 25
CENTRAL_KNIGHT = 20
PASSED_PAWN_BY_RANK = (0, 5, 10, 20, 35, 60, 90, 0)

_CENTRE = sum(chess.BB_RANKS[2:6]) & sum(chess.BB_FILES[2:6])
_WINGS = chess.BB_ALL & ~sum(chess.BB_FILES[3:6])
# The squares from which an enemy pawn could stop or take a pawn that moves up the board.
_AHEAD = [
    sum(chess.BB_RANKS[rank + 1 :]) & sum(chess.BB_FILES[max(file - 1, 0) : file + 2])
    for rank in range(8)
    for file in range(8)
]


def positional_balance(board: chess.Board) -> int:
    """Return White's lead in development, king safety, central knights and passed pawns."""
    return _score(board, chess.WHITE) - _score(board, chess.BLACK)


def _score(board: chess.Board, color: chess.Color) -> int:
    def upward(mask: chess.Bitboard) -> chess.Bitboard:
        return mask if color == chess.WHITE else chess.flip_vertical(mask)

    ours, theirs = board.occupied_co[color], board.occupied_co[not color]
    pawns, their_pawns = upward(board.pawns & ours), upward(board.pawns & theirs)
    minors = upward((board.knights | board.bishops) & ours)
    score = UNDEVELOPED_MINOR * (minors & chess.BB_RANK_1).bit_count()
    score += CENTRAL_KNIGHT * (board.knights & ours & _CENTRE).bit_count()
    king = upward(board.kings & ours) & chess.BB_RANK_1 & _WINGS
    if king and board.queens & theirs:  # without a queen to fear, the king need not hide
        shield = chess.BB_KING_ATTACKS[chess.lsb(king)] & pawns
        score += KING_ON_A_WING + SHIELD_PAWN * shield.bit_count()
    for square in chess.scan_forward(pawns):
        if not _AHEAD[square] & their_pawns:
            score += PASSED_PAWN_BY_RANK[chess.square_rank(square)]
    return score
