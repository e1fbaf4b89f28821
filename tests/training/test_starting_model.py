import chess
import pytest
import torch

from chessexp.config.compose import load_config
from chessexp.errors import ChessexpError
from chessexp.models.model_file import save_model
from chessexp.notation.clocks import Clocks
from chessexp.training.starting_model import starting_model
from tests.encoding_support import encode_move_lists, encode_positions
from tests.models.model_support import SETTINGS, random_batch, scrambled

CASTLING = "r3k2r/8/8/8/8/8/8/R3K2R b KQkq - 0 1"


def started(folder, *overrides):
    typed = [f"init_from={folder}", *overrides]
    config, network = starting_model(load_config(typed))
    assert starting_model(config).config == config
    return config.model.to_dict(), network


def test_trained_weights_can_be_given_the_clock_and_play_as_before(tmp_path):
    trained, board = scrambled("squares"), chess.Board()
    save_model(tmp_path / "model.safetensors", trained, SETTINGS["squares"])
    assert started(tmp_path, "model=squares", "model.clock=false")[1].clock_input is None
    timed = "model=squares", "model.clock=true", "model.think_weight=0.5"
    settings, grown = started(tmp_path, *timed)
    positions = encode_positions([board], columns=grown.input_columns, clocks=[Clocks(9, 5, 60, 0)])
    question = positions, encode_move_lists([[*board.legal_moves]])
    assert torch.equal(grown.log_probs(*question), trained.log_probs(*question))
    assert grown.think_log_probs(*question) is not None

    save_model(tmp_path / "model.safetensors", grown, settings)
    with pytest.raises(ChessexpError, match=r"has model\.clock=True, not False"):
        started(tmp_path, "model=squares", "model.clock=false")


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.slow
def test_added_layers_change_no_answer_until_they_have_learnt(kind, tmp_path):
    trained = scrambled(kind)
    save_model(tmp_path / "model.safetensors", trained, SETTINGS[kind])
    settings, deeper = started(tmp_path, "add_layers=3")
    assert settings["layers"] == 5
    positions, targets, legal = random_batch([chess.Board(), chess.Board(CASTLING)])
    assert torch.equal(deeper.log_probs(positions, legal), trained.log_probs(positions, legal))

    deeper.loss(positions, targets).backward()
    top = [weight for name, weight in deeper.named_parameters() if "blocks.4.mlp_out" in name]
    assert top
    assert all(weight.grad.any() for weight in top)


def test_a_stated_depth_counts_the_added_layers(tmp_path):
    save_model(tmp_path / "model.safetensors", scrambled("squares"), SETTINGS["squares"])
    assert started(tmp_path, "add_layers=1", "size.layers=3")[0]["layers"] == 3
    with pytest.raises(ChessexpError, match=r"has model\.layers=2, not 3"):
        started(tmp_path, "size.layers=3")


def test_layers_are_added_to_trained_weights_only():
    with pytest.raises(ChessexpError, match=r"Set init_from, or use size\.layers"):
        starting_model(load_config(["add_layers=1"]))


@pytest.mark.parametrize(
    ("experiment", "start", "added"),
    [
        ("pretrained", "null", 0),
        ("pretrained", "pretrained", 0),
        ("pretrained_3", "null", 0),
        ("pretrained_3", "pretrained", 0),
        ("pretrained_3", "pretrained:1", 2),
    ],
)
@pytest.mark.slow
def test_a_shipped_recipe_reaches_its_depth_from_another_start(experiment, start, added):
    typed = [f"experiment={experiment}", f"init_from={start}"]
    config = starting_model(load_config(typed)).config
    assert (config.add_layers, config.model.to_dict()["layers"]) == (added, 6)
    assert starting_model(config).config == config
