import json
import pickle
import subprocess
import sys
from pathlib import Path

import chess
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import chessexp
from chessexp.errors import ChessexpError
from chessexp.models.model_file import MODEL_FILE, load_model, save_model
from chessexp.models.registry import BUILT_IN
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
@pytest.mark.slow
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


LOAD_UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model
for path in sys.argv[1:]:
    try:
        load_model(path)
    except ChessexpError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or torch.version.cuda, reason="CUDA maps over 2 GB")
def test_a_small_file_that_claims_a_huge_network_is_refused_within_2_gb(tmp_path):
    decoy = torch.nn.ParameterList([torch.zeros(0, 20_000), torch.zeros(2000)])
    claims = [{"name": name, "width": 20_000} for name in BUILT_IN]
    claims += [{"mlp_ratio": 1e8}, {"layers": 10**9}, {"width": 10**7, "heads": 10**7}]
    paths = [tmp_path / f"{number}.safetensors" for number in range(len(claims))]
    for path, claim in zip(paths, claims, strict=True):
        save_model(path, decoy, SETTINGS["decoder"] | claim)
        assert path.stat().st_size < 10_000
    command = [sys.executable, "-c", LOAD_UNDER_A_CAP, *paths]
    errors = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert errors.count("a larger network than its weights") == len(claims), errors


class Unusual(torch.nn.Module):
    loss = log_probs = print

    def __init__(self, layers, table):
        super().__init__()
        self.shared = torch.nn.Linear(2, 2)  # for all its layers
        self.register_buffer("table", torch.empty(table), persistent=False)
        if not table:
            self.scale = torch.ones(()).item()  # which the meta device cannot do


@pytest.mark.parametrize("table", [0, 1 << 26])
def test_a_users_network_need_not_look_like_its_weights(tmp_path, monkeypatch, table):
    monkeypatch.setitem(BUILT_IN, "unusual", f"{__name__}:Unusual")
    network = Unusual(layers=50, table=table)
    save_model(tmp_path / MODEL_FILE, network, {"name": "unusual", "layers": 50, "table": table})
    assert torch.equal(load_model(tmp_path).network.shared.weight, network.shared.weight)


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
