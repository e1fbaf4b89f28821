import chess
import numpy as np
import pytest
import torch

import chessexp
from chessexp.notation.clocks import Clocks
from chessexp.players.forecast import MAX_PLIES, Line, forecast
from chessexp.players.network import NetworkPlayer
from tests.players.player_support import LikingNetwork
from tests.support import random_boards

HEAD = [0.5, 0.2, 0.3]
BACK_RANK = "r4k2/3b1ppp/1Rp5/2P5/2pPp3/4P3/5PPP/R5K1 b - - 0 30"  # Rxa1+ Rb1 Rxb1#


class Forecasting(LikingNetwork):
    def outcome_log_probs(self, positions):
        return torch.tensor(HEAD).log().expand(len(positions.tokens), 3)


def outcomes(fen, **likes):
    [chances] = NetworkPlayer(Forecasting(**likes)).outcomes([chess.Board(fen)])
    return chances


@pytest.mark.parametrize("moves", [[], ["Rxa1+"], ["Rxa1+", "Rb1"]])
def test_the_shipped_model_sees_a_mate_in_two(moves):
    board = chess.Board(BACK_RANK)
    for move in moves:
        board.push_san(move)
    [(loss, _, win)] = chessexp.load("pretrained").outcomes([board], [(1250, 1250)])
    assert (win if board.turn == chess.BLACK else loss) > 0.95


def test_without_a_likely_move_it_is_the_heads_estimate():
    assert outcomes(chess.STARTING_FEN) == pytest.approx(HEAD)


def test_a_likely_move_counts_by_the_opponents_estimate():
    half = np.log(19)  # as likely as the other nineteen together
    assert outcomes(chess.STARTING_FEN, e2e4=half) == pytest.approx([0.4, 0.2, 0.4])


@pytest.mark.parametrize(
    ("move", "result"), [("f1f8", [0, 0, 1]), ("f1f7", [0, 1, 0])], ids=["mate", "stalemate"]
)
def test_a_finished_game_counts_by_its_result(move, result):
    assert outcomes("7k/8/6K1/8/8/8/8/5Q2 w - - 0 1", **{move: 50}) == pytest.approx(result)


def test_a_mate_that_nobody_would_play_counts_for_nothing():
    assert outcomes("7k/8/6K1/8/8/8/8/5Q2 w - - 0 1", f1f8=-30) == pytest.approx(HEAD)


def test_each_ply_has_its_own_movers_rating_and_clock_and_the_whole_game():
    seen = []

    def evaluate(lines):
        seen.extend(lines)
        return [({next(iter(line.board.legal_moves)): 1.0}, HEAD) for line in lines]

    board = chess.Board()
    board.push_san("e4")
    forecast([Line(board, (1000, 2000), Clocks(60, 50, 180, 2), 0)], evaluate)
    assert [len(line.board.move_stack) for line in seen] == list(range(1, MAX_PLIES + 2))
    for line in seen:
        expected = (1000, 60) if line.board.turn == chess.BLACK else (2000, 50)
        assert (line.ratings[0], line.clocks.clock) == expected
    assert len(board.move_stack) == 1


def test_a_forecast_sums_to_one_and_does_not_depend_on_the_other_boards():
    player, boards = chessexp.load("pretrained"), random_boards(12)
    together = np.array(player.outcomes(boards))
    assert np.allclose(together.sum(1), 1)
    assert together.min() >= 0
    assert np.allclose(together, [player.outcomes([board])[0] for board in boards], atol=1e-4)
    assert not np.allclose(together, player.head_outcomes(boards), atol=1e-2)
