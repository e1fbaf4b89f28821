"""What a user of Lightning and Hydra would type."""

import math
import subprocess
import sys
from pathlib import Path

import chess
import pytest
import torch
from lightning.pytorch import Callback

import chessexp
from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model
from chessexp.training import fitting, trainer_setup
from tests.training.training_support import callback, curve, overrides, run, same_weights

pytestmark = pytest.mark.slow

SQUARES = ["model=squares", "optim=muon", "data.batch_size=256", "trainer.max_steps=6"]
SQUARES += ["checkpoint.every_steps=2", "trainer.val_check_interval=3"]
# No step improves the loss by this much, so the second validation ends the run.
STOPPING = ["callbacks=early_stopping", "callbacks.early_stopping.min_delta=9"]
STOPPING += ["callbacks.early_stopping.patience=1"]


def weights(path):
    return load_model(path).network.state_dict()


@pytest.fixture(scope="module")
def finished(shards, tmp_path_factory):
    return Path(run(shards, tmp_path_factory.mktemp("run"), "checkpoint.keep=9")["folder"])


def test_accumulating_changes_no_result_even_across_a_resume(shards, tmp_path):
    whole, micro_batches, resumed = (
        tmp_path / name for name in ("whole", "micro_batches", "resumed")
    )
    run(shards, whole, *SQUARES)
    run(shards, micro_batches, *SQUARES, "trainer.accumulate_grad_batches=4")
    for step, count in ((3, 4), (5, 2)):  # in the middle of a step, and with other micro-batches
        more = [f"trainer.accumulate_grad_batches={count}", callback("Crash", step=step)]
        with pytest.raises(RuntimeError, match="on purpose"):
            run(shards, resumed, *SQUARES, *more)
    summary = run(shards, resumed, *SQUARES, "trainer.accumulate_grad_batches=4")
    assert (summary["resumed_from_step"], summary["positions_seen"]) == (4, 6 * 256)
    for folder in (micro_batches, resumed):
        torch.testing.assert_close(weights(folder), weights(whole), atol=2e-5, rtol=0)
        for name in ("train/loss", "train/gradient_norm", "val/loss"):
            assert curve(folder, name) == pytest.approx(curve(whole, name), abs=1e-4)


def test_early_stopping_ends_a_run_at_the_same_step_however_it_is_interrupted(shards, tmp_path):
    summary = run(shards, tmp_path / "calm", *STOPPING)
    assert (summary["steps"], summary["positions_seen"]) == (20, 320)
    assert "step 20 of 40" in summary["stopped_early"]
    with pytest.raises(SystemExit):
        run(shards, tmp_path / "run", *STOPPING, callback("Signal", step=10, name="SIGTERM"))
    for _ in range(2):  # the second time as if killed just before the summary
        assert run(shards, tmp_path / "run", *STOPPING, callback("Signal", step=99))["steps"] == 20
        (tmp_path / "run/summary.json").unlink()
    assert same_weights(tmp_path / "calm", tmp_path / "run")


def test_a_metric_that_is_never_logged_is_named(shards, tmp_path):
    with pytest.raises(ChessexpError, match="Did you mean val/loss"):
        run(shards, tmp_path, *STOPPING, "callbacks.early_stopping.monitor=val_loss")


def test_callbacks_see_the_metrics_and_may_log_their_own(shards, tmp_path, monkeypatch):
    seen = {}

    class Reader(Callback):
        def on_validation_epoch_end(self, trainer, pl_module):
            pl_module.log("val/mine", 7.0)

        def on_validation_end(self, trainer, pl_module):
            seen[trainer.global_step] = {k: float(v) for k, v in trainer.callback_metrics.items()}

    monkeypatch.setattr(fitting, "callbacks_of", lambda settings: [Reader()])
    run(shards, tmp_path, "trainer.max_steps=13")
    assert {step: found["val/top1"] for step, found in seen.items()} == pytest.approx(
        curve(tmp_path, "val/top1")
    )
    assert {"train/loss", "train/lr"} <= seen[13].keys()
    assert set(curve(tmp_path, "val/mine").values()) == {7}


def test_the_best_model_is_kept_by_us_and_by_model_checkpoint(shards, tmp_path):
    worst = "{_target_:lightning.pytorch.callbacks.ModelCheckpoint,monitor:val/loss,mode:max}"
    summary = run(shards, tmp_path, "checkpoint.mode=max", f"+callbacks.worst={worst}")
    losses = curve(tmp_path, "val/loss")
    step = max(losses, key=losses.get)
    assert summary["best"] == {"metric": "val/loss", "value": losses[step], "step": step}
    (theirs,) = tmp_path.glob("checkpoints/epoch*.ckpt")
    assert same_weights(tmp_path / "best.safetensors", theirs)
    assert not same_weights(tmp_path / "best.safetensors", tmp_path)


def test_a_checkpoint_plays_and_continues_in_another_folder(finished, shards, tmp_path):
    last, middle = (finished / f"checkpoints/step-000000{step}.ckpt" for step in (40, 20))
    board = chess.Board()
    assert chessexp.load(str(last)).policy(board) == chessexp.load(finished).policy(board)
    assert run(shards, tmp_path / "on", f"ckpt_path={middle}")["resumed_from_step"] == 20
    assert same_weights(finished, tmp_path / "on")
    assert run(shards, finished, f"ckpt_path={middle}")["resumed_from_step"] == 0
    for mistake, message in (("optim.lr=1", "init_from"), ("trainer.max_steps=9", "past")):
        with pytest.raises(ChessexpError, match=message):
            run(shards, tmp_path / "other", f"ckpt_path={middle}", mistake)


def test_a_checkpoint_that_holds_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    torch.save({"chessexp_format_version": 1, "state_dict": Trap()}, tmp_path / "sent.ckpt")
    with pytest.raises(ChessexpError, match="not a chessexp checkpoint"):
        chessexp.load(tmp_path / "sent.ckpt")
    assert not (tmp_path / "sprung").exists()


def test_a_fast_dev_run_leaves_nothing_behind(shards, tmp_path):
    summary = run(shards, tmp_path / "run", "trainer.fast_dev_run=2", "logger=wandb")
    assert (summary["steps"], summary["folder"]) == (2, None)
    assert summary["metrics"]["val/positions"] <= 32
    assert not list(tmp_path.iterdir())


def test_one_batch_can_be_overfitted(finished, shards, tmp_path):
    more = ["trainer.overfit_batches=1", "trainer.limit_val_batches=0", "optim.lr=0.03"]
    summary = run(shards, tmp_path, *more)
    assert summary["metrics"]["train/loss"] < curve(finished, "train/loss")[40] / 3
    assert "val/loss" not in summary["metrics"]


def test_a_time_limit_ends_the_run_and_the_summary_says_so(shards, tmp_path):
    summary = run(shards, tmp_path, "trainer.max_steps=1e9", "trainer.max_time=00:00:00:01")
    assert summary["stopped_early"].startswith("trainer.max_time")
    assert summary["steps"] in curve(tmp_path, "val/loss")


def test_any_optimiser_and_schedule_can_be_named(shards, tmp_path):
    sgd = ["optim._target_=torch.optim.SGD", "+optim.momentum=0.9", "+optim.nesterov=true"]
    cosine = "optim.scheduler._target_=torch.optim.lr_scheduler.CosineAnnealingLR"
    run(shards, tmp_path, *sgd, cosine, "optim.lr=0.1")
    rates = curve(tmp_path, "train/lr")
    assert rates == pytest.approx({s: 0.05 * (1 + math.cos(math.pi * s / 40)) for s in rates})
    (optimizer,) = torch.load(tmp_path / "checkpoints/step-00000040.ckpt")["optimizer_states"]
    groups = [(g["nesterov"], g["momentum"], g["weight_decay"]) for g in optimizer["param_groups"]]
    assert groups == [(True, 0.9, 0.05), (True, 0.9, 0)]


def test_a_plateau_schedule_follows_the_validations(shards, tmp_path):
    plateau = "{_target_:torch.optim.lr_scheduler.ReduceLROnPlateau,patience:0,threshold:0.9}"
    run(shards, tmp_path, f"optim.scheduler={plateau}", "optim.lr=0.01")
    rates = curve(tmp_path, "train/lr")
    assert [rates[step] for step in (10, 20, 30, 40)] == pytest.approx([0.01, 0.01, 1e-3, 1e-4])


def test_other_loggers_and_tools_run_without_importing_wandb(shards, tmp_path):
    csv = "+logger.own={_target_:lightning.pytorch.loggers.CSVLogger,name:own,version:0}"
    typed = ["logger=tensorboard", csv, "trainer.profiler=simple", "trainer.devices=auto"]
    typed += ["trainer.precision=16-mixed", "trainer.num_sanity_val_steps=1", "trainer.max_steps=2"]
    code = "import sys, chessexp.cli.main as m; m.main(); assert 'wandb' not in sys.modules"
    command = [sys.executable, "-c", code, "train", *overrides(shards, tmp_path, *typed)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Profiler Report" in done.stderr
    (events,) = tmp_path.glob("tensorboard/events.*")
    assert b"val/top1" in events.read_bytes()
    assert "val/top1" in (tmp_path / "own/version_0/metrics.csv").read_text()
    assert list(curve(tmp_path, "val/loss")) == [2]


def test_scaled_gradients_are_clipped_at_their_true_size(finished, shards, tmp_path, monkeypatch):
    from lightning.pytorch.plugins import MixedPrecision

    class Scaled(MixedPrecision):
        """What 16-mixed does on a GPU. The first steps overflow, until the scale has fallen."""

        def __init__(self):
            super().__init__("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=2.0**20))

    arguments = {"accelerator": "cpu", "devices": 1, "precision": None}
    monkeypatch.setattr(trainer_setup, "device_arguments", lambda trainer: arguments)
    monkeypatch.setattr(trainer_setup, "trainer_objects", lambda trainer: (None, [Scaled()]))
    run(shards, tmp_path)
    scaled, plain = (curve(folder, "train/gradient_norm")[40] for folder in (tmp_path, finished))
    assert scaled == pytest.approx(plain, rel=0.3)
