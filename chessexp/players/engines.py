"""UCI engines: finding, running and stopping their processes, and using them as players."""

import os
import shlex
import shutil
import signal
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import chess
import chess.engine

from chessexp.errors import ChessexpError, one_line
from chessexp.players.base import BatchClocks, BatchRatings, Boards, Player, playable_moves
from chessexp.players.settings import ENGINE_TIMEOUT

STOCKFISH, FAIRY_STOCKFISH = "stockfish", "fairy-stockfish"
DEBIAN_GAMES = "/usr/games"  # where apt puts engines, and often not on PATH


class EngineFailure(ChessexpError):
    """An engine did not start, died, hung or answered nonsense."""


def find_engine(name: str) -> str:
    """Return an engine's path: from `CHESSEXP_<NAME>` if set, else PATH, else /usr/games."""
    variable = f"CHESSEXP_{name.upper().replace('-', '_')}"
    if setting := os.environ.get(variable):
        if path := shutil.which(os.path.expanduser(setting)):
            return path
        raise ChessexpError(f"{variable}={setting} is not an executable. Correct or unset it.")
    if path := which_engine(name):
        return path
    raise ChessexpError(
        f"The engine {name} is not installed. Run `sudo apt-get install {name}`, "
        f"or set {variable} to its path."
    )


def which_engine(program: str) -> str | None:
    return shutil.which(program) or shutil.which(program, path=DEBIAN_GAMES)


class EngineProcess:
    """A running engine, which ends on `close`, on any failure, or with the interpreter."""

    def __init__(self, command: Sequence[str], timeout: float = ENGINE_TIMEOUT) -> None:
        self.command, self.timeout = shlex.join(command), timeout
        try:
            self._engine = _start(list(command), timeout)
        except (chess.engine.EngineError, OSError) as error:
            raise self._failure(error) from error
        self._stop = weakref.finalize(self, _stop, self._engine)
        with self.talking() as engine:
            self.version = engine.id.get("name", "unknown")

    @contextmanager
    def talking(self) -> Iterator[chess.engine.SimpleEngine]:
        """Yield the engine, and turn whatever goes wrong with it into an `EngineFailure`."""
        try:
            yield self._engine
        except (chess.engine.EngineError, TimeoutError) as error:
            self.close()
            raise self._failure(error) from error

    def close(self) -> None:
        self._stop()

    def _failure(self, error: Exception) -> EngineFailure:
        silent = isinstance(error, TimeoutError)
        what = f"hung for {self.timeout:g} s" if silent else f"failed: {one_line(error)}"
        return EngineFailure(
            f"The engine `{self.command}` {what}. Run it by hand to check that it speaks UCI."
        )


def _start(command: list[str], timeout: float) -> chess.engine.SimpleEngine:
    # python-chess serves an engine from a thread that inherits its parent's daemon flag. Were it
    # no daemon, a script that forgot `close` would never exit.
    started: Future[chess.engine.SimpleEngine] = Future()

    def start() -> None:
        try:
            engine = chess.engine.SimpleEngine.popen_uci(command, timeout=timeout, setpgrp=True)
            started.set_result(engine)
        except Exception as error:
            started.set_exception(error)

    threading.Thread(target=start, daemon=True).start()
    return started.result()


def _stop(engine: chess.engine.SimpleEngine) -> None:
    engine.timeout = 1.0
    try:
        with suppress(chess.engine.EngineError, TimeoutError):
            engine.quit()
    finally:
        # The whole group, since the command may be a script that started the real engine.
        if os.name == "posix":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(engine.transport.get_pid(), signal.SIGKILL)
        with suppress(TimeoutError):
            engine.returncode.result(timeout=1.0)  # reaps it
        engine.close()


class LichessSettings(NamedTuple):
    skill: int
    depth: int
    seconds: float


# As fishnet, Lichess's engine client, sets them.
LICHESS_LEVELS = {
    1: LichessSettings(-9, 5, 0.05),
    2: LichessSettings(-5, 5, 0.1),
    3: LichessSettings(-1, 5, 0.15),
    4: LichessSettings(3, 5, 0.2),
    5: LichessSettings(7, 5, 0.3),
    6: LichessSettings(11, 8, 0.4),
    7: LichessSettings(16, 13, 0.5),
    8: LichessSettings(20, 22, 1.0),
}


class UciPlayer(Player):
    """Asks one engine process for each move. Its failures raise `EngineFailure`."""

    _clears_hash = False  # `ucinewgame` at every move would make some engines reload or reseed

    def __init__(
        self,
        command: Sequence[str],
        name: str,
        *,
        seconds: float = 0.1,
        depth: int | None = None,
        timeout: float = ENGINE_TIMEOUT,
    ) -> None:
        self.name = name
        self._limit = chess.engine.Limit(time=seconds, depth=depth)
        self._process = EngineProcess(command, timeout)

    def moves(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[chess.Move]:
        return [self._ask(board) for board in boards]

    def _ask(self, board: chess.Board) -> chess.Move:
        playable_moves(board)
        with self._process.talking() as engine:
            game = object() if self._clears_hash else None
            move = engine.play(board, self._limit, game=game).move
            if not move:
                raise chess.engine.EngineError(f"it gave no move in {board.fen()}")
        return move

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "engine": self._process.version, "seconds": self._limit.time}

    def close(self) -> None:
        self._process.close()


class LichessLevel(UciPlayer):
    """Fairy-Stockfish with the skill, depth and time of one of Lichess's levels."""

    # Games side by side share the process. A search of fixed depth would grow stronger on what
    # the others left in the hash table, and so with the length of the match.
    _clears_hash = True

    def __init__(self, level: int, *, timeout: float = ENGINE_TIMEOUT) -> None:
        if level not in LICHESS_LEVELS:
            raise ChessexpError(f"Lichess has no level {level}. Use stockfish:1 to stockfish:8.")
        self.level = skill, depth, seconds = LICHESS_LEVELS[level]
        path = find_engine(FAIRY_STOCKFISH)
        super().__init__(
            [path], f"stockfish:{level}", seconds=seconds, depth=depth, timeout=timeout
        )
        if not self._process.version.startswith("Fairy-Stockfish"):
            self.close()
            raise ChessexpError(
                f"{path} is {self._process.version}, but Lichess's levels are played by "
                "Fairy-Stockfish. Run `sudo apt-get install fairy-stockfish`, or use uci:COMMAND."
            )
        with self._process.talking() as engine:
            classical = {"Use NNUE": False} if "Use NNUE" in engine.options else {}
            engine.configure({"Skill Level": skill, **classical})

    def describe(self) -> dict[str, Any]:
        return super().describe() | self.level._asdict()


def split_command(command: str) -> list[str]:
    """Return the words of an engine's command line, with the program's full path first."""
    whole = os.path.expanduser(command.strip())
    try:
        # A path with spaces is typed without inner quotes more often than with them.
        words = [whole] if os.path.isfile(whole) else shlex.split(command)
    except ValueError as error:
        raise ChessexpError(f"Cannot split uci:{command}: {error}. Check its quotes.") from error
    if not words:
        raise ChessexpError("uci: has no command. Name the engine, as in uci:stockfish.")
    program, *arguments = map(os.path.expanduser, words)
    path = which_engine(program) or which_engine(os.path.abspath(program))
    if path is None:
        raise ChessexpError(
            f"The engine {program!r} is missing or not executable. Give its path after uci:."
        )
    return [path, *arguments]
