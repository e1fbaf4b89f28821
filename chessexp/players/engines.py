"""Finding, running and stopping UCI engine processes."""

import os
import shlex
import shutil
import signal
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import chess.engine

from chessexp.errors import ChessexpError, one_line

STOCKFISH, FAIRY_STOCKFISH = "stockfish", "fairy-stockfish"
DEBIAN_GAMES = "/usr/games"  # where apt puts engines, and often not on PATH
TIMEOUT_SECONDS = 30.0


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

    def __init__(self, command: Sequence[str], timeout: float = TIMEOUT_SECONDS) -> None:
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
