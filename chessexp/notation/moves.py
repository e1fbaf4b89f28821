"""A move as one 16-bit index: 4096 * promotion + 64 * from-square + to-square.

Promotion is 0 for none, then 1 to 4 for queen, rook, bishop and knight. Castling is the king's
move of two squares. Indices are stored in shards, so they never change.
"""

import chess

from chessexp.notation.tokens import EOS, FIRST_PROMOTION

PROMOTIONS = (None, chess.QUEEN, chess.ROOK, chess.BISHOP, chess.KNIGHT)
PROMOTION_TOKENS = (EOS, *range(FIRST_PROMOTION, FIRST_PROMOTION + 4))
SQUARE_PAIRS = 64 * 64
MOVE_COUNT = SQUARE_PAIRS * len(PROMOTIONS)
NO_MOVE = -1  # pads a list of moves, and stands for a last move that is unknown
HISTORY = 8  # how many last moves a model is given


def encode_move(move: chess.Move) -> int:
    """Return the move's index.

    >>> encode_move(chess.Move.from_uci("a7a8n")) == 4096 * 4 + 64 * chess.A7 + chess.A8
    True
    """
    return SQUARE_PAIRS * PROMOTIONS.index(move.promotion) + 64 * move.from_square + move.to_square


def decode_move(index: int) -> chess.Move:
    promotion, pair = divmod(int(index), SQUARE_PAIRS)
    return chess.Move(*divmod(pair, 64), promotion=PROMOTIONS[promotion])


def square_pairs() -> list[tuple[chess.Square, chess.Square]]:
    """Return each from-square and to-square that some piece can join: a queen, or a knight.

    >>> len(square_pairs())
    1792
    """
    return [
        (origin, target)
        for origin in chess.SQUARES
        for target in chess.SQUARES
        if (chess.ray(origin, target) and origin != target)
        or chess.BB_KNIGHT_ATTACKS[origin] & chess.BB_SQUARES[target]
    ]


def move_tokens(move: chess.Move) -> tuple[int, int, int]:
    """Return from-square, to-square, then a promotion token or `[EOS]` for no promotion."""
    return move.from_square, move.to_square, PROMOTION_TOKENS[PROMOTIONS.index(move.promotion)]
