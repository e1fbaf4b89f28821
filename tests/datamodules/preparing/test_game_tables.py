"""Games in CSV and JSON give what the same games give in PGN."""

import csv
import gzip
import io
import json
import zipfile

import pytest

from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from tests.datamodules.pgn_support import all_rows, pgn_game, prepare

GAMES = [
    ("Núñez, Ana", "kit", 1710, 1695, "1-0", "1. e4 c5 2. c3 d5"),
    ("kit", 'Lee "Jr"', 1690, 1500, "0-1", "1. b3 e5 2. Bb2"),
    ("kit", "mo", 1688, 1702, "1/2-1/2", "1. f4 d5 2. Nf3 g6"),
]
WINNERS = {"1-0": "white", "0-1": "black", "1/2-1/2": "draw"}


def bare(moves):
    return " ".join(word for word in moves.split() if not word.endswith("."))


def as_pgn(white, black, white_elo, black_elo, result, moves):
    names = {"White": white, "Black": black.replace('"', '\\"')}
    ratings = {"WhiteElo": white_elo, "BlackElo": black_elo}
    return pgn_game(moves, result, TimeControl="900+10", **names, **ratings)


def table(header, rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header.split(), *rows])
    return text.getvalue()


def lichess(white, black, white_elo, black_elo, result, moves):
    players = {
        "white": {"user": {"name": white}, "rating": white_elo},
        "black": {"user": {"name": black}, "rating": black_elo},
    }
    ending = {"status": "draw"} if result == "1/2-1/2" else {"winner": WINNERS[result]}
    clock = {"initial": 900, "increment": 10}
    return {"id": "x", "players": players, "moves": bare(moves), "clock": clock, **ending}


TAGGED = "White Black WhiteElo BlackElo Result AN TimeControl"
TAGGED_ROWS = [(*game[:5], f"{game[5]} {game[4]}", "900+10") for game in GAMES]
CHESS_COM = {"games": [{"pgn": as_pgn(*game), "fen": "8/8", "white": {"x": 1}} for game in GAMES]}
FORMS = {
    "tagged.csv": table(TAGGED, TAGGED_ROWS).encode(),
    "excel.csv": table(TAGGED, TAGGED_ROWS, ";").encode("cp1252"),
    "excel.txt": table(TAGGED, TAGGED_ROWS, "\t").encode("utf-16"),
    "bare.csv.gz": gzip.compress(
        table(
            "white_id black_id white_rating black_rating winner moves increment_code",
            [(*game[:4], WINNERS[game[4]], bare(game[5]), "15+10") for game in GAMES],
        ).encode("utf-8-sig")
    ),
    "whole-games.csv": table("fen moves pgn", [("8/8", 2, as_pgn(*x)) for x in GAMES]).encode(),
    "lichess.ndjson": "\n".join(json.dumps(lichess(*game)) for game in GAMES).encode(),
    "list.json": json.dumps([lichess(*game) for game in GAMES], indent=1).encode(),
    "chess-com.json": json.dumps(CHESS_COM).encode(),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    source = tmp_path_factory.mktemp("pgn") / "games.pgn"
    source.write_text("".join(as_pgn(*game) for game in GAMES), encoding="utf-8")
    return all_rows(prepare(source, source.with_name("set")))


@pytest.mark.parametrize("name", FORMS)
def test_a_table_gives_the_rows_of_its_pgn(tmp_path, expected, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert all_rows(prepare(tmp_path / name, tmp_path / "set")).equals(expected)


def test_a_zip_or_a_folder_without_pgn_gives_its_tables(tmp_path):
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        archive.writestr("games.csv", FORMS["tagged.csv"])
        archive.extractall(tmp_path / "unpacked")
    for source in ("archive.zip", "unpacked"):
        assert [game.white_elo for game in read_games(tmp_path / source)] == [1710, 1690, 1688]


def test_lichess_json_gives_clocks_dates_and_its_computer(tmp_path):
    timed = lichess(*GAMES[0]) | {"clocks": [90003, 45003, 89520, 44100], "createdAt": 86_400_000}
    against_ai = lichess(*GAMES[1])
    against_ai["players"]["black"] = {"aiLevel": 3}
    source = tmp_path / "export.ndjson"
    source.write_text(f"{json.dumps(timed)}\n{json.dumps(against_ai)}\n")
    game = next(read_games(source))
    assert (game.clocks, game.clocks_after[2:]) == ([900, 450, 900, 450], [895, 441])
    assert game.tags["UTCDate"] == "1970.01.02"
    assert prepare(source, tmp_path / "set").skipped == {"bot": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "white,black,line\nkit,mo,1. e4 e5\n", "no movetext column, only white, black"),
        ("a.csv", "white,black,moves\nKit, K,mo,e4 e5\n", "more cells .* near line 2"),
        ("a.csv", 'white,black,moves\nkit,mo,"e4 e5', "not a whole table"),
        ("a.ndjson", '{"players": {}, "moves": "e4"}\n{"players": {', "is JSON, but .* as PGN"),
        ("a.json", '{"games": [1]}', "is JSON, but"),
        ("a.json", '{"error": "Not found"}', "no movetext column, only error"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ChessexpError, match=message):
        list(read_games(tmp_path / name))


@pytest.mark.parametrize("title", ["Games, notes, moves", "moves", "Notation; PGN"])
def test_a_title_is_no_header(tmp_path, title):
    (tmp_path / "a.pgn").write_text(f"{title}\n\n{pgn_game()}")
    assert len(list(read_games(tmp_path / "a.pgn"))) == 1
