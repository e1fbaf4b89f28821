"""What a review says of each move, and what it does with a PGN's ratings and clocks."""

import io
from contextlib import closing

import chess
import chess.pgn
import pytest

from chessexp.notation.clocks import pgn_clocks
from chessexp.players.base import Player
from chessexp.players.loading import load_player
from chessexp.serving.web import second_opinion
from chessexp.serving.web.app import create_app
from chessexp.serving.web.second_opinion import REVIEW_NODES, Referee
from tests.serving.serving_support import replay

pytestmark = [pytest.mark.engine, pytest.mark.slow]

GAME = """[WhiteElo "1,250"] [BlackElo "1100?"] [TimeControl "180+2"]

1. e4 {[%clk 0:03:00]} e5 {[%clk 0:02:59]} 2. Bc4 {[%clk 0:02:55]} Nc6 {[%clk 0:02:40]}
3. Qh5 Nf6 {[%clk 0:01:05]} 4. Qxf7# {[%clk 0:02:49]} 1-0"""


class Scripted(Player):
    """Plays 3...Nf6 as often as `blunders` says for its rating, and otherwise `instead`."""

    name, has_policy = "scripted", True

    def __init__(self, blunders=lambda rating: 0.5, instead="g6"):
        self.blunders, self.instead, self.told = blunders, instead, {}

    def moves(self, boards, ratings=None, clocks=None):
        raise AssertionError("a review plays no move")

    def policies(self, boards, ratings=None, clocks=None):
        if clocks:
            self.told[boards[0].ply()] = ratings, clocks[0]
        return [self._policy(board, own) for board, (own, _) in zip(boards, ratings, strict=True)]

    def _policy(self, board, rating):
        if board.ply() != 5:
            first, second, *_ = board.legal_moves
            return {first: rating / 4000, second: 1 - rating / 4000}
        share = self.blunders(rating)
        return {board.parse_san("Nf6"): share, board.parse_san(self.instead): 1 - share}


@pytest.fixture(scope="module")
def review():
    def reviewed(player, text=GAME, **part):
        client = create_app(player, stockfish).test_client()
        game = client.post("/api/paste", json={"text": text}).json
        return client.post("/api/review", json=game | {"shown": 0} | part).json

    with (
        closing(second_opinion.SecondOpinion()) as stockfish,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(second_opinion, "REVIEW_NODES", 3000)
        yield reviewed


def test_the_model_is_told_the_pgns_ratings_and_clocks(review):
    player = Scripted()
    review(player)
    expected = pgn_clocks(chess.pgn.read_game(io.StringIO(GAME.replace("] [", "]\n["))))
    assert [player.told[ply][1] for ply in range(7)] == expected
    assert expected[5][:4] == (160, None, 180, 2)
    assert player.told[5][0] == [(1100 + step, 1250 + step) for step in range(0, 801, 200)]


@pytest.mark.parametrize(
    ("tags", "ratings"), [("", [1500, 1500]), ('[BlackElo "900"] [WhiteElo "?"]', [900, 900])]
)
def test_a_missing_rating_is_the_opponents_or_assumed(review, tags, ratings):
    moves = review(Scripted(), f"{tags} 1. e4 e5")["moves"]
    assert [move["likelihoods"][0]["rating"] for move in moves] == ratings


@pytest.mark.parametrize(
    ("own", "stronger", "instead", "claim"),
    [
        (0.26, 0.17, "g6", "avoid"),
        (0.26, 0.17, "a6", "avoid"),  # even if their likeliest move is no better
        (0.012, 0.0119, "g6", "miss"),
        (0.4, 0.38, "g6", "miss"),
        (0.4, 0.45, "g6", "miss"),
        (0.9, 0.6, "g6", "miss"),
        (0.004, 0.001, "g6", "rare"),
    ],
)
def test_stronger_players_avoid_a_mistake_only_if_its_likelihood_clearly_falls(
    review, own, stronger, instead, claim
):
    player = Scripted(lambda rating: own if rating < 1500 else stronger, instead)
    blunder, mate = review(player, shown=5)["moves"]
    assert (blunder["san"], blunder["verdict"]["judgement"]) == ("Nf6", "blunder")
    assert (blunder["verdict"]["score"], mate["verdict"]["score"]) == ("#1", "1-0")
    worth = blunder["verdict"]["win_percent_lost"]
    assert blunder["lesson"] == {"own": own, "stronger": stronger, "claim": claim, "worth": worth}
    assert mate["lesson"] is None


def test_a_sacrifice_is_judged_knowing_what_followed():
    # Morphy's 15. Bxd7+ at the Opera, which rests on giving up the queen.
    board = chess.Board("4kb1r/p2r1ppp/4qn2/1B2p1B1/4P3/1Q6/PPP2PPP/2KR4 w k - 2 15")
    move, *sequel = replay(["Bxd7+", "Nxd7", "Qb8+", "Nxb8", "Rd8#"], board.fen()).move_stack
    with closing(Referee(REVIEW_NODES)) as referee:
        verdict = referee.verdict(board, move, sequel)
    assert (verdict["judgement"], verdict["win_percent"] > 85) == (None, True)


def test_parts_add_up_to_the_whole_and_strength_or_search_changes_nothing(review):
    whole = review(load_player("pretrained:1"), count=4)["moves"]
    searching = load_player("pretrained:1@nodes=8")
    parts = [review(searching, shown=shown, count=2)["moves"] for shown in (0, 2)]
    for alone, in_part in zip(whole, parts[0] + parts[1], strict=True):
        assert in_part.pop("forecast") == pytest.approx(alone.pop("forecast"), abs=1e-5)
        assert in_part == alone
    assert searching.nodes == 8


@pytest.mark.parametrize("name", ["random", "minimax:1"])
def test_a_player_that_reads_no_ratings_leaves_only_verdicts(review, name):
    answer = review(load_player(name), shown=5, count=1)
    [move] = answer["moves"]
    assert "cannot say how likely" in answer["missing"]["model"]
    assert (move["verdict"]["judgement"], "likelihoods" in move) == ("blunder", False)
