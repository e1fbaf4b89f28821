"""Running checks, each in a process of its own, so that a crash or a hang costs only that one."""

import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import Any, Literal

import torch

from chessexp.errors import ChessexpError, one_line
from chessexp.training.processes import PARENT_VARIABLE, die_with_parent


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
    patience: float = 150  # seconds after which it counts as hung, on a machine with cores to spare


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
        elif (waited := time.monotonic() - self.started) > self.check.patience * _crowding():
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


def _crowding() -> float:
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
