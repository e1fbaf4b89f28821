"""What tests of every package use."""

import fcntl
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import chess

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "datamodules" / "sample" / "masters-sample.pgn.zst"
CHESSEXP = [sys.executable, "-m", "chessexp"]


def run_chessexp(*arguments, check=True, **options):
    """Run the real command in a process of its own."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    command = [*CHESSEXP, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_json(*arguments, **options):
    return json.loads(run_chessexp(*arguments, "--json", **options).stdout)


def refusal(*arguments, **options):
    """Return the one-line error with which the command must fail."""
    done = run_chessexp(*arguments, check=False, **options)
    assert done.returncode != 0, done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    last_line = done.stderr.strip().splitlines()[-1]
    assert last_line.startswith("error: "), done.stderr
    return last_line


def break_flock(monkeypatch, number):
    """Fail as NFS does (ENOLCK), or Lustre (ENOSYS)."""

    def flock(descriptor, operation):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def random_boards(count, seed=0):
    """Return unfinished positions of random games, each with its history."""
    rng = random.Random(seed)
    boards, board = [], chess.Board()
    while len(boards) < count:
        moves = list(board.legal_moves)
        if not moves or board.ply() >= 160:
            board = chess.Board()
            continue
        boards.append(board.copy(stack=8))
        board.push(rng.choice(moves))
    return boards
