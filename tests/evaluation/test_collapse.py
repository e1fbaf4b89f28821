from collections import Counter

import pytest

import chessexp
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.analysis.given_material import settled_material
from chessexp.evaluation.collapse import choose_probes, measure_collapse
from chessexp.evaluation.game_sources import board_at, load_games
from tests.evaluation.evaluation_support import command_json, command_output, game_of
from tests.players.player_support import RulePlayer
from tests.support import SAMPLE

pytestmark = [pytest.mark.engine, pytest.mark.slow]

NODES = 3000
CHOICE = {"per_standing": 18, "max_games": 60}


@pytest.fixture(scope="module")
def analyst():
    with Analyst(NODES) as analyst:
        yield analyst


@pytest.fixture(scope="module")
def probes(analyst):
    return choose_probes(SAMPLE, analyst, **CHOICE)


def human_moves(probes):
    return {board_at(game, ply).fen(): game.moves[ply] for game, ply, _ in probes}


def test_the_positions_are_fixed_by_the_seed_and_stand_as_labelled(probes, analyst):
    assert Counter(probe.standing for probe in probes) == {"ahead": 18, "level": 18, "behind": 18}
    for game, ply, standing in probes:
        score = analyst.judge(board_at(game, ply)).score.relative.score()
        assert {"ahead": score >= 200, "level": abs(score) <= 100, "behind": score <= -200}[
            standing
        ]

    def places(probes):
        return [(probe.game.game_id, probe.ply) for probe in probes]

    assert places(choose_probes(SAMPLE, analyst, **CHOICE)) == places(probes)
    assert places(choose_probes(SAMPLE, analyst, seed=1, **CHOICE)) != places(probes)


def test_a_player_that_gives_up_when_behind_is_caught_there_alone(probes, analyst):
    human = human_moves(probes)
    behind = human_moves([probe for probe in probes if probe.standing == "behind"])

    def rule(board):
        if board.fen() in behind:
            return min(board.legal_moves, key=lambda move: settled_material(board, move))
        return human[board.fen()]

    result = measure_collapse(RulePlayer(rule), probes, analyst).to_json()
    assert result["behind"]["excess_material_low"] > 1
    assert result["behind"]["excess_centipawns_low"] > 50
    for standing in ("ahead", "level"):
        assert result[standing]["excess_centipawns"] == result[standing]["excess_material"] == 0


def test_stockfishs_own_move_loses_nothing(probes, analyst):
    stockfish = RulePlayer(lambda board: analyst.judge(board).best)
    result = measure_collapse(stockfish, probes, analyst).to_json()
    assert result["behind"]["player_centipawns"] == 0 < result["behind"]["human_centipawns"]


def test_a_second_run_searches_nothing_and_a_damaged_cache_is_rebuilt(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    flags = ["--games", SAMPLE, "--max-games", 20, "--positions", 2, "--nodes", NODES]
    first = command_json(capsys, "collapse", "random", *flags)
    [file] = tmp_path.rglob("*.json")
    file.write_text(file.read_text()[:100])
    assert command_json(capsys, "collapse", "random", *flags) == first
    monkeypatch.delattr(Analyst, "_search")
    assert command_json(capsys, "collapse", "random", *flags) == first
    assert "player - human" in command_output(capsys, "collapse", "random", *flags)


def test_a_standing_that_the_games_lack_is_empty(analyst):
    game = next(load_games(SAMPLE))
    quiet = game_of(game.start.variation_san(game.moves[:12]))
    result = measure_collapse(chessexp.load("random"), choose_probes([quiet], analyst), analyst)
    assert result.to_json()["behind"]["player_centipawns"] is None
    with pytest.raises(ChessexpError, match="longer games"):
        choose_probes([game_of("e4 e5")], analyst)
