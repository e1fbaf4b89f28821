"""A player as a UCI engine.

One loop owns all state and all output. It waits on a queue that receives the host's lines and
the answers of the other players; those run in a thread, so that the host is never kept waiting.
A network answers within the loop: in one pass, or by growing its tree between the host's lines.
"""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import chess

from chessexp.errors import ChessexpError, one_line
from chessexp.players.base import Player
from chessexp.serving.opinions import Opinion, consider, rank_by_material
from chessexp.serving.uci.messages import ClockLog, Go, info_lines, read_position
from chessexp.serving.uci.options import PlayerLoader, UciOptions
from chessexp.serving.uci.search import Search, TreeSearch
from chessexp.version import VERSION

STOP_GRACE_SECONDS = 1.0  # how long a searching player may go on after `stop`


class Command(NamedTuple):
    words: list[str]  # those after the command's name
    line: str


class UciEngine:
    def __init__(self, options: UciOptions, send: Callable[[str], None]) -> None:
        self._options, self._send = options, send
        self._declarations = options.declarations()
        self._loader = PlayerLoader(options)
        self._position: chess.Board | ChessexpError = chess.Board()
        self._clock_log = ClockLog()
        self._search: Search | None = None
        self._events: queue.SimpleQueue[str] = queue.SimpleQueue()  # "" only wakes the loop
        self._player_lock = threading.Lock()
        self._running = True
        self._handlers: dict[str, Callable[[Command], None]] = {
            "uci": self._identify,
            "isready": self._get_ready,
            "setoption": self._set_option,
            "ucinewgame": self._start_game,
            "position": self._set_position,
            "go": self._go,
            "ponderhit": self._ponder_hit,
            "stop": lambda command: self._stop(),
            "quit": self._quit,
        }

    def run(self, lines: Iterable[str]) -> None:
        """Answer the host until it says `quit` or its lines end."""
        threading.Thread(target=self._listen, args=[lines], daemon=True).start()
        try:
            while self._running:
                with suppress(queue.Empty):
                    self._dispatch(self._events.get(timeout=self._timeout()))
                self._advance()
        finally:
            self._loader.close()

    def _timeout(self) -> float | None:
        return None if self._search is None else self._search.timeout()

    def _listen(self, lines: Iterable[str]) -> None:
        try:
            for line in lines:
                self._events.put(line)
        finally:
            self._events.put("quit")

    def _dispatch(self, line: str) -> None:
        words = line.split()
        for index, word in enumerate(words):  # UCI skips unknown words before a command
            if word in self._handlers:
                self._handlers[word](Command(words[index + 1 :], line))
                return

    def _identify(self, command: Command) -> None:
        self._send(f"id name chessexp {VERSION}")
        self._send("id author the chessexp developers")
        for declaration in self._declarations:
            self._send(declaration)
        self._send("uciok")

    def _get_ready(self, command: Command) -> None:
        if self._search is None:
            self._ready_player()
        self._send("readyok")

    def _ready_player(self) -> Player | None:
        try:
            return self._loader.get()
        except ChessexpError as error:
            self._explain(error)
            if self._loader.wants_first_player:  # a bad command line, not just a bad option
                raise
            return None

    def _set_option(self, command: Command) -> None:
        try:
            seed = self._options.play.seed  # which a `Model` with settings may also change
            if self._options.apply(command.line) == "seed" or self._options.play.seed != seed:
                self._loader.reseed()
        except ChessexpError as error:
            self._explain(error)

    def _start_game(self, command: Command) -> None:
        self._position, self._clock_log = chess.Board(), ClockLog()

    def _set_position(self, command: Command) -> None:
        try:
            self._position = read_position(command.words)
        except ChessexpError as error:
            self._position = error

    def _go(self, command: Command) -> None:
        self._stop()
        endless = "infinite" in command.words
        search = self._search = Search(held=endless or "ponder" in command.words, endless=endless)
        if isinstance(self._position, ChessexpError):
            search.answers.put(self._position)
            return
        go = Go(command.words)
        search.board, search.allowed = self._position, go.allowed_moves(self._position)
        search.clocks = self._clock_log.read(search.board, go, self._options.base_seconds)
        if not search.allowed:
            self._send(f"info depth 0 score {'mate' if search.board.is_check() else 'cp'} 0")
        if not search.allowed or (player := self._ready_player()) is None:
            search.best = "(none)"
            return
        search.pause = self._human_pause(player, search, go)
        if player.nodes > 1:
            search.tree_search = TreeSearch(player, search.board, search.allowed, search.clocks, go)
            search.seconds = go.seconds_to_search(search.board.turn, self._options.move_overhead)
        elif player.has_policy:
            self._think(player, search)
        else:
            milliseconds = go.milliseconds(search.board.turn, self._options.move_overhead)
            search.seconds = None if milliseconds is None else milliseconds / 1000
            threading.Thread(
                target=self._think_in_thread, args=[player, search], daemon=True
            ).start()

    def _human_pause(self, player: Player, search: Search, go: Go) -> float:
        if not self._options.human_time or search.endless:
            return 0
        try:
            seconds = player.think_seconds(search.board, search.clocks) or 0
        except ChessexpError:  # asking for the move will meet it again, and report it
            return 0
        allowed = go.milliseconds(search.board.turn, self._options.move_overhead)
        return seconds if allowed is None else min(seconds, allowed / 1000)

    def _think(self, player: Player, search: Search) -> None:
        try:
            board, lines = search.board.copy(), self._options.multipv
            search.answers.put(consider(player, board, search.allowed, lines, search.clocks))
        except Exception as error:
            search.answers.put(error)

    def _think_in_thread(self, player: Player, search: Search) -> None:
        # A search that ran out of time cannot be interrupted, and may still hold the player.
        with self._player_lock:
            if search.best is None:
                self._think(player, search)
        self._events.put("")

    def _grow(self, search: Search, seconds: float | None) -> None:
        """Take one step of a tree search that has that long left, and report when it is time."""
        if (tree_search := search.tree_search) is None:
            return
        try:
            tree_search.step(seconds)
        except ChessexpError as error:
            search.tree_search = None
            search.answers.put(error)
            return
        if tree_search.is_over:
            search.tree_search, search.best = None, tree_search.choose().uci()
        for line in tree_search.info_lines(self._options.multipv, self._options.uci_showwdl):
            self._send(line)

    def _ponder_hit(self, command: Command) -> None:
        if self._search and self._search.held and not self._search.endless:
            self._search.held, self._search.started = False, time.monotonic()

    def _stop(self) -> None:
        if search := self._search:
            search.held = False
            self._grow(search, 0)
            left = search.seconds_left()
            grace = STOP_GRACE_SECONDS if left is None else min(left, STOP_GRACE_SECONDS)
            self._collect(search, wait=grace)
            self._finish(search)

    def _quit(self, command: Command) -> None:
        self._stop()
        self._running = False

    def _advance(self) -> None:
        if search := self._search:
            self._grow(search, search.seconds_left())
            self._collect(search, wait=0)
            if search.is_due():
                self._finish(search)

    def _collect(self, search: Search, wait: float) -> None:
        if search.best is not None:
            return
        try:
            answer = search.answers.get(timeout=wait)
        except queue.Empty:
            return
        if isinstance(answer, Opinion):
            self._report(search, answer)
        elif isinstance(answer, ChessexpError):
            self._explain(answer)
            search.best = "(none)"
        else:
            raise answer

    def _finish(self, search: Search) -> None:
        if search.best is None:
            self._send("info string The player did not answer in time: this move is by material.")
            fallback = rank_by_material(search.board, search.allowed, self._options.multipv)
            self._report(search, fallback)
        self._send(f"bestmove {search.best}")
        self._search = None

    def _report(self, search: Search, opinion: Opinion) -> None:
        milliseconds = round(1000 * (time.monotonic() - search.started))
        for line in info_lines(opinion, milliseconds, show_wdl=self._options.uci_showwdl):
            self._send(line)
        search.best = opinion.lines[0][0].uci()

    def _explain(self, error: ChessexpError) -> None:
        self._send(f"info string {one_line(error)}")


def serve_on_stdio(options: UciOptions) -> None:
    """Speak UCI on this process's stdin and stdout. Whatever else is printed goes to stderr."""
    sys.stdout.flush()
    protocol = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # catches prints from C code too

    # Not sys.stdin: a thread still blocked on that object would abort the interpreter's exit.
    # The protocol is UTF-8, and the bytes of a path must reach the file system unchanged.
    lines = os.fdopen(os.dup(sys.stdin.fileno()), encoding="utf-8-sig", errors="surrogateescape")
    with (
        suppress(BrokenPipeError),  # the host has gone
        os.fdopen(protocol, "w", encoding="utf-8", errors="replace") as host,
    ):
        UciEngine(options, lambda line: print(line, file=host, flush=True)).run(lines)
