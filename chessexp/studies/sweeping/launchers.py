"""Running jobs on this machine, or handing them to one of Hydra's launchers."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from omegaconf import DictConfig

from chessexp.config.compose import Composer, launches_here
from chessexp.config.overrides import to_grammar
from chessexp.config.training import TrainerSettings
from chessexp.errors import exit_on_error
from chessexp.startup import show_messages
from chessexp.studies.sweeping.jobs import ACTIVE_STATES, ENDED_STATES, LOG_FILE, Job, run_job
from chessexp.threads import allowed_cores
from chessexp.training.processes import STOP_SIGNALS, Stopped, child_environment, handling

log = logging.getLogger(__name__)


def launch(jobs: Sequence[Job], composed: DictConfig, composer: Composer, parallel: int) -> None:
    if launches_here(composed):
        run_here(jobs, parallel)
    elif jobs:
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=composer.context(composed), task_function=hydra_task, config=composed
        )
        launcher.launch([hydra_overrides(job) for job in jobs], initial_job_idx=0)


def hydra_overrides(job: Job) -> list[str]:
    """A launcher is told only the job's folder, since the settings are already in it."""
    return [f"hydra.sweep.subdir={to_grammar('', str(job.folder))}"]


def hydra_task(_: Any) -> bool:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, and so would scancel
    show_messages()
    with exit_on_error():
        return run_job(Path(HydraConfig.get().runtime.output_dir))


def run_here(jobs: Sequence[Job], parallel: int) -> None:
    """Give each job a process of its own, so that even a crash stops no other."""
    waiting = deque(jobs)
    running: dict[int, tuple[Job, subprocess.Popen[bytes]]] = {}  # by slot
    received: list[int] = []

    def forward(number: int, frame: object) -> None:
        received.append(number)
        for _, process in list(running.values()):
            process.terminate()

    with handling(STOP_SIGNALS, forward):
        while running or (waiting and not received):
            while waiting and not received and (free := set(range(parallel)) - running.keys()):
                job = waiting.popleft()
                # The same command in another terminal may have taken it meanwhile.
                if job.state({}) not in (*ENDED_STATES, *ACTIVE_STATES):
                    running[min(free)] = job, _start(job, min(free), parallel)
            time.sleep(0.1)
            for slot, (job, process) in list(running.items()):
                if process.poll() is not None:
                    del running[slot]
                    _report(job, process.returncode, stopped=bool(received))
    if received:
        Stopped(received[0]).pass_on()


def _start(job: Job, slot: int, parallel: int) -> "subprocess.Popen[bytes]":
    job.log = str(job.folder / LOG_FILE)
    job.write()
    log.info(f"{job.name}: started, logging to {job.log}")
    environment = child_environment()
    if parallel > 1 and "train" in job.stages:
        environment |= share_of_machine(job, slot, parallel)
    with open(job.log, "ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "chessexp.studies.sweeping.jobs", str(job.folder)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment,
        )


def share_of_machine(job: Job, slot: int, parallel: int) -> dict[str, str]:
    """Return the variables that keep a slot to its own share of the cores and GPUs."""
    import torch

    trainer = TrainerSettings.of(job.config["trainer"])
    devices = trainer.device_count
    threads = max(1, allowed_cores() // (parallel * devices))
    shared = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads))}
    if (count := torch.cuda.device_count()) >= devices and not isinstance(trainer.devices, list):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(index) for index in range(count)]
        mine = [gpus[(slot * devices + index) % count] for index in range(devices)]
        shared["CUDA_VISIBLE_DEVICES"] = ",".join(mine)
    return shared


def _report(job: Job, status: int, stopped: bool) -> None:
    state = job.state({})
    if status and not stopped and state not in ("failed", *ENDED_STATES, *ACTIVE_STATES):
        job.fail(f"Its process ended with status {status}.")  # -9 is usually lack of memory
        state = "failed"
    log.info(f"{job.name}: {state}{f': {job.error}' if state == 'failed' else ''}")
