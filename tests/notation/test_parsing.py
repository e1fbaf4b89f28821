import random

import chess
import pytest

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import parse_fen, play_moves
from tests.support import random_boards

START = chess.STARTING_BOARD_FEN
CHESS960 = "bqnbrkrn/pppppppp/8/8/8/8/PPPPPPPP/BQNBRKRN"


@pytest.mark.parametrize(
    "text",
    [
        f"{START} w KQkq -",
        f"{START} w KQkq - 0",
        f"{START} w KQkq - 0 0",
        f'  "{START}   w\tKQkq - 0 1"\r\n',
        f"“{START} W KQkq – 0 1”",
        f"{START} w HAha - 0 1",
        f"{START} w kqKQ - 0 1;",
        f'{START} w KQkq - bm e4; id "start";',
        f"{START} w KQkq - 0 1 bm e4;",
        f"{START}_w_KQkq_-_0_1",
        f"{START}%20w%20KQkq%20-%200%201",
        "startpos",
    ],
)
def test_every_spelling_of_the_start_is_the_start(text):
    assert parse_fen(text).fen() == chess.STARTING_FEN


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("r3k3/8/8/8/8/8/8/4K2R w KQkq -", "r3k3/8/8/8/8/8/8/4K2R w Kq -"),
        ("r3k2r/8/8/8/8/8/8/R4RK1 w KQkq -", "r3k2r/8/8/8/8/8/8/R4RK1 w kq -"),
        ("4k3/8/8/3P4/8/8/8/4K3 w - e6", "4k3/8/8/3P4/8/8/8/4K3 w - -"),
        ("4k3/8/8/8/4P3/8/8/4K3 b - e3", "4k3/8/8/8/4P3/8/8/4K3 b - -"),
        ("4k3/8/8/3Pp3/8/8/8/4K3 w - e6", "4k3/8/8/3Pp3/8/8/8/4K3 w - e6"),
    ],
)
def test_only_impossible_rights_are_dropped(typed, meant):
    board = parse_fen(typed)
    assert board.epd(en_passant="fen") == meant
    assert board.is_valid()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "incomplete"),
        (START, "incomplete"),
        (f"{START} w", "incomplete"),
        (f"{START} x KQkq - 0 1", "turn"),
        (f"{START} w KQkq z9 0 1", "en passant"),
        (f"{START} w KQkq - 0 1 7", "more parts"),
        ("8/8/8 w - - 0 1", "8 rows"),
        (f"{CHESS960} w GEge - 0 1", "Chess960"),
        (f"{CHESS960} w KQkq - 0 1", "Chess960"),
        ("8/8/8/8/8/8/8/4K3 w - - 0 1", "king is missing"),
        ("4k3/8/8/8/8/8/8/K3R3 w - - 0 1", "not to move is in check"),
        ("P3k3/8/8/8/8/8/8/4K3 w - - 0 1", "pawn stands"),
        ("rnbqkbnr/pppppppp/8/8/8/N7/PPPPPPPP/RNBQKBNR w - - 0 1", "32 pieces"),
        ("8/" * 1000, "characters"),
    ],
)
def test_a_bad_fen_is_refused_with_its_reason(text, reason):
    with pytest.raises(ChessexpError, match=reason):
        parse_fen(text)


def test_real_positions_survive_and_mangled_ones_are_valid_or_refused():
    rng = random.Random(0)
    for board in random_boards(1500):
        fen = board.fen()
        assert parse_fen(fen).fen() == fen
        cut = rng.randrange(len(fen))
        try:
            mangled = parse_fen(fen[:cut] + rng.choice("Kkp/ -18é~;") + fen[cut + 1 :])
        except ChessexpError:
            continue
        assert mangled.is_valid()


@pytest.mark.parametrize(
    "text",
    [
        "e4 e5 Nf3 Nc6 Bb5 a6 O-O",
        "1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. 0-0 *",
        "1.e4 1...e5 2.♘f3 ♞c6 3.Bb5!? {Spanish} 3… a6 $1 4.o-o 1/2-1/2",
        "e2e4,e7e5, g1f3 b8c6 f1b5 a7a6 e1g1",
        "E2E4 e7-e5 nf3 Nb8-c6 Bb5 a6 e1h1",
        "E2E4 E7E5 G1F3 B8C6 F1B5 A7A6 E1G1",
        "'1 e4 e5\n2 Nf3 Nc6\n3 Bb5 a6\n4 O–O'",
    ],
)
def test_every_spelling_of_a_line_gives_its_moves(text):
    played = " ".join(move.uci() for move in play_moves(chess.Board(), text).move_stack)
    assert played == "e2e4 e7e5 g1f3 b8c6 f1b5 a7a6 e1g1"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("e4 e4", "'e4' is illegal"),
        ("e4 hello", "'hello' is not a move"),
        ("e4 --", "null move"),
        ("Nf3 a6 d3 a5 Nd2", "ambiguous"),
    ],
)
def test_a_bad_move_is_named_and_leaves_the_board_alone(text, reason):
    board = chess.Board()
    with pytest.raises(ChessexpError, match=reason):
        play_moves(board, text)
    assert not board.move_stack
