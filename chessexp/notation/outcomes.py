"""A game's outcome for the side to move, as batches hold it."""

from enum import IntEnum


class Outcome(IntEnum):
    """Shards store -1, 0, 1 or null; a batch holds that number plus one, or `UNKNOWN`."""

    LOSS = 0
    DRAW = 1
    WIN = 2
    UNKNOWN = 3
