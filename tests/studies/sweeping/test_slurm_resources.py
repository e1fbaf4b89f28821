"""What a job asks SLURM for, read from the script that is handed to sbatch."""

import re

import pytest

from chessexp.config.compose import Composer, job_settings, resolve
from chessexp.errors import ChessexpError
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.slurm import adopt_resources, submit

RESOURCES = re.compile(r"#SBATCH --(nodes|ntasks-per-node|gres|[\w-]*gpu[\w-]*)=(.*)")
pytestmark = pytest.mark.slow

NO_GPU = "nodes=1 ntasks-per-node=1"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Return the trainer's settings, and what is asked for before and after training.

    The local cluster has no GPUs, so a stand-in for sbatch keeps the script.
    """
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/script; echo job 1\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def planned(lines):
        typed = [re.sub(r"^(\+?)@", r"\1hydra.launcher.", line) for line in lines.split()]
        asked = []
        with Composer("train") as composer:
            composed = composer.compose(
                ["hydra/launcher=slurm", f"hydra.sweep.dir={tmp_path}", *typed]
            )
            config = resolve(job_settings(composed))
            adopt_resources(config, composed)
            for _ in ("to train", "to judge"):
                submit([Job(tmp_path, "", ["train", "judge"], config)], composed, composer)
                found = sorted(RESOURCES.findall((tmp_path / "script").read_text()))
                asked.append(" ".join(f"{name}={value}" for name, value in found))
                (tmp_path / "summary.json").touch()
        return config["trainer"], *asked

    return planned


@pytest.mark.parametrize(
    ("lines", "devices", "gpus"),
    [
        ("@gpus_per_node=1", 1, "gpus-per-node=1"),
        ("@gpus_per_node=4 trainer.devices=auto", 4, "gpus-per-node=4"),
        ("trainer.devices=4 trainer.accelerator=gpu", 4, "gpus-per-node=4"),
        ("trainer.devices=[2,3] trainer.accelerator=gpu", 2, "gpus-per-node=2"),
        ("@gpus_per_task=1 @tasks_per_node=4", 4, "gpus-per-node=4"),
        ("@gpus_per_task=1 trainer.devices=2", 2, "gpus-per-node=2"),
        ("@gpus_per_task=4", 4, "gpus-per-node=4"),
        ("@gres=gpu:4", 4, "gres=gpu:4"),
        ("@gres=gpu", 1, "gres=gpu:1"),
        ("@gres=gpu:2080ti", 1, "gres=gpu:2080ti:1"),
        ("@gres=gpu:h100:2 trainer.devices=2 trainer.accelerator=gpu", 2, "gres=gpu:h100:2"),
        ("+@additional_parameters.gres=gpu:2", 2, "gres=gpu:2"),
    ],
)
def test_each_gpu_gets_a_task_and_judging_alone_gets_none(plan, lines, devices, gpus):
    trainer, to_train, to_judge = plan(lines)
    assert (trainer["devices"], trainer["accelerator"]) == (devices, "gpu")
    assert (to_train, to_judge) == (f"{gpus} nodes=1 ntasks-per-node={devices}", NO_GPU)


@pytest.mark.parametrize(
    ("lines", "to_train", "to_judge"),
    [
        ("trainer.devices=2", "nodes=1 ntasks-per-node=2", NO_GPU),
        ("@nodes=2 @gpus_per_node=4", "gpus-per-node=4 nodes=2 ntasks-per-node=4", NO_GPU),
        ("@gpus_per_node=1 @mem_per_gpu=9G", f"gpus-per-node=1 mem-per-gpu=9G {NO_GPU}", NO_GPU),
        (
            "@gres=scratch:9 trainer.accelerator=gpu",
            f"gpus-per-node=1 gres=scratch:9 {NO_GPU}",
            f"gres=scratch:9 {NO_GPU}",
        ),
        (
            "judge.device=cuda trainer.accelerator=cpu",
            f"gpus-per-node=1 {NO_GPU}",
            f"gpus-per-node=1 {NO_GPU}",
        ),
        (
            "judge.device=cuda @gres='scratch:9,gpu:a100:4'",
            "gres=gpu:a100:4,scratch:9 nodes=1 ntasks-per-node=4",
            f"gres=gpu:a100:1,scratch:9 {NO_GPU}",
        ),
    ],
)
def test_a_job_asks_for_what_its_stages_use(plan, lines, to_train, to_judge):
    assert plan(lines)[1:] == (to_train, to_judge)


@pytest.mark.parametrize(
    ("shown", "arrays"),
    [
        ("MaxArraySize = 1001", ["0-6%4"]),
        ("MaxArraySize = 4", ["0-3%2", "0-2%1"]),
        ("MaxArraySize = 9\nSchedulerParameters = a=1,max_array_tasks=5", ["0-4%2", "0-1%1"]),
        ("MaxArraySize = 0", []),
    ],
)
def test_arrays_fit_the_cluster_and_share_their_parallelism(tmp_path, monkeypatch, shown, arrays):
    sent = tmp_path / "scripts"
    sbatch = f'cat "$1" >> {sent}; echo job $(grep -c "^#!" {sent})'
    for name, body in {"sbatch": sbatch, "srun": "", "scontrol": f"echo '{shown}'"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    jobs = [Job(tmp_path / str(number), "", ["prepare"], {}) for number in range(7)]
    lines = ["hydra/launcher=slurm", "hydra.launcher.array_parallelism=4"]
    with Composer("train") as composer:
        submit(jobs, composer.compose([*lines, f"hydra.sweep.dir={tmp_path}"]), composer)
    assert re.findall(r"--array=(.*)", sent.read_text()) == arrays
    assert len({Job.read(job.folder).slurm_id for job in jobs}) == 7


@pytest.mark.parametrize(
    "lines",
    [
        "@gres=gpu:4 trainer.devices=2",
        "@gpus_per_node=1 @gres=gpu:2",
        "@nodes=2 trainer.num_nodes=3",
    ],
)
def test_counts_that_differ_are_refused(plan, lines):
    with pytest.raises(ChessexpError, match="contradicts trainer"):
        plan(lines)
