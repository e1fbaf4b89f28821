"""Spreading work over the cores that this process is allowed."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def allowed_cores() -> int:
    """Return the least of what CPU affinity, SLURM and a container's quota grant."""
    limits = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if os.environ.get(name, "").isdecimal():
            limits.append(int(os.environ[name]))
    with suppress(OSError, ValueError):  # no such file, or "max" for no quota
        quota, period = map(int, CGROUP_QUOTA.read_text().split())
        limits.append(math.ceil(quota / period))
    return max(1, min(limits))


def map_in_order(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `map`, with up to `ahead` items in the pool beyond the one being waited for.

    The lead builds up gradually, so a consumer that stops early has wasted little. An error from
    `items` is raised in its turn, after the results before it.
    """
    pending: deque[Future[Result]] = deque()
    iterator, delivered = iter(items), 0
    while True:
        try:
            item = next(iterator)
        except Exception as end:
            while pending:
                yield pending.popleft().result()
            if isinstance(end, StopIteration):
                return
            raise
        pending.append(pool.submit(function, item))
        if len(pending) > min(ahead, delivered):
            yield pending.popleft().result()
            delivered += 1
