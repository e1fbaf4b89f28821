"""The shipped model, on positions whose right answers any player knows."""

import hashlib

import chess
import pytest

import chessexp
from chessexp.config.compose import compose_config, load_config, resolve
from chessexp.evaluation.matches.playing import play_match
from chessexp.models.model_file import PRETRAINED_PATH, load_model
from chessexp.models.model_paths import pretrained_path
from chessexp.models.registry import setting_defaults
from chessexp.notation.parsing import play_moves
from tests.encoding_support import encode_move_lists, encode_positions


@pytest.fixture(scope="module")
def player():
    return chessexp.load("pretrained")


@pytest.mark.parametrize(
    ("version", "experiment"),
    [(1, "pretrained_1"), (2, "pretrained_2"), (3, "pretrained_3"), (None, "pretrained")],
)
@pytest.mark.slow
def test_it_is_small_and_is_what_its_experiment_describes(version, experiment):
    assert all(path.stat().st_size < 12_000_000 for path in PRETRAINED_PATH.parent.iterdir())
    config = resolve(compose_config([f"experiment={experiment}"]))
    stored = load_model(pretrained_path(version))
    assert setting_defaults(type(stored.network)) | stored.settings == config["model"]
    assert stored.training["positions_seen"] == config["budget"]["positions"]


@pytest.mark.parametrize("with_history", [True, False])
@pytest.mark.parametrize(
    ("moves", "good"),
    [
        pytest.param("e4", {"c5", "e5", "e6", "c6"}, id="opening"),
        pytest.param("e4 e5 Nf3 Nc6 Bb5 a6 Bxc6", {"dxc6", "bxc6"}, id="recapture"),
        pytest.param("e4 e5 Nf3 Qh4", {"Nxh4"}, id="free-queen"),
        pytest.param("e4 e5 Bc4 Nc6 Qh5 Nf6", {"Qxf7#"}, id="mate"),
    ],
)
def test_it_finds_the_obvious_move(player, moves, good, with_history):
    board = play_moves(chess.Board(), moves).copy(stack=with_history)
    assert board.san(player.move(board)) in good


@pytest.mark.slow
def test_it_crushes_a_random_mover(player):
    assert play_match(player, chessexp.load("random"), 10).to_json()["score"] >= 0.9


@pytest.mark.parametrize("own", ["data.source=mine.pgn", "data.dir=mine"])
def test_its_experiment_takes_other_games_in_place_of_its_mix(own):
    data = load_config(["experiment=pretrained", own]).data
    assert (data.mix, data.source or data.dir) == (None, own.partition("=")[2])
    assert not isinstance(data.dir, list)


@pytest.mark.parametrize(
    ("version", "start"),
    enumerate(["6724bafebd5268b0", "d4db6b7ea6ad0ccb", "807e5d3f3bb10c82", "52649590967a3c27"], 1),
)
def test_released_weights_never_change(version, start):
    assert hashlib.sha256(pretrained_path(version).read_bytes()).hexdigest().startswith(start)


def test_a_batch_without_columns_counts_as_untimed(player):
    board = play_moves(chess.Board(), "e4 c5")
    moves, policy = list(board.legal_moves), player.policy(board)
    network = load_model(PRETRAINED_PATH).network
    [log_probs] = network.log_probs(encode_positions([board]), encode_move_lists([moves]))
    assert log_probs.exp().tolist() == pytest.approx([policy[move] for move in moves], abs=1e-4)
