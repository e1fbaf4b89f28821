import errno
import json
import random
import shutil
import signal
from pathlib import Path

import pytest
import torch

from chessexp.errors import ChessexpError
from tests.support import run_chessexp
from tests.training.training_support import (
    callback,
    checkpoint_steps,
    curve,
    environment,
    overrides,
    run,
    same_weights,
)

pytestmark = pytest.mark.slow

# Dropout, hidden inputs, Muon's state and several epochs: all that a resume could get wrong.
DEMANDING = ["model=squares", "model.dropout=0.1", "optim=muon", "data.filter.subset_size=200"]


@pytest.fixture(scope="module")
def undisturbed(shards, tmp_path_factory):
    return Path(run(shards, tmp_path_factory.mktemp("run"), *DEMANDING)["folder"])


@pytest.fixture(scope="module")
def crashed(shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashed")
    with pytest.raises(RuntimeError, match="on purpose"):
        run(shards, folder, *DEMANDING, callback("Crash", step=29))
    assert checkpoint_steps(folder) == [20, 25]
    return folder


def assert_ends_the_same(shards, folder, undisturbed):
    summary = run(shards, folder, *DEMANDING)
    assert same_weights(folder, undisturbed)
    assert curve(folder, "train/loss") == curve(undisturbed, "train/loss")
    assert curve(folder, "val/loss") == curve(undisturbed, "val/loss")
    assert summary["positions_seen"] == 640
    assert not list(folder.rglob("*.partial"))
    return summary["resumed_from_step"]


def test_sigkill_at_any_moment_changes_nothing(shards, undisturbed, tmp_path):
    rng = random.Random(0)

    def killed(disturbance):
        typed = overrides(shards, tmp_path, *DEMANDING, disturbance)
        done = run_chessexp("train", *typed, check=False, env=environment())
        assert done.returncode == -signal.SIGKILL, done.stderr

    killed(callback("KillInCheckpoint", step=10))
    assert checkpoint_steps(tmp_path) == [5]
    assert list(tmp_path.rglob("*.partial"))
    for _ in range(2):
        step = min(39, checkpoint_steps(tmp_path)[-1] + rng.randint(4, 9))
        killed(callback("KillSoon", step=step, seconds=rng.uniform(0, 0.05)))
    assert assert_ends_the_same(shards, tmp_path, undisturbed) >= 5


@pytest.mark.parametrize("damage", ["cut", "empty", "one byte", "both"])
def test_a_damaged_checkpoint_costs_the_steps_since_the_one_before(
    shards, undisturbed, crashed, tmp_path, damage, capsys
):
    folder = shutil.copytree(crashed, tmp_path / "run")
    earlier, last = sorted(folder.glob("checkpoints/*.ckpt"))
    content = bytearray(last.read_bytes())
    if damage == "one byte":  # inside a tensor, where torch.load would not notice
        weights = max(torch.load(last)["state_dict"].values(), key=torch.numel)
        content[content.index(weights.numpy().tobytes()) + 9] ^= 1
    else:
        del content[0 if damage == "empty" else len(content) // 2 :]
    last.write_bytes(content)
    if damage == "both":
        earlier.write_text("not a checkpoint")
    assert assert_ends_the_same(shards, folder, undisturbed) == (0 if damage == "both" else 20)
    assert f"{last.name} is damaged" in capsys.readouterr().err


def test_a_full_disk_keeps_the_earlier_checkpoints(
    shards, undisturbed, crashed, tmp_path, monkeypatch
):
    folder = shutil.copytree(crashed, tmp_path / "run")

    def fill_up(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(OSError, match="No space"):
            run(shards, folder, *DEMANDING)
    assert checkpoint_steps(folder) == [20, 25]
    assert not (folder / "summary.json").exists()
    assert assert_ends_the_same(shards, folder, undisturbed) == 25


def test_a_run_killed_after_its_last_step_only_writes_its_files(shards, undisturbed, tmp_path):
    folder = shutil.copytree(undisturbed, tmp_path / "run")
    for name in ("summary.json", "model.safetensors"):
        (folder / name).unlink()
    assert assert_ends_the_same(shards, folder, undisturbed) == 40


@pytest.mark.parametrize(
    ("name", "outcome"),
    [("SIGTERM", SystemExit), ("SIGUSR2", SystemExit), ("SIGINT", KeyboardInterrupt)],
)
def test_a_signal_loses_no_step(shards, undisturbed, tmp_path, monkeypatch, name, outcome):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    before = signal.getsignal(signal.Signals[name])
    with pytest.raises(outcome):
        run(shards, tmp_path, *DEMANDING, callback("Signal", step=13, name=name))
    assert signal.getsignal(signal.Signals[name]) == before
    assert assert_ends_the_same(shards, tmp_path, undisturbed) == 13


@pytest.mark.parametrize("step", [13, 15], ids=["between-checkpoints", "just-before-one"])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(shards, tmp_path, step):
    with pytest.raises(ChessexpError, match="diverged"):
        run(shards, tmp_path, callback("Poison", step=step))
    assert checkpoint_steps(tmp_path) == [5, 10]
    weights = torch.load(tmp_path / "checkpoints" / "step-00000010.ckpt")["state_dict"]
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("name", ["run.json", "checkpoints/step-00000025.ckpt"])
def test_a_newer_format_is_refused(shards, crashed, tmp_path, name):
    path = shutil.copytree(crashed, tmp_path / "run") / name
    if name == "run.json":
        path.write_text(json.dumps({"format_version": 2}))
    else:
        torch.save({**torch.load(path), "chessexp_format_version": 2}, path)
    with pytest.raises(ChessexpError, match="newer chessexp"):
        run(shards, tmp_path / "run", *DEMANDING)


def test_a_run_folder_of_version_1_continues(as_released, shards, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "golden" / "run-1", tmp_path / "run")
    settings = json.loads((folder / "run.json").read_text())["identity"]
    typed = [f"{key}={value}" for key, value in settings.items() if key != "data rows"]
    summary = run(shards, folder, *typed)
    assert (summary["resumed_from_step"], summary["steps"]) == (25, 40)
    assert list(curve(folder, "val/loss")) == [10, 20, 30, 40]
