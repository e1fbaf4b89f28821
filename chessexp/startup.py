"""What a process of chessexp's own does first. A program that imports chessexp is left alone."""

import gc
import logging
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_garbage_less_often() -> None:
    """At Python's default, a seventh of the time to import torch goes on searching for cycles."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


class _ToStderr(logging.Handler):
    """Looks `sys.stderr` up for each message, since jobs and W&B redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def show_messages() -> None:
    """Print what chessexp logs at INFO and above. In a user's program, `logging` decides."""
    logger = logging.getLogger("chessexp")
    logger.handlers, logger.propagate = [_ToStderr()], False
    logger.setLevel(logging.INFO)
