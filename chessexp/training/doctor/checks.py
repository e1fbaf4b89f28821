"""Running checks, and those of what a run relies on: packages, the device, engines, W&B and SLURM.

Each check has a process of its own, so that a crash or a hang costs only that one.
"""

import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Literal

import chess
import torch

from chessexp.config.training import TrainerSettings
from chessexp.errors import ChessexpError, one_line
from chessexp.players.engines import UciPlayer, find_engine
from chessexp.threads import allowed_cores
from chessexp.training.hardware import cuda_obstacle, device_arguments
from chessexp.training.processes import PARENT_VARIABLE, die_with_parent
from chessexp.training.tracking import INSTALL_WANDB, is_installed
from chessexp.version import VERSION

PACKAGES = ("torch", "lightning", "hydra-core", "wandb", "submitit", "chess", "pyarrow")
SECONDS_TO_REPLY = 10
_SLURM_CONFIGS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf")


@dataclass(frozen=True)
class Finding:
    detail: str  # one line; unless all is well, with the remedy
    state: Literal["ok", "failed", "skipped"] = "ok"
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    name: str
    examine: Callable[[], Finding]  # it may raise
    remedy: str  # for a failure that names none of its own
    timeout: float = 150  # seconds after which it counts as hung, on a machine with cores to spare


def run_checks(
    checks: Iterable[Check], *, at_once: int, deadline: float
) -> Iterator[tuple[str, Finding]]:
    """Yield each check's name and finding as it ends. The deadline is by `time.monotonic`."""
    waiting, running = deque(checks), list[_Running]()
    late = Finding("There was no time left for it. Give more with --seconds.", "skipped")
    try:
        while waiting or running:
            while waiting and len(running) < at_once and time.monotonic() < deadline:
                running.append(_Running(waiting.popleft()))
            wait([each.answers for each in running], timeout=0.2)
            is_late = time.monotonic() >= deadline
            for each in list(running):
                if finding := each.finding() or (late if is_late else None):
                    each.end()
                    running.remove(each)
                    yield each.check.name, finding
            while waiting and is_late:
                yield waiting.popleft().name, late
    finally:
        for each in running:
            each.end()


class _Running:
    def __init__(self, check: Check) -> None:
        # A fork has torch imported already, but CUDA does not survive one, nor does macOS.
        can_fork = sys.platform == "linux" and not torch.cuda.is_initialized()
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        self.check, self.started = check, time.monotonic()
        self.answers, sender = context.Pipe(duplex=False)
        self.process = context.Process(target=_examine, args=(check, sender, os.getpid()))
        self.process.start()
        sender.close()

    def finding(self) -> Finding | None:
        has_ended = not self.process.is_alive()  # read first: it may answer and end in between
        if self.answers.poll():
            with suppress(EOFError):
                return self.answers.recv()
        if has_ended:
            problem = f"Its process died with status {self.process.exitcode}"
        elif (waited := time.monotonic() - self.started) > self.check.timeout * _load_factor():
            problem = f"It gave no answer within {waited:.0f} s"
        else:
            return None
        return Finding(f"{problem}. {self.check.remedy}", "failed")

    def end(self) -> None:
        if os.name == "posix":  # with the compilers and ranks that it started
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self.answers.close()


def _load_factor() -> float:
    """Return how many times slower other work makes this machine, so that slow is not hung."""
    load = os.getloadavg()[0] if hasattr(os, "getloadavg") else 0
    return max(1, load / (os.cpu_count() or 1))


def _examine(check: Check, answers: Connection, parent: int) -> None:
    if os.name == "posix":
        os.setsid()
    os.environ[PARENT_VARIABLE] = str(parent)
    die_with_parent()
    with open(os.devnull, "w") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    try:
        finding = check.examine()
    except ChessexpError as error:
        finding = Finding(one_line(error), "failed")
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {one_line(error)}".partition(" Set TORCHDYNAMO")[0]
        finding = Finding(f"{cause[:300].rstrip('.')}. {check.remedy}", "failed")
    answers.send(finding)


def examine_versions() -> Finding:
    present = [name for name in PACKAGES if name != "wandb" or is_installed(name)]
    versions = {"python": platform.python_version(), "chessexp": VERSION}
    versions |= {name: version(name) for name in present}
    listed = ", ".join(f"{name} {number}" for name, number in versions.items())
    return Finding(f"{listed}, on {platform.system()} {platform.machine()}", facts=versions)


def examine_device(trainer: TrainerSettings) -> Finding:
    """Its facts say where the other checks train. Without them, they train on the CPU."""
    cards = range(torch.cuda.device_count() if trainer.accelerator not in ("cpu", "mps") else 0)
    if cards and (obstacle := cuda_obstacle(cards, launch=True)):
        raise ChessexpError(f"The GPU cannot be used: {obstacle}")
    if trainer.accelerator == "auto" and not torch.backends.cuda.is_built() and _has_nvidia_card():
        raise ChessexpError(
            f"nvidia-smi lists a GPU, but torch {torch.__version__} is built without CUDA. "
            "Install a CUDA build of torch."
        )
    chosen = device_arguments(trainer.but(devices=1))
    names = [f"{allowed_cores()} CPU cores ({torch.backends.cpu.get_cpu_capability()})"]
    for card in map(torch.cuda.get_device_properties, cards):
        names.append(f"{card.name} ({card.total_memory / 2**30:.0f} GiB)")
    if trainer.accelerator != "mps" and torch.backends.mps.is_available():
        names.append("Apple's GPU, which trainer.accelerator=mps uses")
    facts = {key: chosen[key] for key in ("accelerator", "precision")} | {"gpus": len(cards)}
    place = f"training on {facts['accelerator']} in {facts['precision']}"
    return Finding(f"{', '.join(names)}; {place}", facts=facts)


def _has_nvidia_card() -> bool:
    return bool(shutil.which("nvidia-smi")) and _ask("nvidia-smi", "-L").stdout.startswith("GPU")


def examine_engine(name: str) -> Finding:
    try:
        path = find_engine(name)
    except ChessexpError as error:
        if "is not installed" not in str(error):  # a variable names it, wrongly
            raise
        return Finding(f"{error} Judging needs it, and training does not.", "skipped")
    with UciPlayer([path], name, timeout=SECONDS_TO_REPLY) as engine:
        move = chess.Board().san(engine.move(chess.Board()))
        return Finding(f"{engine.describe()['engine']} at {path} plays {move}")


def examine_wandb(scratch: Path) -> Finding:
    if not is_installed("wandb"):
        return Finding(f"It is not installed, and runs log to CSV. {INSTALL_WANDB}.", "skipped")
    import wandb

    from chessexp.training.tracking.syncing import (
        NOT_LOGGED_IN,
        checked_settings,
        online_obstacle,
    )

    settings = checked_settings()
    if settings.mode == "disabled":
        return Finding("It is disabled by WANDB_MODE.", "skipped")
    quiet = wandb.Settings(console="off", silent=True)
    with wandb.init(mode="offline", dir=scratch, settings=quiet) as run:
        run.log({"doctor": 1})
    if settings.mode != "online":
        return Finding("It records offline, as it is set to; `chessexp sync` uploads later")
    if (obstacle := online_obstacle()) == NOT_LOGGED_IN:
        return Finding(f"It records offline. Online is untried, as {obstacle}.", "skipped")
    if obstacle:
        raise ChessexpError(
            f"W&B is not usable online: {obstacle}. Check the network, or set WANDB_MODE=offline."
        )
    user = wandb.Api(timeout=SECONDS_TO_REPLY).viewer.username
    return Finding(f"It records offline, and {settings.base_url} knows you as {user}")


def examine_slurm() -> Finding:
    if not all(map(shutil.which, ("sbatch", "squeue", "srun", "sinfo"))):
        return Finding("Its commands are not on PATH; only clusters need them.", "skipped")
    is_stated = "SLURM_CONF" in os.environ or "SLURM_CONF_SERVER" in os.environ
    is_configured = is_stated or any(Path(x, "slurm.conf").exists() for x in _SLURM_CONFIGS)
    # A site's own build may keep its configuration anywhere; a system package does not.
    if not is_configured and Path(str(shutil.which("sinfo"))).resolve() == Path("/usr/bin/sinfo"):
        return Finding("It is installed, with no slurm.conf. Set SLURM_CONF to try it.", "skipped")
    answer = _ask("sinfo", "--noheader", "--format=%P (%a, %D nodes, gres %G)")
    if answer.returncode:
        raise RuntimeError(answer.stderr.strip())
    partitions = answer.stdout.replace("(null)", "none").splitlines()
    return Finding(f"{_ask('sinfo', '--version').stdout.strip()}: {', '.join(partitions[:8])}")


def _ask(*command: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True, check=False)
