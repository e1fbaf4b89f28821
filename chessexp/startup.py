"""What a process of chessexp's own does first. A program that imports chessexp is left alone."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_garbage_less_often() -> None:
    """At Python's default, a seventh of the time to import torch goes on searching for cycles."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
