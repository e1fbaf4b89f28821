"""Finding a person's games, and `--player` on `evaluate` and `analyse`."""

import json
import random
import unicodedata
from statistics import fmean

import chess
import pytest

from chessexp.cli.main import main
from chessexp.datamodules.loading.filters import Filter
from chessexp.datamodules.loading.game_rows import game_rows
from chessexp.errors import ChessexpError
from chessexp.evaluation.move_matching import match_moves
from chessexp.evaluation.people import colors_of, games_of, oldest_first, own_games
from chessexp.players.baselines import RandomPlayer
from tests.evaluation.evaluation_support import command_json, command_output, game_of

FIRST_MOVES = ("a3", "b3", "c3", "d3", "e3", "f3")
BLACK_TO_MOVE = "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1"
PGN = """\
[White "Müller, Karl"] [Black "Bob"] 1. f3 e5 2. g4 Qh4# 0-1

[White "Bob"] [Black "Eve"] 1. d4 d5 *

[White "Eve"] [Black "MÜLLER,KARL"] 1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 4. Qxf7# 1-0
"""


@pytest.mark.parametrize(
    "name",
    ["müller, karl", "Karl Müller", " MÜLLER ,Karl", unicodedata.normalize("NFD", "Müller,Karl")],
)
def test_a_name_is_found_however_it_is_spelt(name):
    assert colors_of(game_of("e4", White="Müller, Karla", Black="Müller, Karl"), name) == [False]


@pytest.mark.parametrize(
    ("name", "offer"),
    [
        ("carlson, magnus", "nearest names there: 'Carlsen, Magnus' (2 games)."),
        ("nepo", "nearest names there: 'Nepomniachtchi, Ian'."),
        ("?", "commonest names there: 'Carlsen, Magnus', 'Nepomniachtchi, Ian'."),
    ],
)
def test_a_missing_name_gets_the_nearest(name, offer):
    games = [game_of("e4", White=w, Black="Carlsen, Magnus") for w in ("Nepomniachtchi, Ian", "?")]
    with pytest.raises(ChessexpError) as error:
        list(games_of(games, name))
    assert str(error.value).endswith(offer)


def tagged(tags):
    return [game_of(move, **own) for move, own in zip(FIRST_MOVES, tags, strict=True)]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    "tags",
    [
        [{"Date": f"2024.0{month}.01"} for month in (1, 1, 1, 2, 2, 3)],
        [{"Date": f"2024-{month}-1"} for month in range(7, 13)],
        [{"Date": f"{30 - month}.0{month}.2024"} for month in range(1, 7)],
        [{"Date": f"{year}.??.??"} for year in (1999, 1999, 2000, 2000, 2001, 2001)],
        [{"Date": "2024.01.01", "EndTime": f"{hour}:05:00 PST"} for hour in range(7, 13)],
        [{}, {"Date": "????.??.??"}, *({"UTCDate": f"2024.01.0{day}"} for day in range(1, 5))],
    ],
)
def test_an_export_in_either_direction_gives_one_order(tags, direction):
    games = tagged(tags)
    assert oldest_first((games + games[-2:])[::direction]) == games


def test_dates_order_a_shuffled_file_and_only_the_user_an_undated_one():
    games = tagged([{"UTCDate": "2024.01.01", "UTCTime": f"10:0{n}:00"} for n in range(6)])
    assert oldest_first(random.Random(0).sample(games, 6), newest_first=True) == games
    undated = tagged([{}] * 6)
    assert oldest_first(undated) == undated == oldest_first(undated[::-1], newest_first=True)


@pytest.mark.parametrize("skip", [0, 1, 2])
def test_only_the_persons_moves_are_matched(skip):
    games = [
        game_of("e4 e5 Nf3 Nc6 Bb5", White="Ann", Black="Bob"),
        game_of("d4 d5 c4 e6", White="Bob", Black="Eve"),
        game_of("c5 Nf3 d6 d4", fen=BLACK_TO_MOVE, White="Bob", Black="ann"),
        game_of("c4 e5 g3", White="Ann", Black="Ann"),
    ]
    chances = []
    for game in games:
        board = game.start.copy()
        for ply, move in enumerate(game.moves):
            if ply >= skip and game.tags[chess.COLOR_NAMES[board.turn].title()].lower() == "ann":
                chances.append(1 / board.legal_moves.count())
            board.push(move)
    result = match_moves(RandomPlayer(0), games, skip_plies=skip, person="ANN").to_json()
    assert (result["games"], result["positions"]) == (3, len(chances))
    assert result["top1"] == pytest.approx(fmean(chances))


@pytest.fixture
def pgn(tmp_path):
    (tmp_path / "games.pgn").write_text(PGN, encoding="utf-8")
    return tmp_path / "games.pgn"


def test_evaluate_counts_the_persons_games(pgn, capsys):
    words = ["evaluate", "random", "--games", pgn, "--skip-plies", 0, "--max-games", 2]
    assert command_json(capsys, *words, "--player", "karl müller")["positions"] == 2 + 3


@pytest.mark.engine
def test_analyse_adds_up_the_persons_moves_or_everyones(pgn, capsys):
    words = ["analyse", pgn, "--nodes", 2000]
    result = command_json(capsys, *words, "--player", "müller, karl")
    own, totals = [result["games"][0]["white"], result["games"][1]["black"]], result["totals"]
    assert (len(result["games"]), totals["games"], totals["moves"]) == (2, 2, 5)
    assert totals["blunders"] == sum(side["blunders"] for side in own) >= 2
    assert totals["blunder_rate"] == totals["blunders"] / 5
    assert totals["accuracy"] == pytest.approx(fmean(side["accuracy"] for side in own))
    assert totals["by_color"]["black"]["centipawn_loss"] == pytest.approx(own[1]["centipawn_loss"])
    assert [phase["moves"] for phase in totals["by_phase"].values()] == [5, 0, 0]
    assert (
        totals["by_phase"]["endgame"]["accuracy"]
        is totals["by_color"]["white"]["accuracy_low"]
        is None
    )
    assert 0 <= totals["accuracy_low"] < totals["accuracy"] < totals["accuracy_high"] <= 100
    printed = command_output(capsys, *words).partition("Totals of both sides over 3 games")[2]
    assert printed.splitlines()[2].split()[:2] == ["all", "13"]


@pytest.mark.engine
def test_totals_of_ten_games_have_intervals(pgn, capsys):
    pgn.write_text(f"{PGN}\n" * 5, encoding="utf-8")
    totals = command_json(capsys, "analyse", pgn, "--nodes", 200, "--player", "eve")["totals"]
    assert totals["accuracy_low"] < totals["accuracy"] < totals["accuracy_high"]


def test_the_filter_keeps_the_moves_that_the_flag_finds():
    names = ["Carlsen, Magnus", "Magnus Carlsen", "CARLSEN MAGNUS.", "Carlsen, Henrik"]
    games = [game_of("e4 e5 d4", White=name, Black="Bob") for name in names]
    (test,) = Filter(player="Carlsen, Magnus").row_tests()
    assert test.passes(game_rows(games)).tolist() == [True, False, True] * 3 + [False] * 3
    assert list(games_of(games, "Carlsen, Magnus")) == games[:3]


@pytest.fixture
def spellings(tmp_path):
    names = ["Okafor, Ngozi A.", "Ngozi A Okafor", "Okafor,N", "Okafor, N.", "Okafor, Ngozi"]
    games = [
        f'[White "{name}"] [Black "Pat"] 1. {move} e5 *'
        for name, move in zip([*names, "Okafor, Ben"], FIRST_MOVES, strict=True)
    ]
    games.append(f'[White "{names[0]}"] [Black "lichess AI level 1"] 1. h3 e5 *')
    (tmp_path / "games.pgn").write_text("\n\n".join(games))
    return tmp_path / "games.pgn"


def json_and_messages(capsys, *words):
    main([*map(str, words), "--json"])
    printed = capsys.readouterr()
    return json.loads(printed.out), printed.err


def test_near_spellings_are_counted_and_can_be_added(spellings, capsys):
    words = ["evaluate", "random", "--games", spellings, "--skip-plies", 0]
    words += ["--player", "Okafor, Ngozi A."]
    result, messages = json_and_messages(capsys, *words)
    assert result["games"] == 3
    assert "left out: 'Okafor,N' (2 games), 'Okafor, Ngozi' (1 game). If" in messages
    result = command_json(capsys, *words, "--player", "okafor n")
    assert (result["games"], result["person"]) == (5, "Okafor, Ngozi A.")


@pytest.mark.slow
def test_rating_takes_several_spellings_and_no_game_against_a_computer(spellings, capsys):
    names = ["--player", "Ngozi A. Okafor", "--player", "N Okafor"]
    result, messages = json_and_messages(capsys, "rating", spellings, *names)
    assert (result["games"], result["player"]) == (4, "Ngozi A. Okafor")
    assert "against a computer are left out: 1." in messages


def test_a_persons_own_games_have_one_name_and_a_bot_has_own_games_too():
    games = [game_of("e4", White=name, Black="Pat", WhiteTitle="BOT") for name in ("a b", "c")]
    assert [game.tags["White"] for game in own_games(games, ["B A", "c"])] == ["a b", "B A"]
    assert not own_games([game_of("e4 e5", **games[0].tags)], "Pat")
