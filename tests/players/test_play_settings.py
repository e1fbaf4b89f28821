"""One set of settings, and the one rule for whose rating a network imitates."""

import dataclasses
import json

import chess
import pytest

import chessexp
from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.evaluation.move_matching import match_moves
from chessexp.players.settings import PlaySettings

GAME = """[White "A"]
[Black "B"]
[Result "1-0"]
[WhiteElo "{0}"]
[BlackElo "{0}"]

1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. Ba4 Nf6 5. O-O Be7 6. Re1 b5 7. Bb3 d6 8. c3 O-O 1-0
"""


@pytest.fixture
def rated(tmp_path):
    def game_at(rating):
        (path := tmp_path / "game.pgn").write_text(GAME.format(rating))
        return str(path)

    return game_at


def test_predict_imitates_the_rating_that_was_asked_for_not_the_games(rated, tmp_path):
    def predicted(spec, rating):
        output = tmp_path / f"{spec}-{rating}.csv"
        main(["predict", spec, rated(rating), "--output", str(output)])
        return output.read_text()

    weak = predicted("pretrained@rating=800", 2400)
    assert weak != predicted("pretrained@rating=2400", 2400)
    assert weak == predicted("pretrained", 800)


def test_the_function_and_the_command_both_obey_the_rating(rated, capsys):
    def log_loss(spec, rating):
        return match_moves(chessexp.load(spec), rated(rating)).to_json()["log_loss"]

    main(["evaluate", "pretrained", "--rating", "800", "--games", rated(2400), "--json"])
    printed = json.loads(capsys.readouterr().out)["log_loss"]
    assert printed == log_loss("pretrained@rating=800", 2400) == log_loss("pretrained", 800)
    assert printed != log_loss("pretrained", 2400)


@pytest.mark.parametrize("spec", ["pretrained", "random", "minimax:1"])
def test_new_settings_give_a_new_player_and_leave_the_first_alone(spec):
    boards, changes = [chess.Board()] * 8, {"seed": 5, "temperature": 1}
    first = chessexp.load(spec)
    second = first.with_settings(**changes)
    assert (first.settings, second.settings) == (PlaySettings(), PlaySettings(**changes))
    assert second.moves(boards) == chessexp.load(spec, **changes).moves(boards)
    assert first.moves(boards) == chessexp.load(spec).moves(boards)
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.settings.seed = 1
    with pytest.raises(ChessexpError, match="Load the player again"):
        first.with_settings(device="meta")


def test_a_player_declares_what_it_can_do():
    def declared(spec):
        player = chessexp.load(spec)
        return player.has_policy, player.can_search, player.has_think_times, player.elo_range

    assert declared("pretrained") == (True, True, True, (1000, 2200))
    assert declared("pretrained:1") == (True, True, False, None)
    assert declared("minimax:1") == (False, False, False, None)


def test_load_takes_the_repetition_rule_by_either_name_and_refuses_other_names():
    assert chessexp.load("random", avoid_repetition=False).settings.allow_repetition
    with pytest.raises(ChessexpError, match="Did you mean temperature"):
        chessexp.load("random", temprature=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("move pretrained --elo 1500 --rating 900", "elo chooses the rating"),
        ("uci --elo 1500 --temperature 1", "elo chooses the temperature"),
        ("uci --temperature 11", "from 0 to 10"),
        ("move random --seed -1", "at least 0"),
        ("move random --engine-seconds 0", "more than 0"),
    ],
)
def test_bad_flags_are_refused(arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        main(arguments.split())
