"""Requests to stop: Ctrl-C, SIGTERM (pre-emption) and SIGUSR2 (SLURM's time limit is near)."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

TIME_LIMIT_SIGNAL = getattr(signal, "SIGUSR2", None)  # Windows has none
STOP_SIGNALS = tuple(filter(None, (signal.SIGINT, signal.SIGTERM, TIME_LIMIT_SIGNAL)))

Handler = Callable[[int, Any], None]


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
