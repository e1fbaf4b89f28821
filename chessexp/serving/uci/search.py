"""One `go` that has not had its `bestmove`, and the tree search that may answer it."""

import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import chess

from chessexp.players.base import Clocks, Player
from chessexp.players.settings import MAX_NODES
from chessexp.serving.opinions import Opinion, Score, centipawns_for
from chessexp.serving.uci.messages import Go, format_score

if TYPE_CHECKING:
    from chessexp.players.search import Variation

REPORT_SECONDS = 0.5
STEP_SECONDS = 0.05  # about the longest that `stop` waits


class TreeSearch:
    """A network's search, taken in steps so that the host is heard in between.

    It ends at the nodes of `go` or else of the player, at its depth, or when the time is up.
    """

    def __init__(
        self,
        player: Player,
        board: chess.Board,
        allowed: Sequence[chess.Move],
        clocks: Clocks | None,
        go: Go,
    ) -> None:
        self._player, self._board = player, board
        self._tree = player.tree(board, allowed, clocks=clocks)
        if (nodes := go.number("nodes")) is None:
            nodes = MAX_NODES if "infinite" in go.words else player.nodes
        if player.settings.elo:  # more would be another strength
            nodes = min(nodes, player.nodes)
        self._nodes = int(min(max(nodes, 1), MAX_NODES))
        self._depth = go.number("depth") or math.inf
        self._started = self._reported = time.monotonic()
        self._chosen: chess.Move | None = None
        self.is_over = False

    def step(self, seconds: float | None) -> None:
        """Add the leaves that fit in the time left. The root is evaluated however short that is."""
        tree = self._tree
        seconds_per_node = (time.monotonic() - self._started) / max(tree.nodes, 1)
        allowance = STEP_SECONDS if seconds is None else min(seconds, STEP_SECONDS)
        has_time = seconds is None or seconds > seconds_per_node
        if has_time or not tree.nodes:
            self._player.grow(
                [tree], self._nodes, max(int(allowance / (seconds_per_node + 1e-6)), 1)
            )
        self.is_over = not has_time or tree.is_done(self._nodes) or tree.deepest >= self._depth

    def choose(self) -> chess.Move:
        self._chosen = self._player.choose(self._board, self._tree.policy())
        return self._chosen

    def info_lines(self, line_count: int, show_wdl: bool) -> Iterator[str]:
        """Yield `info` lines, twice a second and at the end, when the chosen move leads them."""
        if not self.is_over and time.monotonic() < self._reported + REPORT_SECONDS:
            return
        tree, self._reported = self._tree, time.monotonic()
        seconds = self._reported - self._started
        ranked = [move for move, _ in Counter(tree.policy()).most_common()]
        ranked.sort(key=lambda move: move != self._chosen)
        variations = [tree.variation(move) for move in ranked[:line_count]]
        depth = len(variations[0].moves)
        for rank, variation in enumerate(variations, start=1):
            yield (
                f"info depth {depth} seldepth {max(tree.deepest, depth)} "
                f"multipv {rank} score {format_score(_score(variation), show_wdl)} "
                f"nodes {tree.nodes} nps {round(tree.nodes / (seconds + 1e-6))} "
                f"time {round(1000 * seconds)} pv {' '.join(map(str, variation.moves))}"
            )


def _score(variation: "Variation") -> Score:
    expected, draw = (1 + variation.value) / 2, variation.draw_chance
    chances = (expected - draw / 2, draw, 1 - expected - draw / 2)
    return Score(centipawns_for(expected), variation.moves_to_mate, chances)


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
    tree_search: TreeSearch | None = None  # while it lasts
    pause: float = 0.0  # a person's time over the move, which the answer waits for

    def seconds_left(self) -> float | None:
        if self.held or self.seconds is None:
            return None
        return min(max(self.started + self.seconds - time.monotonic(), 0), threading.TIMEOUT_MAX)

    def pause_left(self) -> float:
        return max(self.started + self.pause - time.monotonic(), 0)

    def timeout(self) -> float | None:
        """Return how long the engine may wait for the host; None is for ever."""
        if self.tree_search:
            return 0
        return self.pause_left() if self.best and not self.held else self.seconds_left()

    def is_due(self) -> bool:
        if self.held or self.tree_search:
            return False
        return not self.pause_left() if self.best else self.seconds_left() == 0
