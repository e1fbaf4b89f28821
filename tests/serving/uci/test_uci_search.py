"""A network that searches, behind UCI."""

from itertools import pairwise

import chess
import pytest

from tests.serving.serving_support import Host, save_untrained_model


@pytest.fixture(scope="module")
def host():
    host = Host("pretrained@nodes=12")
    yield host
    host.close()


def last_report(lines):
    words = [line for line in lines if " multipv 1 " in line][-1].split()
    return dict(pairwise(words)) | {"pv": words[words.index("pv") + 1 :]}


def answer(host, *lines):
    host.send(*lines)
    said = host.read_until("bestmove")
    return last_report(said), said[-1].split()[1]


@pytest.mark.parametrize(
    ("go", "nodes"),
    [
        ("go", 12),
        ("go nodes 40", 40),
        ("go nodes 1", 1),
        ("go wtime 900000 btime 0", 12),
        ("go wtime -50 btime 900000", 1),
        ("go movetime 0 nodes 100000", 1),
    ],
)
def test_the_limits_of_go_set_the_nodes_and_the_line_is_legal(host, go, nodes):
    report, best = answer(host, "position startpos", go)
    assert int(report["nodes"]) == nodes
    assert report["pv"][0] == best
    assert len(report["pv"]) > 1 or nodes == 1
    board = chess.Board()
    for move in report["pv"]:
        board.push_uci(move)


@pytest.mark.parametrize("limit", ["movetime 150", "wtime 3000 btime 3000", "depth 3"])
def test_time_or_depth_ends_a_long_search(host, limit):
    assert int(answer(host, "position startpos", f"go nodes 100000 {limit}")[0]["nodes"]) < 5000


def test_an_infinite_search_goes_on_and_hears_the_host_until_stop(host):
    host.send("position startpos", "go infinite")
    said = []
    while not said or int(last_report(said)["nodes"]) <= 12:
        said += host.read_until("info depth")
    assert not any(line.startswith("bestmove") for line in said + host.output_of())
    assert chess.Move.from_uci(answer(host, "stop")[1]) in chess.Board().legal_moves


@pytest.mark.parametrize(("turn", "mate"), [("w", "2"), ("b", "-1")])
def test_a_mate_is_counted_for_the_mover(host, turn, mate):
    fen = {"w": "7k/8/5K2/8/8/8/8/R7 w - - 0 1", "b": "7k/5K2/8/8/8/8/8/R7 b - - 0 1"}[turn]
    assert answer(host, f"position fen {fen}", "go")[0]["mate"] == mate


def test_searchmoves_multipv_and_wdl_apply(host):
    options = ["setoption name MultiPV value 3", "setoption name UCI_ShowWDL value true"]
    host.send(*options, "position startpos", "go searchmoves a2a3 h2h4")
    lines = [line.split() for line in host.read_until("bestmove")[-3:-1]]
    assert {words[words.index("pv") + 1] for words in lines} == {"a2a3", "h2h4"}
    for words in lines:
        chances = [int(word) for word in words[words.index("wdl") + 1 :][:3]]
        assert sum(chances) == 1000
        assert min(chances) >= 0


def test_the_option_turns_the_search_on_and_is_explained_without_an_outcome_head(tmp_path):
    host = Host("pretrained")
    assert answer(host, "go nodes 20")[0]["nodes"] == "1"
    assert answer(host, "setoption name Nodes value 5", "go")[0]["nodes"] == "5"
    headless = save_untrained_model(tmp_path / "encoder.safetensors", name="encoder")
    said = host.output_of(f"setoption name Model value {headless}", "go")
    assert "no outcome head" in said[0]
    assert host.best_move("setoption name Nodes value 1", "go") != "(none)"
    host.close()


@pytest.mark.parametrize(
    "fen",
    [
        "8/8/8/8/8/2k5/p7/4K3 b - - 0 1",  # promotes into a solved ending
        "8/8/8/4k3/8/8/8/3RK3 w - - 0 1",
        "8/8/8/4k3/8/8/8/3QK3 b - - 0 1",  # the mover is mated
        "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1",
    ],
)
def test_a_mate_score_comes_with_a_line_that_ends_in_that_mate(fen):
    host = Host("pretrained@nodes=32")
    host.send("setoption name MultiPV value 4", f"position fen {fen}", "go")
    mates = [line for line in host.read_until("bestmove") if " score mate " in line]
    host.close()
    assert mates
    for line in mates:
        board, moves = chess.Board(fen), line.partition(" pv ")[2].split()
        for move in moves:
            board.push_uci(move)
        count = int(line.partition(" score mate ")[2].split()[0])
        assert board.is_checkmate()
        assert len(moves) == (2 * count - 1 if count > 0 else -2 * count)
