import random
from itertools import islice

import chess
import numpy as np
import pytest

from chessexp.datamodules.preparing.games import read_games
from chessexp.notation.moves import encode_move
from chessexp.notation.tokens import CASTLING_ROOKS, EN_PASSANT, encode_board
from chessexp.notation.vectorised import encode_boards, encode_moves
from tests.support import SAMPLE, random_boards


def vectorised(boards):
    codes = np.zeros((len(boards), 64), np.uint8)
    for row, board in zip(codes, boards, strict=True):
        for square, piece in board.piece_map().items():
            row[square] = piece.piece_type + 6 * (piece.color == chess.BLACK)
    rights = [[bool(b.castling_rights >> rook & 1) for rook in CASTLING_ROOKS] for b in boards]
    files = [-1 if board.ep_square is None else board.ep_square % 8 for board in boards]
    turns = [board.turn == chess.WHITE for board in boards]
    rows = encode_boards(codes, np.array(turns), np.array(rights), np.array(files, np.int8))
    return [row.tobytes() for row in rows]


def test_agrees_with_the_plain_tokeniser_on_random_positions():
    boards = random_boards(5000)
    assert vectorised(boards) == [encode_board(board) for board in boards]


@pytest.mark.parametrize(
    ("fen", "is_legal"),
    [
        pytest.param("8/8/8/K2pP2r/8/8/8/7k w - d6 0 2", False, id="both-pawns-leave-the-rank"),
        pytest.param("4r2k/8/8/3pP3/8/8/8/4K3 w - d6 0 2", False, id="pinned-on-the-file"),
        pytest.param("7k/6b1/8/3pP3/8/8/1K6/8 w - d6 0 2", False, id="pinned-on-a-diagonal"),
        pytest.param("1b5k/8/8/3pP3/8/6K1/8/8 w - d6 0 2", True, id="captures-along-the-pin"),
        pytest.param("4r2k/8/8/2PpP3/8/8/8/4K3 w - d6 0 2", True, id="other-pawn-is-free"),
        pytest.param("7k/8/8/3pP3/4K3/8/8/8 w - d6 0 2", True, id="takes-the-checking-pawn"),
        pytest.param("2b4k/8/8/3pP3/8/7K/8/8 w - d6 0 2", False, id="discovered-check-stays"),
        pytest.param("7k/8/8/p7/7P/8/8/K7 w - a6 0 2", False, id="no-wrap-around-the-edge"),
    ],
)
def test_en_passant_appears_only_where_it_is_legal(fen, is_legal):
    boards = [chess.Board(fen), chess.Board(fen).mirror()]
    assert [board.has_legal_en_passant() for board in boards] == [is_legal] * 2
    assert [EN_PASSANT in row for row in vectorised(boards)] == [is_legal] * 2
    assert vectorised(boards) == [encode_board(board) for board in boards]


def test_agrees_on_en_passant_among_randomly_placed_pieces():
    rng, boards = random.Random(1), []
    while len(boards) < 3000:
        board, file = chess.Board.empty(), rng.randrange(8)
        free = [s for s in range(8, 56) if s % 8 != file or s < chess.A5]
        for symbol, square in zip("Kkqrbnp", rng.sample(free, 7), strict=True):
            board.set_piece_at(square, chess.Piece.from_symbol(symbol))
        board.set_piece_at(chess.A5 + file, chess.Piece.from_symbol("p"))
        board.set_piece_at(chess.A5 + file + rng.choice([-1, 1]), chess.Piece.from_symbol("P"))
        board.ep_square = chess.A6 + file
        if board.is_valid():
            boards.append(board.mirror() if rng.random() < 0.5 else board)
    forbidden = sum(b.has_pseudo_legal_en_passant() > b.has_legal_en_passant() for b in boards)
    assert forbidden > 50
    assert vectorised(boards) == [encode_board(board) for board in boards]


def test_move_indices_agree_with_the_plain_ones():
    moves = [move for game in islice(read_games(SAMPLE), 20) for move in game.moves]
    moves += [chess.Move.from_uci(f"b2a1{piece}") for piece in "qrbn"]
    indices = encode_moves(
        np.array([move.from_square for move in moves], np.uint8),
        np.array([move.to_square for move in moves], np.uint8),
        np.array([move.promotion or -1 for move in moves], np.int8),
    )
    assert indices.tolist() == [encode_move(move) for move in moves]
