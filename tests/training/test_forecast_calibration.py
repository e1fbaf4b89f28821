import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from scipy.special import log_softmax, softmax

from chessexp.datamodules.loading.loader import HeldOutBatches
from chessexp.datamodules.loading.selection import forecast_rows
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model
from chessexp.training.forecast_calibration import fit_correction
from tests.support import SAMPLE
from tests.training.training_support import prepare_sample, run

SQUARES = ["model=squares", "trainer.max_steps=10"]


def forecasts_and_results(count, scale, draw_shift):
    random = np.random.default_rng(0)
    logits = random.normal(size=(count, 3))
    truth = softmax(scale * logits + [0, draw_shift, 0], axis=1)
    return log_softmax(logits, axis=1), random.multinomial(1, truth).argmax(1)


@pytest.mark.parametrize("truth", [(1.4, -0.5), (0.6, 0.3), (1.0, 0.0)])
def test_the_fit_finds_the_correction_that_drew_the_results(truth):
    found = fit_correction(*forecasts_and_results(40_000, *truth), games=40_000)
    assert found == pytest.approx(truth, abs=0.04)


def test_one_game_without_a_draw_changes_little():
    log_probs = np.log(np.tile([0.2, 0.3, 0.5], (80, 1)))
    found = fit_correction(log_probs, np.full(80, 2), games=1)
    assert found == pytest.approx((1, 0), abs=0.1)


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    return prepare_sample(tmp_path_factory.mktemp("games") / "shards", 600)


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.slow
def test_the_stored_model_has_the_corrected_forecast_and_nothing_else_new(games, tmp_path, devices):
    more = [
        "calibrate_forecast=true",
        f"trainer.devices={devices}",
        "trainer.val_check_interval=10",
    ]
    found = run(games, tmp_path, *SQUARES, *more)["forecast"]
    after, before = (load_model(tmp_path / f"{n}.safetensors").network for n in ("model", "best"))
    old, new = before.state_dict(), after.state_dict()
    changed = {name for name in new if not torch.equal(old[name], new[name])}
    assert changed == {"outcome_head.weight", "outcome_head.bias"}

    stored = pq.read_table(read_manifest(games).shard_paths("validation"))
    [batch] = HeldOutBatches(forecast_rows([games], None, 10**6, 0), batch_size=10**6)
    results = torch.tensor(stored["outcome"].to_pylist()) + 1
    assert found["games"] == len(set(stored["game_id"].to_pylist()))
    for network, key in ((before, "log_loss_before"), (after, "log_loss")):
        loss = torch.nn.functional.nll_loss(network.outcome_log_probs(batch.positions), results)
        assert loss.item() == pytest.approx(found[key], abs=1e-4)
    assert found["log_loss"] < found["log_loss_before"] - 1e-3


def test_rows_follow_the_mix_and_come_from_every_game(games, tmp_path):
    other = tmp_path / "other"
    settings = {"source": str(SAMPLE), "dir": str(other), "sample_fraction": 0.2, "min_elo": 2000}
    ensure_prepared(settings)
    rows = forecast_rows([games, other], [1, 3], 10**6, 0)
    assert rows.counts[1] == pytest.approx(3 * rows.counts[0], abs=3)

    [few] = HeldOutBatches(forecast_rows([games], None, 100, 0), batch_size=100)
    stored = pq.read_table(read_manifest(games).shard_paths("validation"))
    assert len(few.game_ids) == 100 < len(stored) / 2
    assert len(few.game_ids.unique()) == len(set(stored["game_id"].to_pylist()))


@pytest.mark.parametrize("model", [["model=decoder"], [*SQUARES, "model.outcome_weight=0"]])
def test_a_model_without_a_forecast_is_refused_before_it_trains(games, tmp_path, model):
    with pytest.raises(ChessexpError, match="needs a win/draw/loss head"):
        run(games, tmp_path / "run", *model, "calibrate_forecast=true")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("mix", [[], ["data.mix=[1]"]])
def test_data_without_validation_games_is_refused(tmp_path, mix):
    few = prepare_sample(tmp_path / "few", 3)
    with pytest.raises(ChessexpError, match="needs validation games with results"):
        run(few, tmp_path / "run", *SQUARES, "calibrate_forecast=true", *mix)
