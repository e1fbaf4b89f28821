"""A run small enough for tests, and callbacks that disturb one at a chosen step."""

import csv
import os
import signal
import threading
import time
from pathlib import Path

import torch
from lightning.pytorch import Callback

from chessexp.config.compose import compose_config
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.models.model_file import load_model
from chessexp.training.launch import train
from tests.support import ROOT, SAMPLE

TINY = [
    *("model=decoder", "size.width=16", "size.layers=1", "size.heads=2", "optim=adamw"),
    *("data.batch_size=16", "data.max_validation_positions=101", "logger=csv"),
    *("trainer.accelerator=cpu", "trainer.precision=32-true", "trainer.enable_progress_bar=false"),
]
SHORT = [
    *("trainer.max_steps=40", "checkpoint.every_steps=5"),
    *("trainer.val_check_interval=10", "trainer.log_every_n_steps=4"),
]


def prepare_sample(folder, games):
    data = {"source": SAMPLE, "dir": folder, "max_games": games}
    return ensure_prepared(data | {"min_elo": 2000})[0]  # the rows that golden runs trained on


def overrides(shards, folder, *more):
    return [*TINY, *SHORT, f"data.dir={shards}", f"hydra.run.dir={folder}", *more]


def run(shards, folder, *more):
    return train(compose_config(overrides(shards, folder, *more)))


def environment(**more):
    """Return an environment in which a child process can import this module's callbacks."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **more}


def callback(kind, **settings):
    """Return the override that adds one of the callbacks below, without naming another run."""
    fields = "".join(f",{key}:'{value}'" for key, value in settings.items())
    target = f"_target_:tests.training.training_support.{kind}"
    return f"+callbacks.disturb={{{target}{fields},watches_only:true}}"


def same_weights(one, other):
    first, second = (load_model(folder).network.state_dict() for folder in (one, other))
    return all(torch.equal(first[name], second[name]) for name in first)


def curve(folder, name):
    with (Path(folder) / "metrics.csv").open() as lines:
        rows = list(csv.DictReader(lines))
    assert len({row["step"] for row in rows}) == len(rows)
    return {int(row["step"]): float(row[name]) for row in rows if row[name]}


def checkpoint_steps(folder):
    return sorted(int(path.stem[5:]) for path in Path(folder).glob("checkpoints/*.ckpt"))


def wait_until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)


class AtStep(Callback):
    def __init__(self, step, **settings):
        self.step = int(step)
        self.settings = settings

    def on_train_batch_end(self, trainer, pl_module, *_):
        if trainer.global_step == self.step:
            self.act(trainer, pl_module, **self.settings)


class Crash(AtStep):
    def act(self, trainer, pl_module):
        raise RuntimeError("crashed on purpose")


class NoteRatings(Crash):
    """Appends each training row's rating to a file for its rank."""

    def on_train_batch_start(self, trainer, pl_module, batch, *_):
        with Path(trainer.default_root_dir, f"ratings-{trainer.global_rank}").open("a") as file:
            print(*batch.positions.ratings[:, 0].tolist(), file=file)


class Poison(AtStep):
    def act(self, trainer, pl_module):
        for parameter in pl_module.parameters():
            parameter.data.fill_(float("nan"))


class Signal(AtStep):
    def act(self, trainer, pl_module, name):
        if trainer.global_rank == trainer.world_size - 1:
            signal.raise_signal(signal.Signals[name])


class KillSoon(AtStep):
    def act(self, trainer, pl_module, seconds):
        threading.Timer(float(seconds), os.kill, (os.getpid(), signal.SIGKILL)).start()

    def on_train_end(self, trainer, pl_module):
        threading.Event().wait()  # a fast machine must not finish first


class KillInCheckpoint(AtStep):
    def act(self, trainer, pl_module):
        def write_half(path, content):
            with path.open("wb") as file:
                file.write(content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)

        Path.write_bytes = write_half


class AwaitSignal(Callback):
    """Holds the step, once, until a signal asks the run to stop. `held-STEP-RANK` has its pid."""

    def __init__(self, steps, only=""):
        self.steps, self.only = [int(step) for step in steps.split()], only

    def on_train_batch_end(self, trainer, pl_module, *_):
        folder, step = Path(trainer.default_root_dir), trainer.global_step
        marker = folder / f"held-{step}-{trainer.global_rank}"
        if step in self.steps and self.only in folder.name and not marker.exists():
            marker.write_text(f"{os.getpid()} {os.environ.get('SLURMD_NODENAME')}")
            wait_until(lambda: trainer.callbacks[-1]._signal)


class JudgeLate(Callback):
    """Makes judging outlast the other ranks by more than the test cluster's WaitTime."""

    def on_train_start(self, trainer, pl_module):
        from chessexp.studies import judging

        judge_run = judging.judge_run
        judging.judge_run = lambda *arguments: (time.sleep(20), judge_run(*arguments))
