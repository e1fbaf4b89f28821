import chess
import chess.pgn
import pytest

from chessexp.errors import ChessexpError
from chessexp.serving.web.pasted_games import read_pasted
from tests.support import random_boards

ENDING = "8/8/8/8/8/2k5/p7/4K3 b - - 0 40"


@pytest.mark.parametrize(
    "text",
    [
        "1. e4 e5 2. Nf3",
        "e2e4 e7e5 g1f3",
        "1.e4 e5 2.♘f3 1–0 1. d4",
        '\ufeff[Event "A (big) {one}"]\r\n[Site "x"]\r\n\r\n\r\n1. e4 e5\r\n\r\n2. Nf3 *\r\n',
        '[Event "?"]\r\r1. e4 ; (the king\'s pawn\re5 2. Nf3',
        '[White "Jo \\"Rook\\" [2]"] 1. e4 e5 2. Nf3 [Event "the next game"] 1. d4',
        'Club night (round 2)\n-----\n[Event "?"]\n\n1. e4 e5 2. Nf3',
        '1. e4 e5 2. Nf3\n\n[Event "the next game"]\n\n1. d4',
        "1. e4! {[%clk 0:03:00] 1-0\n\n;)} (1. d4 (1. c4 *) d5) 1... e5 $1 += 2. Nf3 ± 1/2-1/2",
        '% a note\n[Variant "Standard"]\n1. e4 e5 2. Nf3',
        f"{chess.STARTING_FEN} moves e2e4 e7e5 g1f3",
    ],
)
def test_every_spelling_gives_the_first_games_main_line(text):
    assert [move.uci() for move in read_pasted(text).move_stack] == ["e2e4", "e7e5", "g1f3"]


@pytest.mark.parametrize(
    "text", [ENDING, f'  "{ENDING}"\n', f'[FEN "{ENDING}"]', f'[fen "{ENDING}"] *']
)
def test_a_fen_alone_or_in_a_tag_is_the_start(text):
    assert read_pasted(text).fen() == ENDING


def test_nothing_is_the_usual_start():
    assert read_pasted(" \n") == chess.Board()


def test_games_that_python_chess_wrote_are_read_back():
    for board in random_boards(600)[::7]:
        read = read_pasted(str(chess.pgn.Game.from_board(board)))
        assert (read.fen(), read.move_stack) == (board.fen(), board.move_stack)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1. e4 e5 2. Sf3", "'Sf3' is not a move"),
        ("1. e4 e5 2. Ke3", "'Ke3' is illegal"),
        ("1. e4 -- 2. d4", "null move"),
        ("1. e4 (1. d4 e5 2. Nf3", "never closed"),
        ("1. e4 {a comment e5", "'{' is not a move"),
        ("hello", "'hello' is not a move"),
        ('[Variant "Atomic"] 1. e4', "Atomic"),
        ("8/8/8/8/8/8/8/4K3 w - - 0 1", "king is missing"),
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR", "incomplete"),
        pytest.param("e4 " * 40_000, "Paste one game", id="too-long"),
    ],
)
def test_what_cannot_be_read_is_named(text, cause):
    with pytest.raises(ChessexpError, match=cause):
        read_pasted(text)
