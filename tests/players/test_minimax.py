import chess
import pytest

from chessexp.players.baselines import MATE, MinimaxPlayer, evaluate_position
from chessexp.players.material import material, material_balance, positional_balance
from tests.support import random_boards


def test_material_is_counted_for_white():
    board = chess.Board("2bqk3/ppp5/8/8/8/8/PP6/RNB1K2R w - - 0 1")
    assert (material(board, chess.WHITE), material(board, chess.BLACK)) == (18, 15)
    assert evaluate_position(board) == 3
    assert material_balance(board.mirror()) == -3


@pytest.mark.parametrize("seed", range(3))
def test_depth_one_grabs_a_defended_pawn_and_depth_two_does_not(seed):
    board = chess.Board("r1bqkbnr/pppp1ppp/2n5/4p3/4P3/5N2/PPPP1PPP/RNBQKB1R w KQkq - 2 3")
    assert board.san(MinimaxPlayer(1, seed=seed).move(board)) == "Nxe5"
    assert board.san(MinimaxPlayer(2, seed=seed).move(board)) != "Nxe5"


@pytest.mark.parametrize("positional", [False, True])
@pytest.mark.slow
def test_alpha_beta_gives_plain_minimaxs_value_from_far_fewer_nodes(positional):
    nodes = {True: 0, False: 0}
    boards = random_boards(320, seed=1)
    for depth, board in [*((2, b) for b in boards[::16]), (3, boards[12]), (3, boards[150])]:
        searches = {
            prune: MinimaxPlayer(depth, positional=positional, prune=prune).search(board)
            for prune in nodes
        }
        assert searches[True].value == searches[False].value
        for prune, search in searches.items():
            nodes[prune] += search.nodes
    assert nodes[True] < nodes[False] / 4


def test_plain_minimax_visits_every_position():
    assert MinimaxPlayer(3, prune=False).search(chess.Board()).nodes == 1 + 20 + 400 + 8902


@pytest.mark.parametrize("seed", range(4))
def test_the_faster_mate_is_preferred(seed):
    board = chess.Board("7k/8/6K1/8/8/8/8/RR6 w - - 0 1").mirror()  # most moves mate in two
    search = MinimaxPlayer(3, seed=seed).search(board)
    board.push(search.move)
    assert board.is_checkmate()
    assert search.value == -(MATE - 1)


def test_stalemate_is_a_draw_and_not_a_free_piece():
    board = chess.Board("7k/5n2/8/8/8/8/8/K4Q2 w - - 0 1")
    assert board.san(MinimaxPlayer(1).move(board)) != "Qxf7"


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        pytest.param("4k3/8/8/8/8/8/4B3/4K3", "4k3/8/8/8/8/8/8/4KB2", id="development"),
        pytest.param("3qk3/8/8/8/8/8/5PPP/6K1", "3qk3/8/8/8/8/8/5PPP/3K4", id="king-safety"),
        pytest.param("4k3/8/8/8/3N4/8/8/4K3", "4k3/8/8/8/N7/8/8/4K3", id="central-knight"),
        pytest.param("4k3/8/P7/8/8/8/8/4K3", "4k3/8/8/8/P7/8/8/4K3", id="advanced-passer"),
        pytest.param("4k3/7p/8/P7/8/8/8/4K3", "4k3/1p6/8/P7/8/8/8/4K3", id="passed-or-not"),
    ],
)
def test_each_positional_term_points_the_right_way(better, worse):
    assert positional_balance(chess.Board(better)) > positional_balance(chess.Board(worse))


def test_the_evaluation_is_the_same_for_both_colours():
    for board in random_boards(300):
        assert positional_balance(board) == -positional_balance(board.mirror())
