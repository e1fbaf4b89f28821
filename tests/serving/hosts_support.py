"""Whole games of `chessexp-uci` against random moves, under two independent hosts."""

import random
import subprocess
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path

import chess
import chess.engine

from chessexp.players.engines import find_engine

EXECUTABLE = str(Path(sysconfig.get_path("scripts")) / "chessexp-uci")


class ClockedGame:
    """The engine plays `color` on a running clock with no increment."""

    def __init__(self, color, seconds, seed):
        self.color, self.seconds_left = color, seconds
        self.board, self._rng = chess.Board(), random.Random(seed)

    def is_over(self):
        board = self.board
        return board.is_game_over() or board.is_fifty_moves() or board.is_repetition(3)

    def play_for_opponent(self):
        self.board.push(self._rng.choice(list(self.board.legal_moves)))

    @contextmanager
    def clock_running(self):
        started = time.monotonic()
        yield
        self.seconds_left -= time.monotonic() - started


def play_under_python_chess(engine, game):
    """Return the engine's answers. An illegal one raises."""
    answers = []
    engine.ping()  # like any host, wait for `readyok` before starting the clock
    while not game.is_over():
        if game.board.turn != game.color:
            game.play_for_opponent()
            continue
        clocks = chess.engine.Limit(white_clock=game.seconds_left, black_clock=game.seconds_left)
        with game.clock_running():
            answer = engine.play(
                game.board, clocks, game=game, ponder=True, info=chess.engine.INFO_ALL
            )
        game.board.push_uci(answer.move.uci())
        answers.append(answer)
    return answers


@contextmanager
def polyglot(player):
    """Yield Debian's polyglot, which speaks xboard's protocol to us and UCI to the engine."""
    command = [find_engine("polyglot"), "-noini", "-ec", EXECUTABLE, "-uci", f"Model={player}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, **pipes) as process:
        try:
            process.stdin.write("xboard\nprotover 2\n")
            yield process
        finally:
            process.communicate("quit\n")


def play_under_polyglot(process, game):
    """Return polyglot's verdict. It checks every move, and resigns for an illegal one."""

    def next_line(*starts):
        return next(line for line in process.stdout if line.startswith(starts))

    process.stdin.write(f"new\nlevel 0 0:{game.seconds_left} 0\nping 1\n")
    next_line("pong")
    verdicts = ("1-0", "0-1", "1/2-1/2", "Illegal", "Error")
    while not game.is_over():
        prompt = "go"
        if game.board.turn != game.color:
            game.play_for_opponent()
            prompt = f"usermove {game.board.peek()}"
        centiseconds = round(100 * game.seconds_left)
        with game.clock_running():
            process.stdin.write(f"time {centiseconds}\notim {centiseconds}\n{prompt}\n")
            line = next_line("move ", *verdicts)
        if line.startswith(verdicts):
            return line
        game.board.push_uci(line.split()[1])
    return next_line(*verdicts)
