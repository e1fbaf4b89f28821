"""One `go` that has not had its `bestmove`."""

import queue
import threading
import time
from dataclasses import dataclass, field

import chess

from chessexp.players.base import Clocks
from chessexp.serving.opinions import Opinion
from chessexp.serving.uci.growth import Growth


@dataclass
class Search:
    held: bool  # by `infinite` or `ponder`, until the host says otherwise
    endless: bool  # `infinite`: only `stop` ends it
    board: chess.Board = field(default_factory=chess.Board)
    allowed: list[chess.Move] = field(default_factory=list)
    clocks: Clocks | None = None
    seconds: float | None = None  # what the clock allows
    started: float = field(default_factory=time.monotonic)
    answers: queue.SimpleQueue[Opinion | Exception] = field(default_factory=queue.SimpleQueue)
    best: str | None = None
    growth: Growth | None = None  # a network's tree search, while it lasts
    pause: float = 0.0  # a person's time over the move, which the answer waits for

    def seconds_left(self) -> float | None:
        if self.held or self.seconds is None:
            return None
        return min(max(self.started + self.seconds - time.monotonic(), 0), threading.TIMEOUT_MAX)

    def pause_left(self) -> float:
        return max(self.started + self.pause - time.monotonic(), 0)

    def patience(self) -> float | None:
        """Return how long the engine may wait for the host; None is for ever."""
        if self.growth:
            return 0
        return self.pause_left() if self.best and not self.held else self.seconds_left()

    def is_due(self) -> bool:
        if self.held or self.growth:
            return False
        return not self.pause_left() if self.best else self.seconds_left() == 0
