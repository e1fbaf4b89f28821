"""The error that users are meant to read, and how a program ends on it."""

import difflib
import os
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class ChessexpError(ValueError):
    """Bad input or a missing resource. The message is one line: the cause, then the remedy."""


class UnfinishedJobs(ChessexpError):
    """Some of a sweep's jobs failed. `outcome` is what it would have returned."""

    def __init__(self, message: str, outcome: dict[str, Any]) -> None:
        super().__init__(message)
        self.outcome = outcome


def one_line(error: BaseException) -> str:
    """Return an error's message with its line breaks and indentation folded away."""
    return " ".join(str(error).split())


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Return a sentence that offers the nearest known word, or nothing if none is near.

    >>> did_you_mean("max_step", ["devices", "max_steps"], "trainer.")
    'Did you mean trainer.max_steps?'
    """
    nearest = difflib.get_close_matches(word, [name for name in known if name != word], 1)
    return f"Did you mean {prefix}{nearest[0]}?" if nearest else ""


@contextmanager
def needing_packages(purpose: str) -> Iterator[None]:
    """Name the package that the small install lacks, in place of a traceback."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ChessexpError(
            f"{purpose} needs the package {error.name}, which is not installed. "
            "Install it, or chessexp with all its dependencies."
        ) from error


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the process with one line and no traceback on an error that is not a bug."""
    try:
        yield
        sys.stdout.flush()  # at exit, a failure could no longer be caught
    except ChessexpError as error:
        sys.exit(f"error: {one_line(error)}")
    except BrokenPipeError:
        if not _stdout_has_no_reader():
            sys.exit("error: a process that this one was writing to has ended. Run it again.")
        # As after `| head`, which has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # it is flushed again
        sys.exit(141)
    except OSError as error:
        sys.exit(f"error: {one_line(error)}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)


def _stdout_has_no_reader() -> bool:
    if sys.platform == "win32":  # where that is another error
        return False
    poller = select.poll()
    poller.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return bool(poller.poll(0))
