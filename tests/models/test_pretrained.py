"""The shipped model, on positions whose right answers any player knows."""

import chess
import pytest

import chessexp
from chessexp.config.compose import compose_config, resolve
from chessexp.evaluation.matches.playing import play_match
from chessexp.models.model_file import PRETRAINED_PATH, load_model
from chessexp.models.registry import setting_defaults
from chessexp.notation.parsing import play_moves


@pytest.fixture(scope="module")
def player():
    return chessexp.load("pretrained")


def test_it_is_small_and_is_what_its_experiment_describes():
    assert PRETRAINED_PATH.stat().st_size < 12_000_000
    config = resolve(compose_config(["experiment=pretrained"]))
    stored = load_model(PRETRAINED_PATH)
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


def test_it_crushes_a_random_mover(player):
    assert play_match(player, chessexp.load("random"), 10).to_json()["score"] >= 0.9
