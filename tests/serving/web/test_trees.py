"""A pasted game comes back whole, as python-chess reads it."""

import io
import random

import chess
import chess.pgn
import pytest

from chessexp.players.loading import load_player
from chessexp.serving.web.app import create_app
from chessexp.serving.web.second_opinion import SecondOpinion
from tests.serving.serving_support import outline

COMMENTS = [
    "plain",
    "1-0 (or 2. e4); *",
    'a "quote", a \\ and [brackets]',
    "two\nlines",
    "<b>Grünfeld</b> → ♞",
    "[%eval -0.25] [%clk 0:02:59]",
    "[%cal Ge2e4,Rd1h5][%csl Yf7] and words",
]
STARTS = [chess.STARTING_FEN, "r3k2r/1P4P1/8/3pP3/8/8/1p4p1/R3K2R w KQkq d6 0 30"]
STARTS += ["4k3/8/8/8/8/8/p6P/4K2R b K - 3 41"]


@pytest.fixture(scope="module")
def ask():
    client = create_app(load_player("random"), SecondOpinion()).test_client()

    def asked(route, sent, status=200):
        response = client.post(f"/api/{route}", json=sent)
        assert response.status_code == status, response.text
        return response.json

    return asked


def read(text):
    game = chess.pgn.read_game(io.StringIO(text))
    assert game.errors == []
    return game


def random_tree(rng):
    game = chess.pgn.Game.from_board(chess.Board(rng.choice(STARTS)))
    game.headers.update(White='Jo "Rook" \\ Peña', Annotator="<i>", Variant="Standard")
    game.headers["Result"] = rng.choice(["1-0", "0-1", "1/2-1/2", "*"])
    game.comments = rng.sample(COMMENTS, rng.randrange(2))
    nodes = [game]
    for _ in range(rng.randrange(1, 60)):
        parent = rng.choice([nodes[-1], nodes[-1], rng.choice(nodes)])
        if moves := list(parent.board().legal_moves):
            node = parent.add_variation(rng.choice(moves))  # may repeat a sibling's move
            node.comments = rng.sample(COMMENTS, rng.choice([0, 0, 1, 2]))
            node.nags = set(rng.sample([1, 2, 3, 4, 5, 6, 16, 146, 255], rng.choice([0, 0, 1, 2])))
            if node.starts_variation():
                node.starting_comments = rng.sample(COMMENTS, rng.randrange(2))
            nodes.append(node)
    return game


@pytest.mark.slow
def test_a_random_tree_that_is_pasted_and_downloaded_is_the_same_tree(ask):
    rng = random.Random(0)
    for _ in range(60):
        game = random_tree(rng)
        written = ask("pgn", ask("paste", {"text": str(game)}))["pgn"]
        assert outline(read(written)) == outline(game), str(game)


@pytest.mark.parametrize(
    "text",
    [
        "1. e4!? e5?? 2. Nf3! ({Or} $142 2. f4?! exf4 (2... d5 $16) (2... Bc5)) 2... Nc6 *",
        "{Before the first move} 1. e4 e5 *",
        "1. e4 ({only words}) e5 *",
        '[Result "1-0"]\n\n1. e4 e5 0-1',
        '[Result "*"]\n\n1. f3 e5 2. g4 Qh4# *',
        f'[FEN "{chess.STARTING_FEN}"]\n[SetUp "1"]\n[Variant "From Position"]\n\n1. e4 *',
        '[FEN "4k3/8/8/8/4P3/8/8/4K3 b - e3 0 1"]\n[SetUp "1"]\n\n1... Kd7 *',
    ],
)
def test_what_people_write_comes_back(ask, text):
    written = ask("pgn", ask("paste", {"text": text}))["pgn"]
    assert outline(read(written)) == outline(read(text))
    assert written.split()[-1] == text.split()[-1]


def test_results_that_disagree_get_a_note(ask):
    record = ask("paste", {"text": '[Result "1-0"] 1. e4 e5 0-1'})["record"]
    assert (record["result"], record["is_disputed"]) == ("*", True)
    assert "says 1-0, the moves end in 0-1" in record["notes"][0]
    assert ask("paste", {"text": '[Result "*"] 1. e4 e5 0-1'})["record"]["notes"] == []


def test_a_variation_that_cannot_be_played_is_kept_as_a_comment(ask):
    pasted = ask("paste", {"text": "1. e4 (1. d4 -- {threat} 2. c4 (2. e4)) (1. Ke2) e5 *"})
    assert "--, Ke2" in pasted["record"]["notes"][0]
    main, side = read(ask("pgn", pasted)["pgn"]).variations
    assert (main.comments, main.next().san()) == (["Ke2"], "e5")
    assert side.comments == ["-- threat c4 ( e4 )"]


def test_the_moves_that_are_sent_are_the_main_line(ask):
    pasted = ask("paste", {"text": "1. e4 {a} (1. d4 {b} d5 {c}) e5 *"})
    game = read(ask("pgn", pasted | {"moves": ["d2d4"]})["pgn"])
    assert [(node.san(), node.comments) for node in game.mainline()] == [("d4", ["b"])]
    rest = [(node.san(), node.next().san(), node.next().comments) for node in game.variations[1:]]
    assert rest == [("e4", "e5", []), ("d4", "d5", ["c"])]


def test_variations_deeper_than_pythons_stack_come_back(ask):
    moves = ["Nf3", "Nf6", "Ng1", "Ng8"] * 300
    pairs = zip(["h3", "h6"] * 600, moves, strict=True)
    text = "1. " + " ".join(f"{stop} ({move}" for stop, move in pairs) + ")" * 1200 + " *"
    written = ask("pgn", ask("paste", {"text": text}))["pgn"]
    assert written.count("(") == 1200
    assert ask("paste", {"text": written})["tree"] == ask("paste", {"text": text})["tree"]
    assert ask("paste", {"text": "1. e4 " + "(" * 20_000 + ")" * 20_000})["moves"] == ["e2e4"]
    too_long = "1. e4 (" + "Nf3 Nf6 Ng1 Ng8 " * 501 + ")"
    assert "2000 plies" in ask("paste", {"text": too_long}, 400)["error"]
