"""The 91-token language, one position at a time.

Token ids are stored in shards and learnt by models, so they never change.
"""

from collections.abc import Iterable

import chess

from chessexp.errors import ChessexpError

PIECE_SYMBOLS = "KQRBNPkqrbnp"
VOCABULARY = (
    *chess.SQUARE_NAMES,  # a square's token is its python-chess number: a1 is 0, h8 is 63
    *PIECE_SYMBOLS,
    *("w-move", "b-move"),
    *("C-K", "C-Q", "C-k", "C-q"),
    "ep",
    *("=Q", "=R", "=B", "=N"),
    *("[BOS]", "[EOS]", "[PAD]", "[SEP]"),
)
TOKEN_IDS = {name: token for token, name in enumerate(VOCABULARY)}

FIRST_PIECE = TOKEN_IDS["K"]
WHITE_TO_MOVE, BLACK_TO_MOVE = TOKEN_IDS["w-move"], TOKEN_IDS["b-move"]
FIRST_CASTLING = TOKEN_IDS["C-K"]
EN_PASSANT = TOKEN_IDS["ep"]
FIRST_PROMOTION = TOKEN_IDS["=Q"]
BOS, EOS, PAD, SEP = (TOKEN_IDS[name] for name in ("[BOS]", "[EOS]", "[PAD]", "[SEP]"))

CASTLING_ROOKS = (chess.H1, chess.A1, chess.H8, chess.A8)  # in the order of the castling tokens
MAX_PIECES = 32
MAX_TOKENS = 76  # 32 pieces, every castling right and an en passant square
CONTEXT = 128


def encode_board(board: chess.Board) -> bytes:
    """Return the position as `MAX_TOKENS` token ids, padded.

    >>> spell(encode_board(chess.Board("4k3/8/8/3pP3/8/8/8/4K2R w K d6 0 2")))
    '[BOS] k e8 p d5 P e5 K e1 R h1 [SEP] w-move [SEP] C-K [SEP] ep d6 [EOS]'
    """
    if (pieces := board.occupied.bit_count()) > MAX_PIECES:
        raise ChessexpError(
            f"{board.fen()} has {pieces} pieces. Use a position with at most {MAX_PIECES}."
        )
    tokens = [BOS]
    # Flipping the ranks turns "a8 first" into an ascending scan.
    for mirrored in chess.scan_forward(chess.flip_vertical(board.occupied)):
        square = mirrored ^ 56
        kind = chess.KING - (board.piece_type_at(square) or 0)
        is_black = board.occupied_co[chess.BLACK] >> square & 1
        tokens += (FIRST_PIECE + 6 * is_black + kind, square)
    tokens += (SEP, WHITE_TO_MOVE if board.turn == chess.WHITE else BLACK_TO_MOVE, SEP)
    rights = board.clean_castling_rights()
    tokens += (FIRST_CASTLING + i for i, rook in enumerate(CASTLING_ROOKS) if rights >> rook & 1)
    tokens.append(SEP)
    if board.ep_square is not None and _can_take_en_passant(board):
        tokens += (EN_PASSANT, board.ep_square)
    tokens.append(EOS)
    return bytes(tokens).ljust(MAX_TOKENS, bytes([PAD]))


def _can_take_en_passant(board: chess.Board) -> bool:
    # python-chess offers the capture even where a hand-written FEN has no pawn to take.
    return board.has_legal_en_passant() and not board.status() & chess.STATUS_INVALID_EP_SQUARE


def decode_board(tokens: Iterable[int]) -> chess.Board:
    """Return the position that `encode_board` described. Tokens hold no move counters."""
    board = chess.Board.empty()
    stream = map(int, tokens)
    for token in stream:
        if FIRST_PIECE <= token < WHITE_TO_MOVE:
            board.set_piece_at(next(stream), chess.Piece.from_symbol(VOCABULARY[token]))
        elif token == BLACK_TO_MOVE:
            board.turn = chess.BLACK
        elif FIRST_CASTLING <= token < EN_PASSANT:
            board.castling_rights |= chess.BB_SQUARES[CASTLING_ROOKS[token - FIRST_CASTLING]]
        elif token == EN_PASSANT:
            board.ep_square = next(stream)
    return board


def spell(tokens: Iterable[int]) -> str:
    """Return the tokens' names, without the padding."""
    return " ".join(VOCABULARY[token] for token in tokens if token != PAD)
