import chess
import pytest

from chessexp.errors import ChessexpError
from chessexp.notation.moves import MOVE_COUNT, NO_MOVE, decode_move, encode_move, move_tokens
from chessexp.notation.tokens import MAX_TOKENS, PAD, VOCABULARY, decode_board, encode_board, spell
from tests.encoding_support import encode_positions
from tests.support import random_boards


def test_the_vocabulary_is_the_91_tokens_in_their_stored_order():
    squares = [file + rank for rank in "12345678" for file in "abcdefgh"]
    others = (
        "K Q R B N P k q r b n p w-move b-move C-K C-Q C-k C-q ep =Q =R =B =N "
        "[BOS] [EOS] [PAD] [SEP]"
    )
    assert list(VOCABULARY) == squares + others.split()
    assert len(VOCABULARY) == 91


def test_the_board_is_read_from_a8_to_h1():
    text = spell(encode_board(chess.Board()))
    assert text.startswith("[BOS] r a8 n b8 b c8 q d8 k e8 b f8 n g8 r h8 p a7 p b7")
    assert text.endswith("N g1 R h1 [SEP] w-move [SEP] C-K C-Q C-k C-q [SEP] [EOS]")


def test_the_longest_position_fills_every_place():
    board = chess.Board("rnbqkbnr/1pp1pppp/p7/3pP3/8/8/PPPP1PPP/RNBQKBNR w KQkq d6 0 3")
    assert len(encode_board(board)) == MAX_TOKENS
    assert PAD not in encode_board(board)


def test_a_position_survives_the_round_trip():
    for board in random_boards(3000):
        assert decode_board(encode_board(board)).epd() == board.epd()


@pytest.mark.parametrize(
    ("fen", "tail"),
    [
        ("4k3/8/8/8/4P3/8/8/4K3 b - e3 0 1", "b-move [SEP] [SEP] [EOS]"),  # nothing can take
        ("8/8/8/K2pP2r/8/8/8/7k w - d6 0 2", "w-move [SEP] [SEP] [EOS]"),  # a pin forbids it
        ("4k3/8/8/3P4/8/8/8/4K3 w - e6 0 1", "w-move [SEP] [SEP] [EOS]"),  # nothing to take
        ("4k3/8/8/8/3pP3/8/8/4K3 b - e3 0 1", "b-move [SEP] [SEP] ep e3 [EOS]"),
        ("r3k3/8/8/8/8/8/8/4K2R w KQkq - 0 1", "w-move [SEP] C-K C-q [SEP] [EOS]"),
    ],
)
def test_only_rights_that_exist_are_written(fen, tail):
    assert spell(encode_board(chess.Board(fen))).endswith(tail)


def test_a_33rd_piece_is_refused():
    with pytest.raises(ChessexpError, match="33 pieces"):
        encode_board(chess.Board("rnbqkbnr/pppppppp/8/8/4Q3/8/PPPPPPPP/RNBQKBNR w - - 0 1"))


@pytest.mark.parametrize(
    ("uci", "index", "tokens"),
    [("c7c5", 3234, "c7 c5 [EOS]"), ("e1g1", 262, "e1 g1 [EOS]"), ("b2a1r", 8768, "b2 a1 =R")],
)
def test_a_move_has_a_fixed_index_and_three_tokens(uci, index, tokens):
    move = chess.Move.from_uci(uci)
    assert (encode_move(move), spell(move_tokens(move))) == (index, tokens)


def test_every_move_index_survives_the_round_trip():
    assert all(encode_move(decode_move(index)) == index for index in range(MOVE_COUNT))


def test_a_batch_holds_the_last_moves_latest_first_and_zero_for_no_rating():
    board = chess.Board()
    played = [board.push_san(san) for san in ("e4", "c5", "Nf3")]
    positions = encode_positions([board], [(2100, None)])
    assert positions.last_moves.tolist() == [[*map(encode_move, played[::-1]), *[NO_MOVE] * 5]]
    assert positions.ratings.tolist() == [[2100, 0]]
