"""The game's clocks, pieced together from one `go` after another."""

import chess

from chessexp.players.base import Clocks
from chessexp.serving.uci.messages import Go

BOOK_PLIES = 20  # a host may play this far from its book before it starts the clocks


class ClockLog:
    """UCI tells neither the base time nor earlier clocks, so they are kept from earlier `go`s."""

    def __init__(self) -> None:
        self._start: chess.Board | None = None
        self._base: float | None = None
        self._before_ply: dict[int, float | None] = {}
        self._last_ply = 0

    def read(self, board: chess.Board, go: Go, base_seconds: float | None = None) -> Clocks | None:
        """Return the clocks for this `go`, or None if it has none."""
        ply, start = len(board.move_stack), board.root()
        if start != self._start or ply < self._last_ply:
            self._start, self._base, self._before_ply = start, None, {}
        self._last_ply = ply
        own, opponents = go.seconds(board.turn, "time"), go.seconds(not board.turn, "time")
        if own is None:
            return None
        if ply < 2 and board.ply() <= BOOK_PLIES:
            self._base = own
        elif not self._before_ply and board.ply() <= BOOK_PLIES:
            self._base = max(own, opponents or 0)
        base = base_seconds or self._base
        # The opponent's clock stands still until this move is made.
        self._before_ply |= {ply: own, ply + 1: opponents}
        earlier = [self._before_ply.get(each, base if each < 2 else None) for each in range(ply)]
        return Clocks(own, opponents, base, go.seconds(board.turn, "inc") or 0, earlier)
