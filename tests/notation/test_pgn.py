"""The one grammar: typed moves, the pure-Python reader and `prepare` agree."""

import io
import random

import chess
import chess.pgn
import pytest

from chessexp.notation.parsing import parse_move, play_moves, tokenize
from chessexp.notation.pgn import split_games
from chessexp.notation.text import decode
from tests.datamodules.pgn_support import read_text

LINE = "1. e4 d5 2. exd5 c5 3. dxc6 e6 4. cxb7 Nf6 5. bxa8=Q Be7 6. Nf3 O-O"


@pytest.mark.parametrize(
    ("standard", "written"),
    [
        *(("exd5", x) for x in ("e4:d5", "e4×d5", "Pe4xd5", "ed5", "E4D5", "exd5+-")),
        *(("dxc6", x) for x in ("dxc6ep", "dxc6e.p.", "dxc6 e.p.", "d5c6")),
        *(("bxa8=Q", x) for x in ("bxa8Q", "bxa8(Q)", "bxa8/Q", "b7a8q", "♙b7xa8=♕")),
        *(("Nf3", x) for x in ("nf3", "Nf3 N", "♘f3", "♘\ufe0eg1–f3", "Nf3 (6. a3 a6) ⩲")),
        *(("O-O", x) for x in ("Ke8-g8", "o-o", "OO", "e8h8", "6... 0-0")),
    ],
)
def test_every_reader_takes_the_same_spellings(tmp_path, standard, written):
    expected = list(chess.pgn.read_game(io.StringIO(LINE)).mainline_moves())
    text = LINE.replace(standard, written)
    assert play_moves(chess.Board(), text).move_stack == expected
    assert next(split_games(text)).read_main_line()[1] == expected
    assert [game.moves for game in read_text(tmp_path, text)[0]] == [expected]


def test_games_without_tags_or_results_are_told_apart():
    games = split_games("1. c4 c5 2. g3\n\n1. Nf3 d5\n")
    assert [len(game.read_main_line()[1]) for game in games] == [3, 2]


@pytest.mark.parametrize("seed", range(5))
def test_the_tokens_rebuild_a_tree_that_python_chess_wrote(seed):
    rng, nodes = random.Random(seed), [chess.pgn.Game()]
    for _ in range(40):
        parent = rng.choice(nodes[-4:])
        move = rng.choice(list(parent.board().legal_moves))
        nodes.append(parent.add_variation(move, nags=rng.choice([[], [1], [6, 16]])))
        nodes[-1].comments = rng.choice([[], ["1-0 (they say); [%eval 0.3]"]])
    (written,) = split_games(str(nodes[0]))
    root = node = chess.pgn.Game()
    branches = []
    for kind, text in tokenize(written.movetext):
        if kind == "move":
            node = node.add_variation(parse_move(node.board(), text))
        elif kind == "nag":
            node.nags.add(int(text[1:]))
        elif kind == "comment":
            node.comments.append(text.strip())
        elif kind == "open":
            branches.append(node)
            node = node.parent
        else:
            assert kind == "close"
            node = branches.pop()
    assert str(root) == str(nodes[0])


def test_each_line_of_a_joined_file_keeps_its_own_letters():
    rng = random.Random(0)
    for _ in range(300):
        western = "".join(rng.choices(["Åsa", "Peña", "ü", "Strauß ", " ½–½", "1…"], k=3))
        anything = "".join(rng.choices("e4 ♘♞⩲±∞½ИвÃ王ć", k=rng.randint(1, 30)))
        data = (
            f"{western}\r".encode("cp1252")
            + f"{anything}\n".encode("utf-8-sig")
            + anything.encode()
        )
        assert decode(data) == f"{western}\n{anything}\n{anything}"
