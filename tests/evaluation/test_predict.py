"""`chessexp predict`, on files as people keep them."""

import csv
import gzip
import io
import json

import chess
import chess.pgn
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chessexp
from chessexp.cli.main import main
from chessexp.evaluation import predicting
from chessexp.notation.clocks import pgn_clocks
from chessexp.players.base import Player

A = "rnbqkbnr/pppp1ppp/8/4p3/4P3/8/PPPP1PPP/RNBQKBNR w KQkq - 0 1"
B = "8/8/8/8/8/2k5/p7/4K3 b - - 0 1"
MATED = "7k/6Q1/6K1/8/8/8/8/8 b - - 0 1"
GAMES = """\
[WhiteElo "1100"]
[BlackElo "2300"]
[TimeControl "60+0"]

1. e4 { [%clk 0:00:59] } c5 { [%clk 0:00:55] } 2. Nf3 { [%clk 0:00:40] } 1-0

[Event "illegal"]

1. e5 1-0

[Event "last"]

1. d4 0-1
"""


@pytest.fixture(scope="module")
def player():
    return chessexp.load("pretrained")


@pytest.fixture
def predict(tmp_path, player):
    def rows(name, content, by=player):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        predicting.predict_file(by, tmp_path / name, tmp_path / "out.parquet")
        return pq.read_table(tmp_path / "out.parquet").to_pylist()

    return rows


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("plain.txt", f"{A}\n{B}", [1, 2]),
        ("windows.fen", f"\ufeff# mine\r\n\r\n{A}\r\n  {B} \r\n", [3, 4]),
        ("suite.epd", f'{A[:-4]} bm Nf3; id "a, b";\n{B[:-4]} c0 "x;\n', [1, 2]),
        ("one.csv", f'FEN\n"{A}"\n{B}\n', [2, 3]),
        ("table.csv", f'id,Fen,note\n1,{A},"two\nlines"\n,,\n2,{B},\n', [2, 5]),
        ("sheet.csv", f"My positions\n\nid;fen;score\n1;{A};0,5\n2;{B};1,5\n", [4, 5]),
        ("tabs.tsv", f"other\tfen\n{B}\t{A}\n{A}\t{B}\n", [2, 3]),
        ("bare.csv", f"x1,{A},e2e4\nx2,{B},a2a1q\n", [1, 2]),
        ("bare.tsv", f"x1\t{A}\t3\nx2\t{B}\t4\n", [1, 2]),
        ("stray.csv", f'fen,note\n{A},"open\n{B},"closed"\n', [2, 3]),
        ("games.pgn.csv", f"fen,n\n{A},1\n{B},2\n", [2, 3]),
        ("unicode.txt", f"n\tfen\r\n1\t{A}\r\n2\t{B}\r\n".encode("utf-16"), [2, 3]),
        ("packed.csv.gz", gzip.compress(f"fen,n\n{A},1\n{B},2\n".encode(), mtime=0), [2, 3]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_each_row_has_the_likeliest_move_and_its_line(predict, player, name, content, lines):
    rows = predict(name, content)
    assert [(row["line"], row["fen"]) for row in rows] == list(zip(lines, [A, B], strict=True))
    for row in rows:
        policy = player.policy(chess.Board(row["fen"]))
        assert row["move"] == max(policy, key=policy.get).uci()
        assert row["probability"] == pytest.approx(max(policy.values()), abs=1e-5)


def test_a_bad_line_is_named_and_stops_nothing(predict, capsys):
    bad = ["nonsense", "8/8/8/8/8/8/8/8 w - - 0 1", "x" * 250_000, "\0\x1b[2J"]
    rows = predict("mixed.txt", "\n".join([A, *bad, MATED, B]))
    assert [(row["line"], row["move"] is None) for row in rows] == [
        (1, False),
        (6, True),
        (7, False),
    ]
    said = capsys.readouterr().err
    assert [f"line {number}:" in said for number in range(1, 7)] == [False, *[True] * 4, False]
    assert "\x1b" not in said


def test_a_parquet_table_is_numbered_by_row(predict, tmp_path, capsys):
    pq.write_table(pa.table({"n": [1, 2, 3], "FEN": [A, None, B]}), tmp_path / "in.parquet")
    assert [(row["row"], row["fen"]) for row in predict("in.parquet", None)] == [(1, A), (3, B)]
    assert "row 2:" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["games.pgn", "games.txt"])
def test_a_game_is_scored_with_its_history_and_ratings(predict, player, name, capsys):
    rows = predict(name, GAMES)
    found = [(row["line"], row["ply"], row["played"]) for row in rows]
    assert found == [(1, 0, "e2e4"), (1, 1, "c7c5"), (1, 2, "g1f3"), (11, 0, "d2d4")]
    assert "line 7" in capsys.readouterr().err
    board = chess.Board()
    board.push_san("e4")
    clocks = pgn_clocks(chess.pgn.read_game(io.StringIO(GAMES)))[1]
    [policy] = player.policies([board], [(2300, 1100)], [clocks])
    assert rows[1]["fen"] == board.fen()
    assert rows[1]["played_probability"] == pytest.approx(policy[board.parse_san("c5")], abs=1e-5)


class Watcher(Player):
    name = "watcher"

    def __init__(self):
        self.clocks = []

    def moves(self, boards, ratings=None, clocks=None):
        self.clocks.append(clocks)
        return [next(iter(board.legal_moves)) for board in boards]


def test_any_player_is_told_the_clocks_and_only_a_policy_gives_probabilities(predict):
    watcher = Watcher()
    rows = predict("games.pgn", GAMES, watcher)
    assert [each.clock for each in watcher.clocks[0]] == [60, 60, 59, None]
    assert {(row["probability"], row["played_probability"]) for row in rows} == {(None, None)}


def test_a_long_file_passes_in_batches(predict, tmp_path, monkeypatch):
    monkeypatch.setattr(predicting, "GROUP_ROWS", 300)
    watcher = Watcher()
    assert [row["line"] for row in predict("many.txt", f"{B}\n" * 1100, watcher)] == [
        *range(1, 1101)
    ]
    assert max(map(len, watcher.clocks)) == predicting.BATCH
    assert pq.ParquetFile(tmp_path / "out.parquet").num_row_groups == 4


def test_the_command_writes_csv_and_counts(tmp_path, capsys):
    (tmp_path / "in.txt").write_text(f"{A}\nnonsense\n")
    output = tmp_path / "new folder" / "out.csv"
    main(["predict", "pretrained", str(tmp_path / "in.txt"), "--output", str(output), "--json"])
    assert json.loads(capsys.readouterr().out).items() >= {"positions": 1, "skipped": 1}.items()
    [row] = csv.DictReader(output.read_text().splitlines())
    assert (row["fen"], row["move"]) == (A, "g1f3")


@pytest.mark.parametrize(
    ("content", "output", "reason"),
    [
        (b"", "new.csv", "no position"),
        (b"id,board\n1,2\n", "new.csv", "column named fen"),
        (b"PAR1 cut off", "new.csv", "damaged"),
        (b"fen,FEN\n", "new.csv", "2 columns named fen"),
        (A.encode(), "out.xlsx", "End its name in"),
        (A.encode(), "in.csv", "is an input"),
        (A.encode(), "out.csv", "add --overwrite"),
        (b"fen,n\nnonsense,1\n", "out.csv --overwrite", "no position that can be scored"),
    ],
)
def test_a_refusal_loses_nothing(tmp_path, monkeypatch, content, output, reason):
    (tmp_path / "out.csv").write_text("earlier")
    (tmp_path / "in.csv").write_bytes(content)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=reason):
        main(["predict", "random", "in.csv", "--output", *output.split()])
    assert sorted(file.read_bytes() for file in tmp_path.iterdir()) == sorted([content, b"earlier"])
