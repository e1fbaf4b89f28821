import json
import random
import shutil
from collections import Counter
from types import SimpleNamespace

import chess
import chess.pgn
import numpy as np
import pytest
from scipy.stats import ttest_1samp

from chessexp import load
from chessexp.cli.main import main
from chessexp.cli.personal import print_report
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import load_games
from chessexp.models.model_file import save_model
from chessexp.models.registry import build_model
from chessexp.training.personal_training import KeepBest
from chessexp.training.personalising import compare, describe_person, divide, personalise
from tests.evaluation.evaluation_support import command_json, game_of
from tests.models.model_support import SETTINGS

NAME = "Müller, Karl"
D4, E4 = map(chess.Move.from_uci, ("d2d4", "e2e4"))


def karls_game(day, rng):
    """He is White on two days of three, and has three games of 1. d4 for two of 1. e4."""
    board, white = chess.Board(), day % 3 > 0
    board.push(D4 if day % 5 < 3 else E4)
    while board.ply() < 8:
        moves = sorted(board.legal_moves, key=str)
        board.push(moves[-1] if board.turn == white else rng.choice(moves))
    game = chess.pgn.Game.from_board(board)
    own, other = ("White", "Black")[:: 1 if white else -1]
    game.headers.update({own: NAME if day % 4 else "MÜLLER,KARL", other: "Eve"})
    game.headers.update({f"{own}Elo": "1432", f"{other}Elo": "1900"} if day % 7 else {})
    game.headers.update(Date=f"{1980 + day}.01.01", TimeControl="60+0")
    for node in game.mainline():
        node.set_clock(60 - node.ply())
    return game


@pytest.fixture(scope="module")
def karl(tmp_path_factory):
    """An export of 38 games, the newest first and two of them twice, and a model made of it."""
    root, rng = tmp_path_factory.mktemp("karl"), random.Random(0)
    games = [karls_game(day, rng) for day in range(38)]
    export, start = root / "export.pgn", root / "start.safetensors"
    export.write_text("\n\n".join(map(str, games[::-1] + games[-2:])), encoding="utf-8")
    settings = SETTINGS["squares"] | {"clock": True, "think_weight": 0.1}
    save_model(start, build_model(settings), settings)
    report = personalise(export, "karl müller", root / "model", model=str(start), held_out=8)
    return SimpleNamespace(
        games=games, export=export, start=start, model=root / "model", report=report
    )


def test_held_out_games_that_the_first_model_trained_on_are_not_scored(karl, tmp_path, capsys):
    def again(held_out):
        folder = tmp_path / str(held_out)
        return personalise(karl.export, NAME, folder, model=str(karl.model), held_out=held_out)

    report = again(20)
    trained = report["skipped"]["trained_on"]
    assert 0 < trained == 20 - report["games_held_out"] <= 12
    assert len(list(load_games(tmp_path / "20/held-out.pgn"))) == 20 - trained
    print_report(report)
    assert f"trained on them: {trained}." in capsys.readouterr().out
    earlier = tmp_path / "earlier.pgn"
    earlier.write_text("\n\n".join(map(str, karl.games[:30])), encoding="utf-8")
    with pytest.raises(ChessexpError, match="too few to measure on"):
        personalise(earlier, NAME, tmp_path / "none", model=str(karl.model))
    assert not (tmp_path / "none").exists()


@pytest.mark.slow
def test_the_latest_games_are_held_out_and_evaluate_agrees(karl, capsys):
    held_out = karl.model / "held-out.pgn"
    assert [game.moves for game in load_games(held_out)] == [
        list(game.mainline_moves()) for game in karl.games[-8:]
    ]
    report = karl.report
    assert (report["games_held_out"], report["positions"], report["duplicates"]) == (8, 32, 2)
    assert report["games_taught"] + report["games_to_stop_by"] == 30
    assert report["low"] < report["after"] - report["before"] < report["high"]
    assert report["passes"] > 0
    words = ["--games", held_out, "--player", NAME, "--skip-plies", 0]
    assert command_json(capsys, "evaluate", karl.model, *words)["top1"] == report["after"]
    assert json.loads((karl.model / "personal.json").read_text())["after"] == report["after"]


def test_the_games_that_it_learnt_from_are_not_scored(karl, capsys):
    words = ["--games", karl.export, "--skip-plies", 0]
    result = command_json(capsys, "evaluate", karl.model / "model.safetensors", *words)
    assert (result["games"], result["skipped"]) == (8 + 2, {"trained_on": 30})


def test_the_model_file_alone_has_his_rating_and_his_openings(karl, tmp_path):
    player = load(shutil.copy(karl.model / "model.safetensors", tmp_path))
    assert (player.describe()["rating"], player.describe()["person"]) == (1432, NAME)
    policy = player.policy(chess.Board())
    assert (policy[D4], policy[E4]) == pytest.approx((0.6, 0.4), abs=0.06)
    played = Counter(player.choose(chess.Board(), policy) for _ in range(500))
    assert (played[D4], played[E4]) == pytest.approx((300, 200), abs=35)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--player", "Muller, Karl"], "nearest names there: 'Müller, Karl'"),
        (["--max-games", "19"], "only 19 distinct games"),
        (["--held-out", "30"], "--held-out 5 to 28"),
        (["--passes", "1"], "holds another model"),
        (["--output", "{export}/model"], "Cannot write"),
        (["--model", "{model}", "--overwrite"], "the model to start from"),
        (["--model", "random"], "has no weights"),
    ],
)
def test_a_mistake_is_refused_and_costs_no_model(karl, more, message):
    before = (karl.model / "model.safetensors").read_bytes()
    words = [karl.export, "--output", karl.model, "--model", karl.start]
    words += [] if "--player" in more else ["--player", NAME]  # a second one adds a spelling
    with pytest.raises(SystemExit, match=message):
        main(["personalise", *map(str, words), *(word.format(**vars(karl)) for word in more)])
    assert (karl.model / "model.safetensors").read_bytes() == before


def test_the_held_out_games_are_kept_when_they_are_the_input(karl, tmp_path):
    games = shutil.copy(karl.export, tmp_path / "held-out.pgn")
    for source in (games, tmp_path):
        with pytest.raises(ChessexpError, match="is an input"):
            personalise(source, NAME, tmp_path, model=str(karl.start), overwrite=True)
    with pytest.raises(ChessexpError, match="did not write it"):
        personalise(karl.export, NAME, tmp_path, model=str(karl.start))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [karl.export.read_bytes()]


@pytest.mark.slow
def test_a_folder_from_elsewhere_is_known_by_its_model_and_left_without_litter(karl, tmp_path):
    folder = shutil.copytree(karl.model, tmp_path / "a [copy]")
    (folder / ".personalising/run").mkdir(parents=True)  # as a killed command leaves it
    report = personalise(karl.export, "karl müller", folder, model=str(karl.start), held_out=8)
    assert report == karl.report | {"output": str(folder)}
    names = {file.name for file in folder.iterdir()}
    assert names == {"held-out.pgn", "model.safetensors", "personal.json"}


@pytest.mark.slow
def test_twenty_games_without_tags_are_enough(karl, tmp_path, capsys):
    bare = [
        f'[{"White" if day % 3 else "Black"} "K"]\n\n{game.mainline_moves()} *'
        for day, game in enumerate(karl.games[:20])
    ]
    (tmp_path / "bare.pgn").write_text("\n\n".join(bare))
    words = ["--player", "k", "--output", tmp_path / "k", "--model", karl.start, "--newest-first"]
    report = command_json(capsys, "personalise", tmp_path / "bare.pgn", *words, "--passes", 1)
    assert (report["games_held_out"], report["rating"], report["dated"]) == (5, None, False)
    *_, latest = load_games(tmp_path / "k/held-out.pgn")
    assert latest.moves == list(karl.games[0].mainline_moves())
    print_report(report | {"detectable": False})
    printed = capsys.readouterr().out
    assert all(note in printed for note in ("not detectable", "no rating", "No dates"))


def test_nothing_is_learnt_from_the_held_out_games_or_stopped_by_them():
    lines = [f"{first} {reply}6" for first in ("d4", "c4", "e4") for reply in "abcdefgh"]
    games = [game_of(line, White="Ann") for line in lines]
    division = divide(games, "ann", held_out=8)
    assert division.held_out == games[16:]
    assert sorted(map(games.index, division.taught + division.stopping)) == [*range(16)]
    assert all(game.game_id % 100 > 1 for game in division.taught)
    repertoire = describe_person(games, "ann", division, None).repertoire
    assert repertoire == {chess.Board().epd(): {"d2d4": 8, "c2c4": 8}}
    with pytest.raises(ChessexpError, match="at least 20"):
        divide(games[:19], "ann")


def test_training_stops_when_it_no_longer_helps_and_keeps_its_best_weights(tmp_path):
    (tmp_path / "games.pgn").write_text('[White "person"]\n\n1. d4 *')
    callback, module = KeepBest(10, str(tmp_path / "games.pgn")), build_model(SETTINGS["squares"])
    trainer, player = SimpleNamespace(lightning_module=module, should_stop=False), load("random")
    for step, chance in enumerate([0.2, 0.5, 0.4, 0.45]):
        assert not trainer.should_stop
        trainer.global_step = 10 * step
        module.norm.weight.data.fill_(step)
        player.policies = lambda *_, clocks, chance=chance: [{D4: chance, E4: 1 - chance}]
        callback.measure(player, trainer)
    assert trainer.should_stop
    callback.on_train_end(trainer, module)
    assert module.norm.weight.unique().tolist() == [1]


def test_the_interval_of_a_few_games_is_students():
    def matching(hits):
        return SimpleNamespace(
            per_game=lambda: [
                {"game_id": i, "positions": 30, "top1": n} for i, n in enumerate(hits)
            ]
        )

    old, new = np.random.default_rng(0).integers(10, 20, (2, 6))
    found, expected = compare(matching(old), matching(new)), ttest_1samp((new - old) / 30, 0)
    assert (found["low"], found["high"]) == pytest.approx(expected.confidence_interval())
    assert not found["detectable"]
    assert not compare(matching(old), matching(old))["detectable"]
    assert compare(matching(old), matching(old + 5 + new % 2))["detectable"]
