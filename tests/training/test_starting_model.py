import chess
import pytest
import torch

from chessexp.config.compose import compose_config, resolve
from chessexp.config.run_config import RunConfig
from chessexp.errors import ChessexpError
from chessexp.models.model_file import save_model
from chessexp.notation.batches import encode_move_lists, encode_positions
from chessexp.notation.clocks import Clocks
from chessexp.training.starting_model import first_network, with_starting_model
from tests.models.model_support import SETTINGS, scrambled


def started(folder, *overrides):
    typed = [f"init_from={folder}", "model=squares", *overrides]
    config = with_starting_model(RunConfig.of(resolve(compose_config(typed))))
    assert with_starting_model(config) == config
    return config.model.to_dict(), first_network(config.model.to_dict(), config.init_from, seed=1)


def test_trained_weights_can_be_given_the_clock_and_play_as_before(tmp_path):
    trained, board = scrambled("squares"), chess.Board()
    save_model(tmp_path / "model.safetensors", trained, SETTINGS["squares"])
    assert started(tmp_path, "model.clock=false")[1].clock_input is None
    settings, grown = started(tmp_path, "model.clock=true", "model.think_weight=0.5")
    positions = encode_positions([board], columns=grown.input_columns, clocks=[Clocks(9, 5, 60, 0)])
    question = positions, encode_move_lists([[*board.legal_moves]])
    assert torch.equal(grown.log_probs(*question), trained.log_probs(*question))
    assert grown.think_log_probs(*question) is not None

    save_model(tmp_path / "model.safetensors", grown, settings)
    with pytest.raises(ChessexpError, match=r"has model\.clock=True, not False"):
        started(tmp_path, "model.clock=false")
