import json
import shlex
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from chessexp.datamodules.manifest import read_manifest
from chessexp.studies.reporting.report import build_report
from chessexp.studies.study_runs import read_study
from chessexp.studies.sweeping import launchers
from chessexp.studies.sweeping.jobs import Job
from tests.studies.sweep_support import (
    QUICK_JUDGING,
    chessexp,
    jobs_of,
    let_jobs_import_tests,
    states_of,
    summary_of,
)
from tests.support import SAMPLE
from tests.training.training_support import SHORT, TINY, callback
from tests.wandb_support import read_offline_runs

pytestmark = pytest.mark.slow

STUDY = """\
arms:
  all moves:
  winners: {data/filter: winner_only}
baseline: all moves
seeds: [1]
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    let_jobs_import_tests(monkeypatch, tmp_path / "cache")
    (tmp_path / "mine.yaml").write_text(STUDY)


def sweep(shards, *more):
    chessexp("sweep", "mine.yaml", *TINY, f"data.dir={shards}", *QUICK_JUDGING, *more)
    return Path("outputs/mine")


def test_a_killed_job_stops_no_other_and_the_same_command_resumes_it(shards):
    killer = "{_target_: tests.training.training_support.KillInCheckpoint, step: 15"
    killer += ", watches_only: true}"
    killing = STUDY.replace("  all moves:", f"  all moves: {{+callbacks.disturb: {killer}}}")
    Path("mine.yaml").write_text(killing)
    with pytest.raises(SystemExit, match="1 of 2 jobs did not finish"):
        sweep(shards, *SHORT, "--parallel=2")
    before = jobs_of(Path("outputs/mine"))
    assert (before["all moves seed=1"]["state"], before["winners seed=1"]["state"]) == (
        "failed",
        "finished",
    )
    assert "status -9" in before["all moves seed=1"]["error"]
    winners_log = Path(before["winners seed=1"]["log"]).read_text()
    assert "Training decoder" in winners_log

    Path("mine.yaml").write_text(STUDY)
    after = jobs_of(sweep(shards, *SHORT))
    assert after["all moves seed=1"]["state"] == "finished"
    assert summary_of(after["all moves seed=1"])["resumed_from_step"] == 10
    assert Path(after["winners seed=1"]["log"]).read_text() == winners_log


def test_every_run_sees_as_many_positions_whatever_its_filter_keeps(shards, launched, capsys):
    study = sweep(shards, "budget.epochs=0.01", "logger=wandb")
    everything, winners = map(summary_of, jobs_of(study).values())
    assert winners["train_positions"] < everything["train_positions"] / 2
    assert winners["positions_seen"] == everything["positions_seen"]
    assert everything["passes"] == pytest.approx(0.01, rel=0.05)
    assert winners["held_out_fingerprint"] == everything["held_out_fingerprint"]

    logged, _ = read_offline_runs(jobs_of(study)["winners seed=1"]["folder"])
    assert (logged.group, logged.name) == ("mine", "winners seed=1")
    assert logged.config["run"]["factors"] == {"arm": "winners", "seed": 1}
    capsys.readouterr()
    chessexp("report", study, "--json")
    comparisons = json.loads(capsys.readouterr().out)["comparisons"]
    assert {("arm", "top1"), ("arm", "match_score")} <= {
        (entry["factor"], entry["metric"]) for entry in comparisons
    }


def report(folder):
    return build_report(read_study(folder))


def test_a_study_is_reported_with_one_run_going_and_one_diverged_and_its_advice_mends_it(
    shards, launched
):
    more_arms = "  wild: {optim.lr: 1.0e+30}\n  slow: {optim.lr: 1.0e-5}\n"
    Path("mine.yaml").write_text(STUDY.replace("baseline:", more_arms + "baseline:"))
    study = sweep(shards, "trainer.max_steps=4", "judge.stages=[move_matching]")
    jobs = jobs_of(study)
    Path(jobs["slow seed=1"]["folder"], "summary.json").unlink()
    with FileLock(Path(jobs["slow seed=1"]["folder"], ".job.lock")):
        assert [states_of(study)[name] for name in ("wild seed=1", "slow seed=1")] == [
            "diverged",
            "running",
        ]
        found = report(study)
    assert (found["diverged"], found["best"]["untested"][-1]) == (["wild, seed=1"], "slow")
    assert "“slow” has no result yet." in found["answer"]

    chessexp("judge", jobs["winners seed=1"]["folder"], "judge.max_games=2", "judge.skip_plies=4")
    unlike = report(study)
    assert (unlike["best"], unlike["comparisons"]) == (None, [])
    chessexp(*shlex.split(unlike["mismatches"][0]["command"])[1:])
    assert report(study)["comparisons"] == found["comparisons"] != []


def test_loose_runs_of_1_and_8_epochs_are_two_configurations(shards):
    for epochs in (1, 8):
        length = [f"trainer.max_epochs={epochs}", "trainer.limit_train_batches=1"]
        chessexp("train", *TINY, f"data.dir={shards}", *length, f"hydra.run.dir=loose/{epochs}")
    assert read_study(Path("loose")).levels == {"trainer.max_epochs": ["1", "8"]}


def test_only_new_work_is_launched(shards, launched):
    study = sweep(shards, "trainer.max_steps=2", "arm=winners")
    (model,) = study.glob("*/model.safetensors")
    written = model.stat().st_mtime_ns
    sweep(shards, "trainer.max_steps=2")
    sweep(shards, "trainer.max_steps=2")
    assert launched == ["winners seed=1", "all moves seed=1"]
    sweep(shards, "trainer.max_steps=2", "judge.match_games=4")
    assert launched[2:] == ["all moves seed=1", "winners seed=1"]
    assert model.stat().st_mtime_ns == written
    assert (model.parent / "games" / "judged-match.pgn").read_text().count("[Result") == 4
    assert states_of(study) == {"all moves seed=1": "finished", "winners seed=1": "finished"}


def test_a_job_that_another_process_holds_is_left_to_it(shards, launched):
    with pytest.raises(SystemExit, match="2 of 2 jobs"):
        sweep(shards, *SHORT, callback("Crash", step=1))
    jobs = jobs_of(Path("outputs/mine"))
    assert "crashed on purpose" in jobs["winners seed=1"]["error"]
    with FileLock(Path(jobs["winners seed=1"]["folder"], ".job.lock")):
        study = sweep(shards, *SHORT)
        assert states_of(study) == {"all moves seed=1": "finished", "winners seed=1": "running"}
    assert launched[2:] == ["all moves seed=1"]


def test_a_configuration_that_cannot_run_is_reported_and_the_rest_run(shards, launched):
    with pytest.raises(SystemExit, match="3 of 4 jobs"):
        sweep(
            shards,
            "trainer.max_steps=2",
            "arm=winners",
            "size.heads=2,3",
            "data.batch_size=16,99999",
        )
    jobs = jobs_of(Path("outputs/mine"))
    assert launched == ["winners heads=2 batch_size=16 seed=1"]
    assert "heads" in jobs["winners heads=3 batch_size=16 seed=1"]["error"]
    assert "batch" in jobs["winners heads=2 batch_size=99999 seed=1"]["error"]


def test_a_dry_run_lists_the_jobs_and_writes_nothing(capsys):
    chessexp("sweep", "winner_only", "--dry-run", *QUICK_JUDGING)
    listed = capsys.readouterr().out.splitlines()[1:]
    assert len(listed) == 6
    assert listed[-1].strip() == "filter=winner_only seed=3: pending"
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("optim.rate=1", "optim.rate is not a setting"),
        ("data.source=missing.pgn", "missing.pgn"),
        ("judge.opponent=uci:no-such-engine", "no-such-engine"),
        ("data.filter.min_clock=30", "clock"),
        ("hydra.run.dir=x", "hydra.sweep.dir"),
        ("--detach", "hydra/launcher=slurm"),
        ("hydra/launcher=slurm hydra.launcher.nodes=2 trainer.num_nodes=4", "State it once"),
    ],
)
def test_a_mistake_launches_nothing(shards, launched, mistake, message):
    data = [] if "source" in mistake else [f"data.dir={shards}"]
    with pytest.raises(SystemExit, match=message):
        chessexp("sweep", "mine.yaml", *TINY, *data, *QUICK_JUDGING, *mistake.split())
    assert not launched
    assert not Path("outputs").exists()


def test_multirun_goes_through_hydras_other_launchers(shards):
    typed = [*TINY, f"data.dir={shards}", "trainer.max_steps=2", "hydra.sweep.dir=2024_01"]
    chessexp("train", *typed, "-m", "hydra/launcher=submitit_local")
    assert states_of(Path("2024_01")) == {"decoder seed=1": "finished"}
    assert list(Path("2024_01").glob(".submitit/*/*.out"))


def test_several_sets_are_prepared_by_one_command():
    typed = [f"data.source={SAMPLE}", "data.dir=first ${data.max_games}", "data.max_games=5,7"]
    chessexp("prepare", "-m", *typed)
    shutil.rmtree("first 5")
    chessexp("prepare", "-m", *typed)
    assert [read_manifest(f"first {count}").games_kept for count in (5, 7)] == [5, 7]


def test_parallel_jobs_get_gpus_of_their_own(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    job = Job(Path(), "", ["train"], {"trainer": {"devices": 2}})
    shares = [launchers.share_of_machine(job, slot, 2)["CUDA_VISIBLE_DEVICES"] for slot in (0, 1)]
    assert shares == ["4,5", "6,7"]


def test_a_study_of_version_1_has_a_status(capsys):
    chessexp("status", Path(__file__).parent / "golden" / "study-1", "--json")
    jobs = json.loads(capsys.readouterr().out)["jobs"]
    assert [(job["name"], job["state"]) for job in jobs] == [("a", "failed"), ("b", "pending")]
    assert (jobs[0]["log"], jobs[0]["error"]) == ("job.log", "Its process ended with status -9.")
    with pytest.raises(SystemExit, match="holds no jobs"):
        chessexp("status", "nowhere")
