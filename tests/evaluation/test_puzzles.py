import gzip

import chess
import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

from chessexp.errors import ChessexpError
from chessexp.evaluation.puzzles.puzzle_file import read_puzzles
from chessexp.evaluation.puzzles.solving import puzzle_rating, solve_puzzles
from tests.evaluation.evaluation_support import command_json, command_output
from tests.players.player_support import RulePlayer, first_move

HEADER = "PuzzleId,FEN,Moves,Rating,RatingDeviation,Popularity,NbPlays,Themes,GameUrl,OpeningTags\n"
ROWS = (
    "mate,6k1/8/6K1/8/8/8/8/RR6 b - - 0 1,g8h8 a1a8,600,80,90,100,mateIn1 endgame,,\n"
    "fork,q2k4/8/8/3N4/8/8/6P1/4K3 b - - 0 1,d8e8 d5c7 e8d7 c7a8,1500,80,90,100,fork,,\n"
)
CLEAN = HEADER + ROWS
SUITE = (
    'k7/8/1K6/8/8/8/8/7R w - - bm Rh8#; id "mate; in one";\n'
    'r3k3/8/8/8/8/8/8/4K3 b q - 0 9 c0 "bm Ra1"; bm O-O-O, a8a2;\n'
    "4k3/8/8/8/8/8/r6P/4K3 w - - am Kd1\n"
)


def written(folder, content, name="puzzles.csv"):
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    ("knows", "solved"),
    [
        pytest.param(["a1a8", "d5c7", "c7a8"], [True, True], id="the-solutions"),
        pytest.param(["b1b8"], [True, False], id="another-mate"),
        pytest.param(["d5c7"], [False, False], id="only-the-first-move"),
    ],
)
def test_a_puzzle_takes_every_move_or_any_mate(tmp_path, knows, solved):
    def rule(board):
        assert board.turn == chess.WHITE
        assert board.move_stack
        return next((m for m in board.legal_moves if m.uci() in knows), first_move(board))

    results = solve_puzzles(RulePlayer(rule), read_puzzles(written(tmp_path, CLEAN)))
    assert [attempt["solved"] for attempt in results.attempts] == solved


def test_the_rating_finds_a_simulated_solvers():
    rng = np.random.default_rng(0)
    ratings = rng.integers(400, 3000, 500)
    chances = 1 / (1 + 10 ** ((ratings - 1400) / 400))
    estimates = [puzzle_rating(ratings, (rng.random(500) < chances).sum()) for _ in range(100)]
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(1400, abs=10)
    assert np.mean([low <= 1400 <= high for _, low, high in estimates]) >= 0.94


def test_the_rating_stays_on_its_scale_when_all_or_none_are_solved():
    none, every = puzzle_rating([1500] * 10, 0), puzzle_rating([1500] * 10, 10)
    assert none == pytest.approx((0, 0, 1334), abs=1)
    assert every == pytest.approx((4000, 1666, 4000), abs=1)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="excel"),
        pytest.param(CLEAN.replace(",", ";").replace("1500", "1.500"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", " , ").replace("1500", "1500.0"), id="spaces"),
        pytest.param(f"My puzzles, 2024\n\n{CLEAN},,,\n\n", id="title-and-empty-rows"),
        pytest.param(HEADER.upper() + ROWS.replace("fork,q", HEADER + "fork,q"), id="two-headers"),
        pytest.param(ROWS, id="no-header"),
        pytest.param("".join(f"0,{line}" for line in CLEAN.splitlines(True)), id="index-column"),
        pytest.param(gzip.compress(CLEAN.encode()), id="gzip"),
        pytest.param(gzip.compress(CLEAN.encode("utf-16")), id="utf-16"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_puzzles(tmp_path, content):
    name = "saved.csv.gz" if isinstance(content, bytes) else "saved.csv"
    clean = list(read_puzzles(written(tmp_path, CLEAN)))
    assert [puzzle.rating for puzzle in clean] == [600, 1500]
    assert list(read_puzzles(written(tmp_path, content, name))) == clean


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        pytest.param("", "no header", id="empty"),
        pytest.param(CLEAN.replace("Moves", "Line"), "named Moves", id="missing-column"),
        pytest.param(CLEAN.replace("d5c7", "d5d6"), "line 3: 'd5d6' is illegal", id="illegal"),
        pytest.param(CLEAN.replace(" c7a8", ""), "line 3: .* pairs", id="cut-solution"),
        pytest.param(CLEAN.replace("600", "hard"), "line 2: The rating 'hard'", id="rating"),
        pytest.param(CLEAN.replace("600", "NA"), "line 2: The rating 'NA'", id="first-rating-na"),
        pytest.param(f"{HEADER}id,text,uci,elo\n{ROWS}", "line 2: The FEN 'text'", id="units"),
        pytest.param(SUITE.replace("Rh8", "Rg8"), "line 1: 'Rg8' is illegal", id="epd-move"),
        pytest.param(SUITE.replace("am Kd1", "dm 3"), "line 3: .* no move to find", id="epd-no-bm"),
        pytest.param(CLEAN[:-45], "line 3", id="cut-row"),
        pytest.param("x" * 200_000, "no header", id="endless-line"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(tmp_path, content, reason):
    with pytest.raises(ChessexpError, match=reason):
        list(read_puzzles(written(tmp_path, content)))


def test_a_cut_off_download_is_not_taken_for_a_short_file(tmp_path):
    path = written(tmp_path, gzip.compress(CLEAN.encode())[:-20], "puzzles.csv.gz")
    with pytest.raises(ChessexpError, match="cut off"):
        list(read_puzzles(path))


def test_the_command_counts_by_band(tmp_path, capsys):
    path = written(tmp_path, CLEAN)
    result = command_json(capsys, "puzzles", "minimax:1", "--file", path)
    assert (result["puzzles"], result["solved"]) == (2, 1)
    assert result["rating_low"] < result["rating"] == pytest.approx(1050)
    assert {name: band["solved"] for name, band in result["bands"].items()} == {
        "400-799": 1,
        "1200-1599": 0,
    }
    assert "100.0%" in command_output(capsys, "puzzles", "minimax:3", "--file", path)


@pytest.mark.parametrize(
    ("plays", "solved"),
    [
        (["h1h8", "e8c8", "e1f1"], [True, True, True]),
        (["h1h7", "a8a2", "e1d1"], [False, True, False]),
        (["h1h7", "a8a1", "h2h4"], [False, False, True]),
    ],
)
def test_an_epd_suite_takes_any_best_move_and_none_to_avoid(tmp_path, plays, solved):
    moves = map(chess.Move.from_uci, plays)
    puzzles = read_puzzles(written(tmp_path, SUITE, "suite.txt"))
    attempts = solve_puzzles(RulePlayer(lambda board: next(moves)), puzzles).attempts
    assert [attempt["solved"] for attempt in attempts] == solved
    assert attempts[0]["puzzle_id"] == "mate; in one"


def test_an_epd_suite_gives_no_rating(tmp_path, capsys):
    path = written(tmp_path, SUITE.splitlines()[0], "suite.epd")
    result = command_json(capsys, "puzzles", "minimax:1", "--file", path)
    assert [result[key] for key in ("puzzles", "solved", "rating", "bands")] == [1, 1, None, {}]
    assert "rating none" in command_output(capsys, "puzzles", "minimax:1", "--file", path)


def test_parquet_gives_the_same_puzzles(tmp_path):
    clean = written(tmp_path, CLEAN)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(clean), tmp_path / "puzzles.parquet")
    assert list(read_puzzles(tmp_path / "puzzles.parquet")) == list(read_puzzles(clean))
