import json
import subprocess
import sys
from pathlib import Path

import pytest

from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model
from tests.support import CHESSEXP, ROOT
from tests.training.training_support import (
    callback,
    checkpoint_steps,
    curve,
    overrides,
    run,
    wait_until,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _callbacks_can_be_imported(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_two_ranks_follow_one_ranks_curve_through_a_kill(shards, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    run(shards, one, "model=squares")

    held = overrides(shards, two, "model=squares", "trainer.devices=2")
    with subprocess.Popen(
        [*CHESSEXP, "train", *held, callback("AwaitSignal", steps=17)]
    ) as command:
        markers = [two / "held-17-0", two / "held-17-1"]
        wait_until(lambda: command.poll() or all(m.exists() and m.read_text() for m in markers))
        command.kill()
    ranks = [int(marker.read_text().split()[0]) for marker in markers]
    wait_until(lambda: not any(map(is_running, ranks)), seconds=60)

    summary = run(shards, two, "model=squares", "trainer.devices=2")
    assert (summary["devices"], summary["resumed_from_step"]) == (2, 15)
    assert summary["device_hours"] * 3600 >= 2 * summary["training_seconds"]
    assert summary["positions_seen"] == json.loads((one / "summary.json").read_text())["steps"] * 16
    for name in ("train/loss", "train/gradient_norm", "val/loss"):
        assert curve(two, name) == pytest.approx(curve(one, name), abs=2e-3)
    assert set(curve(two, "val/positions").values()) == {101}  # odd, so the ranks' shares differ
    files = (one, two, max(two.glob("checkpoints/*.ckpt")))
    assert len({load_model(file).training["trained_games"] for file in files}) == 1


def test_divergence_on_two_ranks_is_one_error(shards, tmp_path):
    with pytest.raises(ChessexpError, match="diverged"):
        run(shards, tmp_path, "trainer.devices=2", callback("Poison", step=7))
    assert checkpoint_steps(Path(tmp_path)) == [5]


def test_srun_must_start_one_process_for_each_device(shards, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    monkeypatch.setenv("SLURM_PROCID", "0")
    with pytest.raises(ChessexpError, match="4 processes were started"):
        run(shards, tmp_path, "trainer.devices=2")


@pytest.mark.parametrize("devices", [1, 4])
def test_srun_n_is_told_the_flags_to_use(shards, tmp_path, monkeypatch, devices):
    for name, value in {"NTASKS": 4, "STEP_NUM_TASKS": 4, "NNODES": 1, "PROCID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    with pytest.raises(ChessexpError, match=r"--nodes=1 --ntasks-per-node=4.*trainer.devices=4"):
        run(shards, tmp_path, f"trainer.devices={devices}")


LAUNCHER = """
import subprocess, sys
from chessexp.training.processes import child_environment
subprocess.run(sys.argv[1:], env=child_environment())
"""
JOB = """
import os, time
from chessexp.training.processes import die_with_parent
die_with_parent()
time.sleep(1)  # several looks at the launcher
print(os.getpid(), flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; exit $?', "sh"]], ids=["bare", "sh"])
def test_a_job_lives_as_long_as_its_launcher(wrapper):
    command = [sys.executable, "-c", LAUNCHER, *wrapper, sys.executable, "-c", JOB]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        job = launcher.stdout.readline()
        launcher.kill()
    assert job, "it ended while its launcher lived"
    wait_until(lambda: not is_running(int(job)), seconds=60)
