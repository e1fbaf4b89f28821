"""`UCI_Elo`, and a person's time over a move."""

import chess
import pytest

import chessexp
from chessexp.players.network import NetworkPlayer
from tests.serving.serving_support import Host

MIDDLEGAME = "position fen r1bq1rk1/pp2bppp/2n1pn2/2pp4/3P4/2PBPN2/PP1N1PPP/R1BQ1RK1 w - - 0 8"


@pytest.fixture
def host():
    host = Host("pretrained@elo=2200")
    yield host
    host.close()


def nodes_of(host, *lines):
    host.send(*lines)
    words = [line for line in host.read_until("bestmove") if " nodes " in line][-1].split()
    return int(words[words.index("nodes") + 1])


def test_the_elo_decides_the_search_until_the_limit_is_lifted(host):
    host.send("uci")
    declared = host.read_until("uciok")
    assert "option name UCI_Elo type spin default 2200 min 1000 max 2200" in declared
    assert "option name UCI_LimitStrength type check default true" in declared
    nodes = chessexp.load("pretrained@elo=2200").nodes
    assert nodes_of(host, MIDDLEGAME, "go nodes 5000") == nodes > 1
    assert nodes_of(host, "setoption name UCI_Elo value 1000", "go") == 1
    assert len({host.best_move("go") for _ in range(20)}) > 1
    host.send("setoption name UCI_LimitStrength value false")
    top = chessexp.load("pretrained").move(chess.Board(MIDDLEGAME.partition("fen ")[2]))
    assert {host.best_move("go") for _ in range(5)} == {top.uci()}


def test_a_model_without_a_table_says_so_and_does_not_play_at_another_strength(host):
    host.send("isready", "setoption name Model value pretrained:1", "go")
    said = host.read_until("bestmove")
    assert "chessexp calibrate" in said[-2]
    assert said[-1] == "bestmove (none)"


def test_a_pause_holds_the_move_until_stop_and_never_past_movetime(host, monkeypatch):
    monkeypatch.setattr(NetworkPlayer, "think_seconds", lambda *_: 3600)
    host.send("setoption name UCI_Elo value 1200", "setoption name Human Time value true", "go")
    assert not any(line.startswith("bestmove") for line in host.output_of())
    assert host.best_move("stop") != "(none)"
    assert host.best_move("go movetime 50") != "(none)"
