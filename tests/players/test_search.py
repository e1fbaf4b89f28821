"""The tree search. The shipped network guides it, or one that knows nothing of chess."""

import random

import chess
import numpy as np
import pytest

import chessexp
from chessexp.errors import ChessexpError
from chessexp.notation.arrays import Outcome
from chessexp.notation.moves import NO_MOVE, encode_move
from chessexp.notation.parsing import play_moves
from chessexp.players.backends import Backend
from chessexp.players.base import Clocks
from chessexp.players.endings import may_give_check, plies_to_mate, tablebase
from chessexp.players.network import NetworkPlayer
from tests.support import random_boards


class Clueless(Backend):
    """Likes one move, forecasts nothing, and keeps what it was shown."""

    needs_history = False

    def __init__(self, liked="a1a1", columns=(), forecasts=True):
        self.liked = encode_move(chess.Move(*map(chess.parse_square, (liked[:2], liked[2:]))))
        self.columns, self.forecasts, self.seen = columns, forecasts, []

    def log_probs(self, arrays, legal_moves):
        self.seen.append(arrays)
        return np.where(legal_moves == NO_MOVE, -np.inf, 4.0 * (legal_moves == self.liked))

    def outcome_log_probs(self, arrays):
        return np.log(np.full((len(arrays["tokens"]), 3), 1 / 3)) if self.forecasts else None

    think_log_probs = use_threads = in_torch = None


@pytest.mark.parametrize("nodes", [2, 8, 60])
@pytest.mark.parametrize(
    ("fen", "moves", "liked"),
    [
        pytest.param(
            "7k/8/6K1/8/8/8/P7/5Q2 b - - 0 1", "Kg8 a3 Kh8 a4 Kg8 a5 Kh8", "f1f7", id="mate"
        ),
        pytest.param("7k/8/8/8/8/8/P7/K4Q2 w - - 0 1", "", "f1f7", id="stalemate"),
        pytest.param("7k/8/8/8/8/8/P7/RK6 w - - 0 1", "Kb2 Kg8 Kb1 Kh8", "b1b2", id="repetition"),
    ],
)
def test_a_winning_side_passes_over_the_draw_that_the_network_likes(fen, moves, liked, nodes):
    board = play_moves(chess.Board(fen), moves)
    assert NetworkPlayer(Clueless(liked), avoid_repetition=False).move(board).uci() == liked
    assert NetworkPlayer(Clueless(liked), nodes=nodes).move(board).uci() != liked


def test_it_resets_the_fifty_move_count_when_ahead_and_lets_it_run_out_when_behind():
    ahead = chess.Board("7k/8/8/8/8/8/P7/RK6 w - - 99 80")
    assert ahead.is_zeroing(NetworkPlayer(Clueless("b1b2"), nodes=40).move(ahead))
    behind = chess.Board("7k/7p/8/8/8/8/P7/RK6 b - - 99 80")
    assert not behind.is_zeroing(NetworkPlayer(Clueless(), nodes=40).move(behind))


def test_it_finds_a_mate_in_two_and_sees_one_coming():
    board = chess.Board("kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1")
    policy = NetworkPlayer(Clueless(), nodes=1500).policy(board)
    assert policy[board.parse_san("Ra6")] == 1
    board = play_moves(chess.Board(), "f3 e5")
    assert NetworkPlayer(Clueless("g2g4"), nodes=100).policy(board)[board.parse_san("g4")] == 0


def test_no_check_is_ruled_out_unseen():
    special = ["5k2/8/8/8/8/8/8/4K2R w K - 0 1", "8/8/8/R2pP2k/8/8/8/4K3 w - d6 0 2"]
    boards = [*random_boards(600), *map(chess.Board, special)]
    moves = [(board, move) for board in boards for move in board.legal_moves]
    ruled_out = [each for each in moves if not may_give_check(*each)]
    assert len(ruled_out) > len(moves) / 2
    assert not any(board.gives_check(move) for board, move in ruled_out)


def test_the_shipped_network_plays_a_sacrifice_that_mates():
    board = chess.Board("r1b2k1r/ppp1bppp/8/1B1Q4/5q2/2P5/PPP2PPP/R3R1K1 w - - 1 1")
    assert board.san(chessexp.load("pretrained:1@nodes=200").move(board)) == "Qd8+"


def test_a_search_ignores_its_batch_and_leaves_the_boards_alone():
    boards = random_boards(600)[::60]
    before = [(board.fen(), list(board.move_stack)) for board in boards]
    player = NetworkPlayer(Clueless(), nodes=40)
    for board, policy in zip(boards, player.policies(boards), strict=True):
        assert set(policy) == set(board.legal_moves)
        assert sum(policy.values()) == pytest.approx(1)
        assert policy == pytest.approx(player.policy(board))
    assert before == [(board.fen(), board.move_stack) for board in boards]


def test_leaves_come_in_batches_within_the_budget_with_each_sides_rating_and_clock():
    backend = Clueless(columns=("clock", "ply"))
    player = NetworkPlayer(backend, nodes=100)
    player.policies([chess.Board()], [(2000, 1000)], [Clocks(60, 30, 60, 2)])
    sizes = [len(arrays["tokens"]) for arrays in backend.seen]
    assert sum(sizes) == 100
    assert max(sizes) > 1
    for arrays in backend.seen:
        is_white = arrays["column_ply"] % 2 == 0
        assert (arrays["ratings"][:, 0] == np.where(is_white, 2000, 1000)).all()
        assert (arrays["column_clock"] == np.where(is_white, 60, 30)).all()


def test_the_outcome_to_play_for_guides_every_root_and_no_forecast():
    backend = Clueless()
    backend.largest_batch = 1
    NetworkPlayer(backend, nodes=2, play_for="win").moves([chess.Board()] * 3)
    told = [int(arrays["outcome"][0]) for arrays in backend.seen]
    assert told == [Outcome.UNKNOWN, Outcome.WIN] * 3 + [Outcome.UNKNOWN] * 3


def test_a_search_is_recorded_and_needs_an_outcome_head():
    assert chessexp.load("pretrained@nodes=8").describe()["nodes"] == 8
    assert "nodes" not in chessexp.load("pretrained").describe()
    with pytest.raises(ChessexpError, match="no outcome head"):
        NetworkPlayer(Clueless(forecasts=False), nodes=8)


@pytest.mark.parametrize("spec", ["pretrained@nodes=0", "pretrained@nodes=1e3", "random@nodes=8"])
def test_impossible_nodes_are_refused(spec):
    with pytest.raises(ChessexpError, match="nodes"):
        chessexp.load(spec)


def test_the_longest_basic_mates_are_the_known_ten_and_sixteen_moves():
    assert [(tablebase(kind)[1].max() + 1) // 2 for kind in (chess.QUEEN, chess.ROOK)] == [10, 16]


def test_each_distance_to_mate_follows_from_those_after_the_legal_moves():
    rng, checked = random.Random(0), 0
    while checked < 400:
        board = chess.Board.empty()
        board.turn, piece = rng.choice(chess.COLORS), rng.choice("QRqr")
        for symbol, square in zip("Kk" + piece, rng.sample(chess.SQUARES, 3), strict=True):
            board.set_piece_at(square, chess.Piece.from_symbol(symbol))
        if not board.is_valid():
            continue
        checked, after = checked + 1, []
        for move in list(board.legal_moves):
            board.push(move)
            after.append(plies_to_mate(board))
            board.pop()
        if not after:
            expected = 0 if board.is_checkmate() else None
        elif board.turn == piece.isupper():
            expected = 1 + min(plies for plies in after if plies is not None)
        else:
            expected = None if None in after else 1 + max(after)
        assert plies_to_mate(board) == expected, board.fen()


@pytest.mark.parametrize("piece", "QR")
@pytest.mark.engine
def test_it_mates_a_bare_king_that_stockfish_defends(piece):
    board = chess.Board(f"8/8/8/4k3/8/8/8/3{piece}K3 w - - 0 1")
    player = chessexp.load("pretrained@nodes=16")
    with chessexp.load("uci:stockfish", engine_seconds=0.01) as defender:
        while not board.is_game_over(claim_draw=True):
            board.push((player if board.turn else defender).move(board))
    assert board.is_checkmate()
