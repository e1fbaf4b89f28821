"""Networks, players and engines whose behaviour a test dictates."""

import shlex
import sys
import time
from pathlib import Path

import chess
import torch

from chessexp.notation.moves import NO_MOVE, encode_move
from chessexp.players.base import Player


class LikingNetwork(torch.nn.Module):
    """Gives each move the logit that `likes` names, or 0, and keeps what it was shown."""

    def __init__(self, **likes):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(5 * 4096), requires_grad=False)
        for uci, logit in likes.items():
            self.logits[encode_move(chess.Move.from_uci(uci))] = logit
        self.seen = []

    def log_probs(self, positions, legal_moves):
        self.seen.append(positions)
        logits = self.logits[legal_moves.long()]
        return logits.masked_fill(legal_moves == NO_MOVE, -torch.inf).log_softmax(1)


class RulePlayer(Player):
    """Plays `rule(board)`, and keeps the size of each batch."""

    name = "rule"

    def __init__(self, rule):
        self.rule, self.batches = rule, []

    def moves(self, boards, ratings=None):
        self.batches.append(len(boards))
        return [self.rule(board) for board in boards]


def first_move(board):
    return min(board.legal_moves, key=chess.Move.uci)


FAULTY_ENGINE = """\
import os, sys, time
import chess
fault, good_moves = sys.argv[1], int(sys.argv[2])
with open(__file__ + ".pids", "a") as pids:
    print(os.getpid(), file=pids)
for line in sys.stdin:
    word, *rest = line.split()
    if word == "uci" and fault != "mute":
        print("id name Faulty 1.0\\nuciok", flush=True)
    elif word == "isready":
        print("readyok", flush=True)
    elif word == "position":
        board = chess.Board()
        for move in rest[2:]:
            board.push_uci(move)
    elif word == "go" and (good_moves := good_moves - 1) >= 0:
        print("bestmove", next(iter(board.legal_moves)), flush=True)
    elif word == "go":
        open(__file__ + ".failing", "w").close()
        if fault == "die":
            sys.exit(3)
        if fault == "hang":
            time.sleep(300)
        print("bestmove", "a1a8" if fault == "illegal" else "(none)", flush=True)
    elif word == "quit":
        break
"""


def faulty_engine(folder, fault, good_moves=0):
    """Return a PLAYER that fails after some moves: die, hang, illegal, none, or mute at once."""
    script = folder / "engine.py"
    script.write_text(FAULTY_ENGINE)
    return "uci:" + shlex.join([sys.executable, str(script), fault, str(good_moves)])


def living_engines(folder, patience=100):
    """Return the processes of `faulty_engine` that still run. At least one must have started."""
    pids = (folder / "engine.py.pids").read_text().split()
    assert pids
    for _ in range(patience):  # on a busy machine, a killed process takes a moment to go
        if not any(map(_is_running, pids)):
            break
        time.sleep(0.1)
    return [pid for pid in pids if _is_running(pid)]


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False
