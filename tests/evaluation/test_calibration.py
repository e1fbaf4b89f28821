"""`chessexp calibrate`: its arithmetic on known truth, and the whole of it with a small model."""

import json
import random
import shutil

import chess
import pytest

import chessexp
from chessexp.cli.main import main
from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from chessexp.evaluation import calibration
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.calibration import (
    HumanMove,
    Score,
    compare_with_people,
    elo_at_rate,
    fit_elos,
    human_moves,
)
from chessexp.evaluation.matches import levels
from chessexp.models.model_paths import pretrained_path
from chessexp.notation.parsing import play_moves
from chessexp.players.strength import Level
from tests.players.player_support import RulePlayer

LEVELS = (Level(800, 5.0, 1), Level(2000, 0.0, 1))
GAME = "e4 e5 Nf3 Nc6 Bc4 Bc5 c3 Nf6 d3 d6 O-O Bg4 h3 Qd7 hxg4 O-O"


def test_ratings_are_recovered_from_simulated_matches():
    rng, truth, scores = random.Random(0), [0, 150, 420, 500, 900], []
    for player in range(1, 5):
        for opponent in range(max(player - 2, 0), player):
            chance = 1 / (1 + 10 ** ((truth[opponent] - truth[player]) / 400))
            won = sum(rng.random() < chance for _ in range(4000))
            scores.append(Score(player, opponent, won, 4000))
    assert fit_elos(scores) == pytest.approx(truth, abs=25)


def test_clean_sweeps_are_finite_and_a_rising_blunder_rate_pins_nothing():
    assert 600 < fit_elos([Score(1, 0, 20, 20), Score(2, 1, 20, 20), Score(2, 0, 20, 20)])[1] < 900
    assert elo_at_rate([0, 100], [0.05, 0.06], 0.05) is None


def test_only_the_moves_of_people_of_that_rating_are_taken(tmp_path):
    path = tmp_path / "games.pgn"
    path.write_text(f'[WhiteElo "1900"]\n[BlackElo "1550"]\n[Result "1-0"]\n\n{GAME} 1-0\n')
    found = human_moves(read_games(str(path)), 1500, 100)
    assert {each.board.san(each.move) for each in found} == {"Bg4", "Qd7", "O-O"}
    with pytest.raises(ChessexpError, match="rated 900 to 1100"):
        human_moves(read_games(str(path)), 1000, 100)


@pytest.mark.engine
def test_stockfish_tells_a_hung_queen_from_a_sound_move():
    board = play_moves(chess.Board(), "e4 e5 Nf3")
    positions = [HumanMove(1, board, board.parse_san("Nc6"))]
    careless = RulePlayer(lambda board: board.parse_san("Qh4"))
    with Analyst(2000) as analyst:
        found = compare_with_people(careless, positions, analyst)
    assert (found["blunders"], found["human_blunders"], found["matched"]) == (1, 0, 0)


@pytest.mark.slow
def test_an_interrupted_calibration_replays_nothing_and_its_table_is_played(
    tmp_path, monkeypatch, capsys
):
    graph = shutil.copy(pretrained_path(1).with_suffix(".onnx"), tmp_path / "mine.onnx")
    monkeypatch.setattr(calibration, "LEVELS", LEVELS)
    real, played = levels.play_match, []

    def play_match(*arguments, seed):
        played.append(seed)
        if len(played) == 3:
            raise KeyboardInterrupt
        return real(*arguments, seed=seed)

    monkeypatch.setattr(levels, "play_match", play_match)
    command = ["calibrate", str(graph), "--games", "2", "--json"]
    with pytest.raises(SystemExit):
        main(command)
    assert not (tmp_path / "mine.strength.json").exists()
    main(command)
    assert len(played) == len(set(played)) + 1 == 6

    result = json.loads(capsys.readouterr().out)
    weak, strong = result["rungs"]
    assert weak["elo"] < 1500
    assert strong["elo"] > 1100
    middle = (result["lowest_elo"] + result["highest_elo"]) // 2
    player = chessexp.load(f"{graph}@elo={middle}")
    assert 0 < player.level.temperature < 5
    assert player.move(chess.Board()) in chess.Board().legal_moves


@pytest.mark.slow
def test_processes_play_the_same_games_as_one_does(tmp_path):
    weak, strong = (levels.Entrant(pretrained_path(1), "1", level) for level in LEVELS)
    pairs, rounds = [(strong, weak), (weak, weak)], []
    for parallel in (1, 2):
        work = tmp_path / str(parallel)
        results = levels.LevelMatches(work, 6, parallel=parallel).play(pairs)
        assert [games for _, games in results] == [6, 6]
        assert results[0][0] > 4
        rounds.append({file.name: file.read_text() for file in work.iterdir()})
    assert len(rounds[0]) == 4
    assert rounds[0] == rounds[1]


@pytest.mark.parametrize(
    ("player", "cause"), [("random", "no weights"), ("pretrained@elo=1500", "Drop the part")]
)
def test_only_a_plain_network_is_calibrated(player, cause):
    with pytest.raises(SystemExit, match=cause):
        main(["calibrate", player])


@pytest.mark.parametrize(
    ("mine", "words", "reason"),
    [
        ("out/model.onnx", "--output out", "holds another model"),
        ("out/model.strength.json", "--output out", "add --overwrite"),
        ("out/notes", "--output out/notes", "Cannot write"),
    ],
)
def test_a_file_of_the_users_is_not_replaced(tmp_path, monkeypatch, mine, words, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / mine).write_text("mine")
    with pytest.raises(SystemExit, match=reason):
        main(["calibrate", "pretrained:1", *words.split()])
    assert (tmp_path / mine).read_text() == "mine"


def test_the_installed_weights_are_calibrated_as_a_copy_over_a_table_from_elsewhere(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calibration, "LEVELS", LEVELS)
    monkeypatch.setattr(levels.LevelMatches, "play", lambda _, pairs: [(15, 20)] * len(pairs))
    shipped = pretrained_path().with_suffix(".strength.json")
    before = shipped.read_bytes()
    result = calibration.calibrate(str(pretrained_path()))
    assert result["player"].startswith("outputs/calibrated/")
    (tmp_path / "old").mkdir()
    table = shutil.copy(shipped, tmp_path / "old/model.strength.json")
    assert calibration.calibrate("pretrained", "old")["rungs"] == result["rungs"]
    assert json.loads(table.read_text())["rungs"] == result["rungs"]
    assert shipped.read_bytes() == before
