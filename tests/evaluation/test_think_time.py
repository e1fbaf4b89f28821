import random
from dataclasses import replace

import chess
import numpy as np
import pytest

from chessexp.errors import ChessexpError
from chessexp.evaluation import think_time
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.move_matching import match_moves
from chessexp.evaluation.think_time import baseline_seconds
from chessexp.models.model_file import save_model
from chessexp.models.registry import build_model
from chessexp.notation.clocks import Clocks
from chessexp.notation.think_times import mean_seconds
from chessexp.players.network import NetworkPlayer
from tests.datamodules.loader_support import BLACK_STARTS, make_games
from tests.evaluation.evaluation_support import command_json, command_output, game_of
from tests.models.model_support import SETTINGS, SMALL, scrambled
from tests.players.player_support import RulePlayer, first_move

TIMED = {"clock": True, "think_weight": 1}


@pytest.fixture(scope="module")
def clocked(tmp_path_factory):
    """Return a file of games at 180+2, and each move's board, both clocks and seconds spent."""
    rng, games, moves = random.Random(0), make_games(13, clocks=False)[1:], []
    for game in games:
        game.headers["TimeControl"], left = "180+2", [180, 180]
        nodes = list(game.mainline())
        for ply, node in enumerate(nodes):
            spent = rng.choice([0, 1, 5, 12])
            if 10 <= ply < len(nodes) - 2:
                moves.append((node.parent.board(), Clocks(*left, 180, 2), spent))
            left = [left[1], left[0] - spent + 2]
            node.set_clock(left[1])
    path = tmp_path_factory.mktemp("clocked") / "games.pgn"
    path.write_text("\n\n".join(map(str, games)))
    return path, moves


def test_the_correlation_is_that_of_a_plain_loop(clocked, tmp_path, capsys):
    path, moves = clocked
    network = scrambled("squares", **TIMED)
    save_model(tmp_path / "model.safetensors", network, SETTINGS["squares"] | TIMED)
    arguments = ("evaluate", tmp_path, "--games", path, "--hide-ratings")
    result = command_json(capsys, *arguments)["think_time"]
    boards, clocks, spent = zip(*moves, strict=True)
    chances = NetworkPlayer(network).think_times(boards, clocks=clocks)
    predicted = [mean_seconds(row, told.clock) for row, told in zip(chances, clocks, strict=True)]
    assert result["positions"] == len(moves)
    assert result["correlation"] == pytest.approx(np.corrcoef(predicted, spent)[0, 1], abs=1e-4)
    assert result["gain"] == pytest.approx(result["correlation"] - result["baseline"])
    assert result["baseline_low"] < result["baseline"] < result["baseline_high"]
    assert command_json(capsys, *arguments, "--max-games", 3)["think_time"]["gain_low"] is None
    assert "Pearson's r" in command_output(capsys, *arguments, "--max-games", 1)


def test_thinking_time_needs_a_head_and_clocks(clocked):
    timed, plain = (NetworkPlayer(scrambled("squares", **more)) for more in (TIMED, {}))
    assert "think_time" not in match_moves(plain, clocked[0], max_games=1).to_json()
    result = match_moves(timed, [game_of("e4 e5 Nf3")], skip_plies=0).to_json()["think_time"]
    assert (result["positions"], result["correlation"], result["baseline"]) == (0, None, None)


def test_the_baseline_learns_from_other_games_and_never_from_its_own():
    rng = np.random.default_rng(0)
    ids = np.repeat(100 * np.arange(100, dtype=np.uint64), 40)
    ply, base = np.tile(np.arange(0, 80, 2), 100), np.repeat(rng.choice([180, 600], 100), 40)
    clock = base * rng.uniform(0.2, 1, len(ply))
    facts = np.c_[clock, base, np.zeros(len(ply)), ply]
    truth = clock / 20 * np.exp(-(((ply - 40) / 20) ** 2))
    seconds = rng.exponential(truth)
    predicted = baseline_seconds(facts, seconds, ids)
    assert np.corrcoef(predicted, truth)[0, 1] > 0.95 > 0.7 > np.corrcoef(clock, truth)[0, 1]
    changed = baseline_seconds(facts, np.where(ids == 0, 50, seconds), ids)
    assert (changed == predicted)[ids == 0].all()
    assert (changed != predicted)[ids == 100].all()


def test_min_clock_ends_a_game_at_the_first_low_clock_of_either_side():
    game = game_of("e4 e5 Nf3 Nc6 Bb5 a6 Ba4 Nf6")
    timed = replace(game, clocks=[60, 60, 50, 30, 40, 29, 45, 40], base_seconds=60)
    player = RulePlayer(first_move)

    def positions(game, **options):
        return match_moves(player, [game], **{"skip_plies": 1} | options).to_json()["positions"]

    # Black's clock shows 29 once Nc6 is played, so e5, Nf3 and Nc6 are scored.
    assert positions(timed, min_clock=30) == 3
    assert positions(timed) == positions(game, min_clock=30) == 7
    with pytest.raises(ChessexpError, match="--min-clock"):
        positions(timed, skip_plies=4, min_clock=30)


def test_a_model_of_whole_games_skips_those_from_a_fen(clocked):
    player = NetworkPlayer(build_model({"name": "sequence", **SMALL}).eval())
    usual, from_fen = next(load_games(clocked[0])), game_of("g6 Qf3", fen=BLACK_STARTS)
    result = match_moves(player, [from_fen, usual], skip_plies=0).to_json()
    assert (result["positions"], result["skipped"]) == (len(usual.moves), {"no_history": 1})
    with pytest.raises(ChessexpError, match="every game begins at a FEN"):
        match_moves(player, [from_fen], skip_plies=0)
    with pytest.raises(ChessexpError, match="comes without them"):
        player.move(chess.Board(BLACK_STARTS))


def test_games_beyond_those_that_fit_the_baseline_are_scored_too(monkeypatch):
    monkeypatch.setattr(think_time, "FITTED_GAMES", 20)
    rng, scores, pairs = np.random.default_rng(0), think_time.TimeScores(), []
    for number in range(50):
        spent = rng.exponential(5, 10)
        facts = np.c_[180 - spent.cumsum(), np.full(10, 180), np.zeros(10), np.arange(10)]
        pairs.append([spent, spent + rng.normal(0, 5, 10)])
        scores.add(think_time.GameTimes(100 * number, spent, facts, pairs[-1][1]))
    found = scores.to_json()
    assert found["positions"] == 500
    assert found["correlation"] == pytest.approx(np.corrcoef(np.hstack(pairs))[0, 1])
