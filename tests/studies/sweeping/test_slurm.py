import errno
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from chessexp.datamodules.manifest import read_manifest
from chessexp.locks import is_locked
from chessexp.studies.study_runs import read_study
from chessexp.training.run_folder import read_stored_config
from tests.studies.sweep_support import (
    QUICK_JUDGING,
    chessexp,
    jobs_of,
    let_jobs_import_tests,
    states_of,
    summary_of,
)
from tests.support import ROOT, SAMPLE, break_flock, code_blocks
from tests.training.training_support import (
    SHORT,
    TINY,
    callback,
    curve,
    overrides,
    run,
    same_weights,
    wait_until,
)
from tests.wandb_support import read_offline_runs

SCRIPT = Path(__file__).with_name("local-slurm.sh")


def three_free_ports():
    while True:
        first = random.SystemRandom().randrange(20000, 30000)
        try:
            with ExitStack() as sockets:
                for port in range(first, first + 3):
                    sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first
        except OSError:
            continue


@pytest.fixture(scope="module")
def daemons():
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    missing = [
        p for p in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(p, path=path)
    ]
    give_up = pytest.fail if os.environ.get("CHESSEXP_REQUIRE_SLURM") == "1" else pytest.skip
    if missing or os.geteuid():
        give_up(f"SLURM tests need {', '.join(missing) or 'root'}")
    # Not under tmp_path: the folder holds sockets, whose paths must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as state:
        variables = {**os.environ, "SLURM_STATE": state, "SLURM_BASE_PORT": str(three_free_ports())}
        started = subprocess.run(
            ["bash", SCRIPT, "start"], env=variables, capture_output=True, text=True
        )
        if started.returncode:
            give_up(f"SLURM did not start: {started.stderr}")
        try:
            yield Path(state)
        finally:
            subprocess.run(["bash", SCRIPT, "stop"], env=variables, check=True)


@pytest.fixture
def cluster(daemons, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(daemons / "slurm.conf"))
    monkeypatch.chdir(tmp_path)
    let_jobs_import_tests(monkeypatch, tmp_path / "cache")
    yield daemons
    if left := queued():
        subprocess.run(["scancel", *left], check=False)


def queued():
    return subprocess.check_output(["squeue", "-h", "-r", "-o", "%i"], text=True).split()


def node_when_held(folder, marker):
    path = Path(folder, marker)
    wait_until(lambda: (path.exists() and path.read_text()) or not queued())
    return path.read_text().split()[1]


@pytest.mark.slurm
def test_a_study_survives_preemption_and_is_never_submitted_twice(cluster, shards, capsys):
    command = [
        *("sweep", "architecture_by_filter", *TINY[1:], *SHORT, *QUICK_JUDGING, "seed=1,2"),
        "model=encoder,decoder",
        *(f"data.dir={shards}", "logger=wandb", "hydra.sweep.dir=my study", "hydra/launcher=slurm"),
        callback("AwaitSignal", steps=13, only="decoder_filter=none_seed=1"),
    ]
    study, victim = Path("my study"), "model=decoder filter=none seed=1"
    chessexp(*command, "--detach")
    submitted = jobs_of(study)
    assert len(submitted) == 8
    assert len({job["slurm_id"].partition("_")[0] for job in submitted.values()}) == 3
    assert list(submitted.values())[-1]["state"] == "queued"

    node = node_when_held(submitted[victim]["folder"], "held-13-0")
    assert states_of(study)[victim] == "running"
    subprocess.run(["sbatch", "-p", "urgent", "-w", node, "-c", "4", "--wrap", "true"], check=True)
    chessexp(*command)  # submits nothing, and waits

    jobs = jobs_of(study)
    assert {job["state"] for job in jobs.values()} == {"finished"}
    assert [j["slurm_id"] for j in jobs.values()] == [j["slurm_id"] for j in submitted.values()]
    assert "PREEMPTION" in Path(jobs[victim]["log"]).read_text()
    assert summary_of(jobs[victim])["resumed_from_step"] == 13
    assert same_weights(jobs[victim]["folder"], run(shards, "undisturbed")["folder"])
    first, second, judged = read_offline_runs(jobs[victim]["folder"])
    assert (judged.id, len(judged.values("test/top1"))) == (first.id, 1)
    assert (first.id, first.group) == (second.id, "architecture_by_filter")

    capsys.readouterr()
    chessexp("report", study, "--json")
    report = json.loads(capsys.readouterr().out)
    assert len(report["runs"]) == 8
    assert {entry["factor"] for entry in report["comparisons"]} == {"model", "data/filter"}


@pytest.mark.slurm
def test_one_run_spans_both_nodes_and_continues_past_its_time_limit(cluster, shards):
    command = ["train", *TINY, *SHORT, f"data.dir={shards}", callback("AwaitSignal", steps=13)]
    command += ["hydra/launcher=slurm", "hydra.launcher.nodes=2", "hydra.launcher.timeout_min=10"]
    chessexp(*command, "--detach")
    (job,) = jobs_of(Path("outputs/multirun")).values()
    assert {node_when_held(job["folder"], f"held-13-{rank}") for rank in (0, 1)} == {"n1", "n2"}
    subprocess.run(["scancel", "--signal=USR2", job["slurm_id"]], check=True)
    chessexp(*command)

    assert "this job is timed-out" in Path(job["log"]).read_text()
    summary = summary_of(job)
    assert (summary["devices"], summary["resumed_from_step"]) == (2, 20)
    alone = run(shards, "alone")["folder"]
    assert curve(job["folder"], "train/loss") == pytest.approx(curve(alone, "train/loss"), abs=2e-3)


@pytest.mark.slurm
def test_the_first_rank_judges_for_longer_than_the_sites_wait_time(cluster, shards):
    Path("mine.yaml").write_text("seeds: [1]\n")
    settings = [*TINY, f"data.dir={shards}", "trainer.max_steps=2", "trainer.devices=2"]
    judging = ["judge.stages=[move_matching]", "judge.max_games=1", callback("JudgeLate")]
    launcher = ["hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1"]
    chessexp("sweep", "mine.yaml", *settings, *judging, *launcher)
    assert list(states_of(Path("outputs/mine")).values()) == ["finished"]


@pytest.mark.slurm
def test_a_reference_is_judged_once_in_a_job_of_its_own(cluster, shards):
    Path("mine.yaml").write_text("seeds: [1]\nreferences: {chance: random}\n")
    settings = [*TINY, *QUICK_JUDGING, f"data.dir={shards}", "trainer.max_steps=2"]
    command = ["sweep", "mine.yaml", *settings, "hydra/launcher=slurm"]
    chessexp(*command, "--detach")
    submitted = jobs_of(Path("outputs/mine"))["reference chance"]["slurm_id"]
    chessexp(*command)
    job = jobs_of(Path("outputs/mine"))["reference chance"]
    assert (job["state"], job["slurm_id"]) == ("finished", submitted)
    study = read_study(Path("outputs/mine"))
    assert {"top1", "match_score"} <= study.scores_of(study.references[0]).keys()


# Each node gets its own host name, so that neither can look up the other's processes.
WITHOUT_FLOCK = """
import errno, fcntl, os, socket

def flock(descriptor, operation):
    number = [errno.ENOLCK, errno.ENOSYS][int(os.environ["SLURM_ARRAY_TASK_ID"])]
    raise OSError(number, os.strerror(number))

if "SLURMD_NODENAME" in os.environ:
    fcntl.flock, socket.gethostname = flock, lambda: os.environ["SLURMD_NODENAME"]
"""


@pytest.mark.slurm
def test_without_flock_a_killed_job_continues_on_the_other_node(cluster, shards, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(WITHOUT_FLOCK)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()), prepend=":")
    break_flock(monkeypatch, errno.ENOLCK)  # on the login node too
    command = ["train", "-m", *TINY, *SHORT, f"data.dir={shards}", "seed=1,2"]
    command += [callback("AwaitSignal", steps=13), "hydra/launcher=slurm"]
    chessexp(*command, "--detach")
    study, first_nodes = Path("outputs/multirun"), {}
    for name, job in jobs_of(study).items():
        first_nodes[name] = node_when_held(job["folder"], "held-13-0")
        assert is_locked(Path(job["folder"], ".training.lock"))
        os.kill(int(Path(job["folder"], "held-13-0").read_text().split()[0]), signal.SIGKILL)
    wait_until(lambda: not queued())
    for name, job in jobs_of(study).items():
        assert Path(job["folder"], ".training.lock.lease").exists()
        for action in ("requeuehold {}", "update JobId={} ExcNodeList={}", "release {}"):
            arguments = action.format(job["slurm_id"], first_nodes[name]).split()
            subprocess.run(["scontrol", *arguments], check=True)
    chessexp(*command)  # submits nothing, and waits

    for name, job in jobs_of(study).items():
        assert (job["state"], summary_of(job)["resumed_from_step"]) == ("finished", 10)
        shown = subprocess.check_output(["scontrol", "show", "job", job["slurm_id"]], text=True)
        assert {first_nodes[name], re.search(r" NodeList=(\w+)", shown)[1]} == {"n1", "n2"}
        assert "Restarts=1" in shown


@pytest.mark.slurm
def test_split_arrays_are_listed_cancelled_and_submitted_again(cluster):
    command = ["prepare", "-m", f"data.source={SAMPLE}", "data.dir=of-${data.max_games}"]
    command += ["data.max_games=1,2,3,4,5", "hydra/launcher=slurm"]
    chessexp(*command, "+hydra.launcher.additional_parameters.hold=true", "--detach")
    study = Path("outputs/prepare")
    ids = [job["slurm_id"] for job in jobs_of(study).values()]
    assert [each.partition("_")[2] for each in ids] == ["0", "1", "2", "0", "1"]
    assert set(states_of(study).values()) == {"queued"}
    subprocess.run(["scancel", ids[1], ids[4]], check=True)
    assert [*states_of(study).values()] == ["queued", "pending", "queued", "queued", "pending"]
    chessexp(*command, "+hydra.launcher.additional_parameters.hold=true", "--detach")
    again = [job["slurm_id"] for job in jobs_of(study).values()]
    assert [a == b for a, b in zip(ids, again, strict=True)] == [True, False, True, True, False]
    assert sorted(queued()) == sorted(again)


@pytest.mark.slurm
def test_the_manuals_sbatch_script_requeues_itself(cluster, shards, monkeypatch):
    (script,) = code_blocks(ROOT / "docs/clusters.md", "bash")
    Path("train.sbatch").write_text(re.sub(r"#SBATCH --gpus.*\n", "", script))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    typed = overrides(shards, "run", callback("AwaitSignal", steps=13))
    submit = ["sbatch", "--parsable", "--nodes=1", "--ntasks-per-node=1", "train.sbatch", *typed]
    job_id = subprocess.check_output(submit, text=True).strip()
    node_when_held("run", "held-13-0")
    subprocess.run(["scancel", "--signal=USR2", job_id], check=True)
    wait_until(lambda: not queued())
    assert summary_of({"folder": "run"})["resumed_from_step"] == 13


@pytest.mark.slurm
def test_sets_are_prepared_as_an_array_and_a_failure_is_seen_by_both_sides(cluster):
    command = ["prepare", "-m", f"data.source={SAMPLE}", "data.dir=over-${data.min_elo}"]
    command += ["data.max_games=5", "data.min_elo=0,3900", "hydra/launcher=slurm"]
    with pytest.raises(SystemExit, match=r"SLURM refused the jobs.*partition"):
        chessexp(*command, "hydra.launcher.partition=nowhere")
    with pytest.raises(SystemExit, match="1 of 2 jobs did not finish"):
        chessexp(*command)
    assert read_manifest("over-0").games_kept == 5
    assert "min_elo" in jobs_of(Path("outputs/prepare"))["min_elo=3900"]["error"]
    here = rf"Name=chessexp-prepare JobState=(\w+).*WorkDir={re.escape(str(Path.cwd()))} "
    ended = re.findall(here, (cluster / "jobs.log").read_text())
    assert sorted(ended) == ["COMPLETED", "FAILED"]


@pytest.mark.slurm
def test_a_search_waits_for_its_trials_and_then_submits_the_best(cluster, shards):
    search = "{trials: 2, space: {optim.lr: {low: 1.0e-4, high: 1.0e-1, log: true}}}"
    Path("mine.yaml").write_text(f"seeds: [1]\nsearch: {search}\n")
    settings = [*TINY, f"data.dir={shards}", "trainer.max_steps=4", "judge.stages=[]"]
    chessexp("sweep", "mine.yaml", *settings, "hydra/launcher=slurm")
    trials, [final] = (jobs_of(Path("outputs/mine", part)).values() for part in ("search", ""))
    assert [job["state"] for job in (*trials, final)] == ["finished"] * 3
    assert all(job["slurm_id"] for job in (*trials, final))
    best = min(trials, key=lambda job: summary_of(job)["metrics"]["val/loss"])
    rates = [read_stored_config(Path(job["folder"]))["optim"]["lr"] for job in (best, final)]
    assert rates[0] == rates[1]
