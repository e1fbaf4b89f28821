"""The classical positional terms, in hundredths of a pawn."""

import chess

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
