import logging
import shlex
import subprocess
import sys

import chess
import pytest

import chessexp
from chessexp.errors import ChessexpError
from chessexp.players import engines
from chessexp.players.engines import EngineFailure, find_engine
from tests.players.player_support import faulty_engine, living_engines


@pytest.mark.parametrize(
    ("level", "skill", "limits"),
    [
        (1, -9, "depth 5 movetime 50"),
        (4, 3, "depth 5 movetime 200"),
        (6, 11, "depth 8 movetime 400"),
    ],
)
@pytest.mark.engine
def test_a_level_is_fairy_stockfish_with_lichess_settings(level, skill, limits, caplog):
    caplog.set_level(logging.DEBUG, "chess.engine")
    with chessexp.load(f"stockfish:{level}") as player:
        assert player.move(chess.Board()) in chess.Board().legal_moves
        assert player.describe()["engine"].startswith("Fairy-Stockfish 1")
    assert f"<< setoption name Skill Level value {skill}\n" in caplog.text
    assert f"<< go {limits}\n" in caplog.text


@pytest.mark.engine
def test_official_stockfish_is_not_passed_off_as_a_level(monkeypatch):
    monkeypatch.setenv("CHESSEXP_FAIRY_STOCKFISH", find_engine("stockfish"))
    with pytest.raises(ChessexpError, match="played by Fairy-Stockfish"):
        chessexp.load("stockfish:5")


def test_a_missing_engine_comes_with_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CHESSEXP_FAIRY_STOCKFISH", raising=False)
    monkeypatch.setattr(engines, "DEBIAN_GAMES", str(tmp_path))
    with pytest.raises(ChessexpError, match="apt-get install fairy-stockfish"):
        chessexp.load("stockfish:1")
    monkeypatch.setenv("CHESSEXP_FAIRY_STOCKFISH", str(tmp_path / "typo"))
    with pytest.raises(ChessexpError, match="typo is not an executable"):
        chessexp.load("stockfish:1")


@pytest.mark.engine
def test_an_engines_path_may_hold_spaces(tmp_path):
    (path := tmp_path / "my engine (2)").symlink_to(find_engine("stockfish"))
    board = chess.Board("7k/8/6K1/8/8/8/8/R7 w - - 0 1")
    with chessexp.load(f"uci:{path}") as player:
        assert player.policy(board)[chess.Move.from_uci("a1a8")] == 1


@pytest.mark.parametrize(
    ("fault", "report"),
    [("die", "exit code: 3"), ("hang", "hung"), ("illegal", "illegal"), ("none", "no move")],
)
@pytest.mark.slow
def test_a_failing_engine_is_reported_and_ended(fault, report, tmp_path):
    player = chessexp.load(faulty_engine(tmp_path, fault), engine_timeout=4)
    with pytest.raises(EngineFailure, match=report):
        player.move(chess.Board())
    assert not living_engines(tmp_path)


@pytest.mark.slow
def test_a_program_that_never_answers_is_reported(tmp_path):
    with pytest.raises(EngineFailure, match="hung for 2 s"):
        chessexp.load(faulty_engine(tmp_path, "mute"), engine_timeout=2)


@pytest.mark.slow
def test_a_hung_engine_behind_a_shell_is_ended_too(tmp_path):
    inner = faulty_engine(tmp_path, "hang").removeprefix("uci:")
    player = chessexp.load("uci:" + shlex.join(["sh", "-c", f"{inner}; true"]), engine_timeout=4)
    with pytest.raises(EngineFailure):
        player.move(chess.Board())
    assert not living_engines(tmp_path)


@pytest.mark.engine
def test_a_script_that_forgets_to_close_exits_and_never_imports_torch(tmp_path):
    script = (
        "import sys, chessexp; p = chessexp.load(sys.argv[1]); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", script, faulty_engine(tmp_path, "hang")]
    subprocess.run(command, check=True, timeout=120)
    assert not living_engines(tmp_path)


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("stockfish", "stockfish:1 to stockfish:8"),
        ("stockfish:9", "no level 9"),
        ("minimax:0", "1 to 6"),
        ("minimax:40", "1 to 6"),
        ("minimax:deep", "minimax:3"),
        ("uci:", "no command"),
        ("uci:'unclosed", "quotes"),
        ("uci:no-such-engine", "missing or not executable"),
        ("no/such/run", "neither a file"),
        ("", "neither a file"),
    ],
)
def test_a_mistyped_player_gets_advice(spec, advice):
    with pytest.raises(ChessexpError, match=advice):
        chessexp.load(spec)
