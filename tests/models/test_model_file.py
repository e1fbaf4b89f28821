import json
import pickle
from pathlib import Path

import chess
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import chessexp
from chessexp.errors import ChessexpError
from chessexp.models.model_file import MODEL_FILE, load_model, save_model
from tests.models.model_support import SETTINGS, random_batch, scrambled
from tests.support import random_boards

POSITIONS, _, LEGAL = random_batch(random_boards(20))
GOLDEN = Path(__file__).parent / "golden"
ANSWERS = json.loads((GOLDEN / "answers.json").read_text())


@pytest.fixture
def path(tmp_path):
    save_model(
        tmp_path / MODEL_FILE, scrambled("squares"), SETTINGS["squares"], training={"seed": 3}
    )
    return tmp_path / MODEL_FILE


def rewrite_metadata(path, **changes):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(weights, path, {**metadata, **changes})


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize(("half", "tolerance"), [(False, 0), (True, 0.02)])
def test_the_file_alone_rebuilds_the_model(tmp_path, kind, half, tolerance):
    network = scrambled(kind)
    save_model(tmp_path / "sent.safetensors", network, SETTINGS[kind], half=half)
    stored = load_model(tmp_path / "sent.safetensors")
    assert stored.settings == SETTINGS[kind]
    expected = network.log_probs(POSITIONS, LEGAL)
    found = stored.network.log_probs(POSITIONS, LEGAL)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


def test_a_run_folder_stands_for_its_model(path):
    assert load_model(path.parent).training == {"seed": 3}


def test_loading_leaves_the_random_state_alone(path):
    state = torch.get_rng_state()
    load_model(path)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut-off"),
        pytest.param(lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], id="one-bit"),
        pytest.param(lambda data: pickle.dumps({"weights": 1}), id="pickle"),
    ],
)
def test_a_damaged_file_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ChessexpError, match="damaged or is not a chessexp model"):
        load_model(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": "2"}, "format version 2.*Upgrade"),
        ({"architecture": "os:system"}, "No architecture is registered"),
        ({"architecture": "decoder"}, "damaged"),
        ({"settings": "[1"}, "damaged"),
        ({"settings": json.dumps({"width": 10**6, "layers": 2, "heads": 2})}, "larger network"),
    ],
)
def test_metadata_that_cannot_be_honoured_is_refused(path, changes, message):
    rewrite_metadata(path, **changes)
    with pytest.raises(ChessexpError, match=message):
        load_model(path)


def test_another_programs_weights_are_refused(path):
    save_file({"weight": torch.ones(2)}, path)
    with pytest.raises(ChessexpError, match="no format version"):
        load_model(path)


def test_an_unfinished_run_says_so(tmp_path):
    with pytest.raises(ChessexpError, match="finished run"):
        load_model(tmp_path)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_released_file_gives_the_answers_that_it_gave_then(name):
    player = chessexp.load(GOLDEN / name, rating=1900, play_for="win")
    board = chess.Board()
    # En passant on offer, then promotions, then Black to move.
    for moves, answers in zip(
        ["e4 d5 e5 f5", "exf6 Nc6 fxg7 Bf5", "Nf3"], ANSWERS[name], strict=True
    ):
        for move in moves.split():
            board.push_san(move)
        policy = player.policy(board)
        found = {move: policy[chess.Move.from_uci(move)] for move in answers}
        assert found == pytest.approx(answers, abs=1e-5)
