import chess
import pytest
import torch

from chessexp.models.squares.board import EMPTY, Rules, one_hot, read_board
from chessexp.models.squares.inputs import count_attackers
from chessexp.notation.tokens import PIECE_SYMBOLS
from tests.encoding_support import encode_positions
from tests.support import random_boards

AWKWARD = [
    "r3k2r/8/8/8/8/8/8/4KR2 b kq - 0 1",  # castling through check
    "r3k2r/8/8/8/8/8/8/1R2K3 b kq - 0 1",  # b8 may be attacked
    "rn2k2r/8/8/8/8/8/8/4K3 b kq - 0 1",  # but not occupied
    "r3k2r/8/8/8/8/8/4R3/4K3 b kq - 0 1",  # castling out of check
    "8/8/8/K2pP2r/8/8/8/7k w - d6 0 2",  # en passant exposes the king
    "4r2k/8/8/2PpP3/8/8/8/4K3 w - d6 0 2",  # one of two capturers is pinned
    "7k/8/8/3pP3/4K3/8/8/8 w - d6 0 2",  # en passant takes the checker
    "4k3/8/8/8/8/5n2/3Q4/r3K3 w - - 0 1",  # double check
    "R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - - 0 1",  # 218 moves
]


@pytest.fixture(scope="module")
def boards():
    awkward = [chess.Board(fen) for fen in AWKWARD]
    return [*awkward, *(board.mirror() for board in awkward), *random_boards(4000)]


@pytest.fixture(scope="module")
def derived(boards):
    board = read_board(encode_positions(boards).tokens)
    return board, Rules().attacks(board)


def as_mover(board):
    return board if board.turn == chess.WHITE else board.mirror()


def masks(matrix):
    return (matrix.long() << torch.arange(64)).sum(-1).view(torch.uint64).tolist()


@pytest.mark.slow
def test_the_board_is_the_movers_view(boards, derived):
    fields = (field.tolist() for field in derived[0][:3])
    for board, pieces, castling, en_passant in zip(map(as_mover, boards), *fields, strict=True):
        found = {s: PIECE_SYMBOLS[p] for s, p in enumerate(pieces) if p != EMPTY}
        assert found == {square: piece.symbol() for square, piece in board.piece_map().items()}
        assert castling == [right in board.castling_xfen() for right in "KQkq"]
        expected = [board.ep_square] if board.has_legal_en_passant() else []
        assert [square for square in chess.SQUARES if en_passant[square]] == expected


@pytest.mark.slow
def test_attacks_agree_with_python_chess(boards, derived):
    for board, direct in zip(map(as_mover, boards), masks(derived[1].direct), strict=True):
        assert direct == [board.attacks_mask(square) for square in chess.SQUARES], board.fen()


def test_attacks_through_one_blocker_appear_when_it_is_lifted(boards, derived):
    for board, found in zip(boards[::2], masks(derived[1].through_one[::2]), strict=True):
        board = as_mover(board)
        for square in chess.SQUARES:
            direct = board.attacks_mask(square)
            lifted = board
            if direct:
                lifted = chess.BaseBoard.copy(board)
                lifted.occupied &= ~direct
            assert found[square] == lifted.attacks_mask(square) & ~direct, board.fen()


def test_attackers_are_counted_by_kind(boards, derived):
    counts = count_attackers(derived[1].direct, one_hot(derived[0].pieces, 13))
    for board, table in zip(map(as_mover, boards[::20]), counts[::20].tolist(), strict=True):
        for square, row in enumerate(table):
            attackers = board.attackers(chess.WHITE, square) | board.attackers(chess.BLACK, square)
            symbols = [board.piece_at(attacker).symbol() for attacker in attackers]
            assert row == [symbols.count(symbol) for symbol in PIECE_SYMBOLS]


def test_the_training_mask_is_exactly_the_legal_moves(boards, derived):
    for board, mask in zip(boards, Rules().legal_pairs(*derived), strict=True):
        expected = {(move.from_square, move.to_square) for move in as_mover(board).legal_moves}
        assert set(map(tuple, mask.nonzero().tolist())) == expected, board.fen()
