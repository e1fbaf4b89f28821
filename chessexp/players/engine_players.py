"""Engines as players: any UCI program, and Lichess's eight levels."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import chess
import chess.engine

from chessexp.errors import ChessexpError
from chessexp.players.base import Clocks, Player, playable_moves
from chessexp.players.engines import (
    FAIRY_STOCKFISH,
    TIMEOUT_SECONDS,
    EngineProcess,
    find_engine,
    which_engine,
)

if TYPE_CHECKING:
    from chessexp.notation.arrays import Ratings


class Level(NamedTuple):
    skill: int
    depth: int
    seconds: float


# As fishnet, Lichess's engine client, sets them.
LICHESS_LEVELS = {
    1: Level(-9, 5, 0.05),
    2: Level(-5, 5, 0.1),
    3: Level(-1, 5, 0.15),
    4: Level(3, 5, 0.2),
    5: Level(7, 5, 0.3),
    6: Level(11, 8, 0.4),
    7: Level(16, 13, 0.5),
    8: Level(20, 22, 1.0),
}


class UciPlayer(Player):
    """Asks one engine process for each move. Its failures raise `EngineFailure`."""

    _forgets = False  # `ucinewgame` at every move would make some engines reload or reseed

    def __init__(
        self,
        command: Sequence[str],
        name: str,
        *,
        seconds: float = 0.1,
        depth: int | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self.name = name
        self._limit = chess.engine.Limit(time=seconds, depth=depth)
        self._process = EngineProcess(command, timeout)

    def moves(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[chess.Move]:
        return [self._ask(board) for board in boards]

    def _ask(self, board: chess.Board) -> chess.Move:
        playable_moves(board)
        with self._process.talking() as engine:
            move = engine.play(board, self._limit, game=object() if self._forgets else None).move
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
    _forgets = True

    def __init__(self, level: int, *, timeout: float = TIMEOUT_SECONDS) -> None:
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
