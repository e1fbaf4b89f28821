"""The same command again: after an edit, after a divergence, and on a study of version 1."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from chessexp import load
from chessexp.models.model_file import load_model
from chessexp.studies.sweeping import launchers
from chessexp.studies.sweeping.jobs import Job
from tests.studies.sweep_support import chessexp, jobs_of, states_of, summary_of
from tests.training.package_support import Package
from tests.training.training_support import TINY

pytestmark = pytest.mark.slow

GOLDEN = Path(__file__).parent / "golden"


@pytest.fixture(autouse=True)
def launched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = []

    def run_here(jobs, parallel):
        names[:] = [job.name for job in jobs]
        for job in jobs:
            Job.read(job.folder).run()

    monkeypatch.setattr(launchers, "run_here", run_here)
    return names


@pytest.fixture
def package(tmp_path, monkeypatch):
    Path("mine.yaml").write_text("grid: {model: [decoder, mine]}\nseeds: [1]")
    return Package(tmp_path, monkeypatch)


@pytest.fixture
def sweep(package, shards):
    def run(*more):
        typed = [*TINY[1:], f"data.dir={shards}", "trainer.max_steps=4", "judge.stages=[plies]"]
        chessexp("sweep", "mine.yaml", *typed, *more, "--config-dir", package.conf)
        return jobs_of(Path("outputs/mine"))

    return run


def report(folder, capsys):
    capsys.readouterr()
    chessexp("report", folder, "--json")
    return json.loads(capsys.readouterr().out)


def test_only_the_runs_that_an_edit_touches_train_again(sweep, package, launched, capsys):
    first = sweep()
    package.edit("1.0 * move", "2.0 * move")
    assert sweep("run.reuse=true") == first
    assert not launched
    second = sweep()
    assert launched == ["model=mine seed=1"]
    assert "mine.py changed" in capsys.readouterr().err
    assert second["model=mine seed=1"]["folder"] != first["model=mine seed=1"]["folder"]
    assert Path(first["model=mine seed=1"]["folder"], "model.safetensors").exists()

    package.edit("len(list(game.mainline_moves()))", "7")
    assert sweep() == second
    assert {run["metrics"]["plies"] for run in report("outputs/mine", capsys)["runs"]} == {7}


def test_a_job_that_resumes_under_changed_code_is_reported(sweep, package, capsys):
    folder = Path(sweep("checkpoint.every_steps=2")["model=mine seed=1"]["folder"])
    for name in ("summary.json", "checkpoints/step-00000004.ckpt"):
        (folder / name).unlink()
    package.edit("1.0 * move", "2.0 * move")
    assert Job.read(folder).run()  # as SLURM would, after a pre-emption
    assert any("mine.py" in warning for warning in report("outputs/mine", capsys)["warnings"])


def test_a_diverged_run_is_a_result_and_is_not_retried(sweep, package, launched):
    package.edit("1.0 * move", "float('nan') * move")
    folder = Path(sweep()["model=mine seed=1"]["folder"])
    assert json.loads((folder / "diverged.json").read_text())["step"] == 1
    assert [job["state"] for job in sweep().values()] == ["finished", "diverged"]
    assert not launched


def test_a_multirun_gives_a_strict_filter_as_many_positions(shards):
    typed = [*TINY, f"data.dir={shards}", "budget.epochs=0.003", "data/filter=none,winner_only"]
    chessexp("train", "-m", *typed)
    seen = {summary_of(job)["positions_seen"] for job in jobs_of(Path("outputs/multirun")).values()}
    assert len(seen) == 1


def test_a_study_of_version_1_is_reused_resumed_and_reported(as_released, launched, capsys):
    data = ["data.min_elo=2000", "data.max_games=600"]  # of the embedded sample
    study = shutil.copytree(GOLDEN / "study-1-trained", Path("outputs/first"))
    (cut,), (whole,) = study.glob("ratings=False*"), study.glob("ratings=True*")
    expected = load_model(cut).network.state_dict()
    assert load(whole / "checkpoints/step-00000020.ckpt").has_policy
    for name in ("summary.json", "model.safetensors", ".job-done"):
        (cut / name).unlink()

    chessexp("sweep", GOLDEN / "first.yaml", *data)
    assert launched == ["ratings=False seed=1"]
    assert set(states_of(study).values()) == {"finished"}
    assert summary_of({"folder": cut})["resumed_from_step"] == 10
    torch.testing.assert_close(load_model(cut).network.state_dict(), expected, atol=1e-4, rtol=0)
    assert len(report(study, capsys)["runs"]) == 2

    # That release gave this other experiment the same folders.
    chessexp("sweep", GOLDEN / "first.yaml", *data, "callbacks=early_stopping")
    assert len(launched) == 2
