"""A run's processes: who starts them (srun, torchrun or our worker), and the signals to stop.

Lightning starts further ranks by repeating the command line, which in a sweep would repeat the
whole sweep. So a run on several devices goes to a worker whose command is one resolved config.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from chessexp.config.training import TrainerSettings
from chessexp.errors import ChessexpError
from chessexp.threads import allowed_cores

PARENT_VARIABLE = "CHESSEXP_PARENT_PID"
WORKER_ERROR_FILE = ".worker-error"
# Requests to stop: Ctrl-C, SIGTERM (pre-emption) and SIGUSR2 (SLURM's time limit is near).
TIME_LIMIT_SIGNAL = getattr(signal, "SIGUSR2", None)  # Windows has none
STOP_SIGNALS = tuple(filter(None, (signal.SIGINT, signal.SIGTERM, TIME_LIMIT_SIGNAL)))
Handler = Callable[[int, Any], None]


def started_by_srun() -> bool:
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1


def started_by_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def external_rank() -> int | None:
    """Return this process's rank if srun or torchrun started all the ranks."""
    if started_by_torchrun():
        return int(os.environ["RANK"])
    return int(os.environ["SLURM_PROCID"]) if started_by_srun() else None


def is_first_rank() -> bool:
    """Tell, before any Trainer exists, whether this process is the one that writes."""
    return not external_rank() and os.environ.get("LOCAL_RANK", "0") == "0"


def started_on_this_node() -> int | None:
    """Return how many ranks srun or torchrun started on each node, if one of them did."""
    if started_by_torchrun():
        return int(os.environ["LOCAL_WORLD_SIZE"])
    if started_by_srun():
        nodes = int(os.environ.get("SLURM_STEP_NUM_NODES", "1"))
        return int(os.environ["SLURM_STEP_NUM_TASKS"]) // nodes
    return None


def require_processes(trainer: TrainerSettings) -> None:
    if started_by_srun() and not started_by_torchrun():
        _require_tasks_per_node(trainer)
    if external_rank() is not None:
        started = int(os.environ["WORLD_SIZE" if started_by_torchrun() else "SLURM_STEP_NUM_TASKS"])
        if started != trainer.world_size:
            raise ChessexpError(
                f"{started} processes were started, but trainer.devices={trainer.devices} on "
                f"trainer.num_nodes={trainer.num_nodes} makes {trainer.world_size}. "
                "Start one process for each device."
            )
    elif trainer.num_nodes > 1:
        raise ChessexpError(
            f"trainer.num_nodes={trainer.num_nodes} needs a process on each node. "
            "Add hydra/launcher=slurm, or start the command with srun or torchrun."
        )


def _require_tasks_per_node(trainer: TrainerSettings) -> None:
    """Lightning reads the layout from these two variables, and `srun -n` sets only the first."""
    nodes, each = int(os.environ.get("SLURM_NNODES", "1")), os.environ.get("SLURM_NTASKS_PER_NODE")
    if (nodes, each) == (trainer.num_nodes, str(trainer.device_count)):
        return
    started, wanted = int(os.environ["SLURM_STEP_NUM_TASKS"]), trainer.device_count
    if trainer.world_size > 1:
        nodes = trainer.num_nodes
    else:
        wanted = max(1, started // nodes)
    raise ChessexpError(
        f"{started} processes were started, but not as one task for each device on each node. Use "
        f"`srun --nodes={nodes} --ntasks-per-node={wanted}`, without -n or --ntasks, with "
        f"trainer.num_nodes={nodes} trainer.devices={wanted}."
    )


def threads_for(trainer: TrainerSettings) -> int:
    stated = trainer.threads or os.environ.get("OMP_NUM_THREADS")
    if not stated and external_rank() is not None:
        stated = os.environ.get("SLURM_CPUS_PER_TASK")
    return int(stated or max(1, allowed_cores() // trainer.device_count))


def import_path() -> dict[str, str]:
    """Return the PYTHONPATH that a child needs if chessexp runs from a source tree, uninstalled."""
    root = Path(__file__).parents[2]
    if not (root / "pyproject.toml").exists() or str(root) not in map(os.path.abspath, sys.path):
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(root)]))}


def child_environment() -> dict[str, str]:
    """Return the environment for a child that imports chessexp and calls `die_with_parent`."""
    return {**os.environ, **import_path(), PARENT_VARIABLE: str(os.getpid())}


def die_with_parent() -> None:
    """End this process as soon as its launcher is gone, so that SIGKILL leaves nothing training.

    A wrapper script, or the redirector that is a venv's Python on Windows, may stand in between.
    """
    from filelock._identity import process_alive  # on Windows, `os.kill` cannot ask

    launcher = int(os.environ.get(PARENT_VARIABLE, os.getppid()))
    os.environ[PARENT_VARIABLE] = str(os.getpid())  # for the ranks that Lightning starts
    first_parent = os.getppid()  # it changes once that process has died, even as a zombie

    def watch() -> None:
        while process_alive(launcher) and os.getppid() == first_parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_worker(config_file: Path) -> None:
    """Train in a fresh process, which is told of any request to stop."""
    error_file = config_file.with_name(WORKER_ERROR_FILE)
    error_file.unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "chessexp.training.worker", str(config_file)]
    received: list[int] = []

    def forward(number: int, frame: object) -> None:
        received.append(number)
        worker.terminate()

    with (
        subprocess.Popen(command, env=child_environment()) as worker,
        handling(STOP_SIGNALS, forward),
    ):
        status = worker.wait()
    if status and received:
        Stopped(received[0]).pass_on()
    if error_file.exists():
        raise ChessexpError(error_file.read_text(encoding="utf-8"))
    if status:
        raise ChessexpError(
            f"A training process ended with status {status}; its output is above. "
            "The same command continues from the last checkpoint."
        )


class Stopped(BaseException):
    """Training has saved its state because of a signal, which still has to take effect."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number

    def pass_on(self) -> NoReturn:
        """Do what the signal asks. Call it once the earlier handlers are back in place."""
        if self.number == signal.SIGINT:
            raise KeyboardInterrupt from None
        if self.number == TIME_LIMIT_SIGNAL:
            earlier = signal.getsignal(self.number)
            if callable(earlier):
                earlier(self.number, None)  # submitit's, which counts timeouts and requeues
            elif "SLURM_JOB_ID" in os.environ:
                subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=False)
        raise SystemExit(128 + self.number) from None


def install(numbers: Iterable[int], handler: Handler) -> dict[int, Any]:
    """Set a handler and return the earlier ones. Only the main thread may, so others do nothing."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number in numbers}


@contextmanager
def handling(numbers: Iterable[int], handler: Handler) -> Iterator[None]:
    earlier = install(numbers, handler)
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
