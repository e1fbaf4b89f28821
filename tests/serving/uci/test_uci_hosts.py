"""The real `chessexp uci` process, under python-chess, under polyglot and on bare pipes."""

import os
import re
import subprocess
import sys

import chess
import chess.engine
import pytest
import yaml

from chessexp.serving.uci.options import UciOptions
from tests.serving.hosts_support import (
    EXECUTABLE,
    ClockedGame,
    play_under_polyglot,
    play_under_python_chess,
    polyglot,
)
from tests.serving.serving_support import PATIENCE
from tests.support import CHESSEXP, ROOT, code_blocks, refusal, run_chessexp

pytestmark = pytest.mark.slow

LICHESS_BOT_OPTIONS = {
    "Move Overhead": 100,
    "Threads": 4,
    "Hash": 512,
    "SyzygyPath": "./syzygy/",
    "UCI_ShowWDL": True,
}


@pytest.fixture(scope="module")
def engine(model_path):
    with chess.engine.SimpleEngine.popen_uci([EXECUTABLE], timeout=PATIENCE) as engine:
        engine.configure({"Model": str(model_path), **LICHESS_BOT_OPTIONS})
        engine.configure({"Threads": 1})
        yield engine


def test_python_chess_sees_the_options_that_hosts_need(engine):
    assert {"Model", "Temperature", "Seed", "Rating", "MultiPV"} < set(engine.options)
    assert engine.options["Model"].default == "pretrained"
    assert "UCI_Chess960" not in engine.options


@pytest.mark.parametrize("color", chess.COLORS)
def test_whole_games_under_python_chess(engine, color):
    game = ClockedGame(color, seconds=60, seed=color)
    answers = play_under_python_chess(engine, game)
    assert game.is_over()
    assert len(answers) >= len(game.board.move_stack) // 2
    for answer in answers:
        assert answer.info["pv"] == [answer.move]
        assert answer.info["wdl"].relative.total() == 1000


def test_analysis_under_python_chess(engine):
    lines = engine.analyse(chess.Board(), chess.engine.Limit(depth=1), multipv=3)
    assert [line["multipv"] for line in lines] == [1, 2, 3]
    with engine.analysis(chess.Board()) as endless:
        first = next(info for info in endless if "pv" in info)
    assert endless.wait().move == first["pv"][0] == lines[0]["pv"][0]


@pytest.mark.engine
def test_a_whole_game_under_polyglot(model_path):
    game = ClockedGame(chess.WHITE, seconds=60, seed=0)
    with polyglot(model_path) as host:
        verdict = play_under_polyglot(host, game)
    assert game.is_over(), verdict
    assert verdict.split()[0] == game.board.result(claim_draw=True)


def test_uciok_comes_without_torch():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = run_chessexp("uci", input="uci\n", env=environment)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout.endswith("uciok\n")
    assert "chess" in imported
    assert not {"torch", "numpy", "flask"} & imported


def test_only_protocol_reaches_stdout():
    noisy = (
        "import os; from chessexp.cli.main import main\n"
        "from chessexp.players.baselines import RandomPlayer\n"
        "moves = RandomPlayer.moves\n"
        "def noisy(*given, clocks):\n"
        "    print('from Python'); os.write(1, b'from C'); return moves(*given)\n"
        "RandomPlayer.moves = noisy; main(['uci', 'random'])"
    )
    done = subprocess.run([sys.executable, "-c", noisy], input=b"go\n", capture_output=True)
    assert {line.split()[0] for line in done.stdout.splitlines()} == {b"info", b"bestmove"}
    assert b"from Python" in done.stderr
    assert b"from C" in done.stderr


@pytest.mark.parametrize("ending", [b"quit\r\n", None], ids=["quit", "end-of-input"])
def test_leaving_during_a_deep_search_is_clean(ending):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*CHESSEXP, "uci", "minimax:6+positional"], **pipes) as process:
        process.stdin.write(b"\xef\xbb\xbfisready\r\n\xff\r\ngo infinite\r\n" + (ending or b""))
        process.stdin.flush() if ending else process.stdin.close()
        assert process.wait(PATIENCE) == 0
        said = process.stdout.read().splitlines()
        assert (said[0], said[-1].split()[0]) == (b"readyok", b"bestmove")
        assert process.stderr.read() == b""


def test_a_host_that_has_gone_ends_the_engine_quietly():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*CHESSEXP, "uci", "random"], **pipes) as process:
        process.stdout.close()
        assert process.communicate(b"uci\n", timeout=PATIENCE)[1] == b""
        assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["no-such-run"], "no-such-run"),
        (["uci:no-such-engine"], "no-such-engine"),
        (["--temperature", "-1"], "Use 0 or more"),
    ],
)
def test_a_bad_command_line_is_refused(arguments, named):
    assert named in refusal("uci", *arguments, input="uci\nisready\n")


def test_the_settings_in_the_manual_are_accepted(engine):
    page = ROOT / "docs" / "playing.md"
    manual = page.read_text(encoding="utf-8")
    [config] = code_blocks(page, "yaml")
    lichess_bot = yaml.safe_load(config)["engine"]["uci_options"]
    cute_chess = dict(re.findall(r"option\.(\w+)=(\S+)", manual))
    assert lichess_bot
    assert cute_chess
    for name, value in [*lichess_bot.items(), *cute_chess.items()]:
        engine.options[name].parse(value)
        UciOptions("pretrained").apply(f"setoption name {name} value {value}")
    for name in engine.options:
        assert f"`{name}`" in manual
