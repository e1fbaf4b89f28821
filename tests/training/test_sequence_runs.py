import pytest
import torch

from chessexp.models.model_file import load_model
from tests.training.training_support import callback, curve, run, same_weights

pytestmark = pytest.mark.slow

SEQUENCE = ("model=sequence", "data.batch_size=64", "data.filter.winner_only=true")
SHORT = ("trainer.max_steps=12", *SEQUENCE)


@pytest.fixture(scope="module")
def undisturbed(shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequence")
    run(shards, folder, *SHORT)
    return folder


def test_a_resumed_run_on_whole_games_is_exact(shards, undisturbed, tmp_path):
    with pytest.raises(Exception, match="crashed on purpose"):
        run(shards, tmp_path, *SHORT, callback("Crash", step=7))
    run(shards, tmp_path, *SHORT)
    assert same_weights(tmp_path, undisturbed)
    assert curve(tmp_path, "positions_seen")[12] == 12 * 64


def test_micro_batches_of_whole_games_give_the_same_run(shards, undisturbed, tmp_path):
    run(shards, tmp_path, *SHORT, "trainer.accumulate_grad_batches=4")
    for name in ("train/loss", "val/loss"):
        assert curve(tmp_path, name) == pytest.approx(curve(undisturbed, name), rel=1e-4)
    weights = [load_model(folder).network.state_dict() for folder in (tmp_path, undisturbed)]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
