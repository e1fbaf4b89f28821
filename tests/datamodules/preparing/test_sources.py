import bz2
import datetime
import gzip
import io
import json
import lzma
import struct
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from tests.datamodules.pgn_support import all_rows, pgn_game, prepare, prepare_text, sample_pgn

FIRST, SECOND = sample_pgn(30), sample_pgn(30, start=30)
BOTH = FIRST + SECOND


def like_pzstd(data):
    frame = zstandard.compress(data)
    return struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PACKED = {
    name: compress(BOTH[:5000]) + compress(BOTH[5000:])  # two streams, parted in mid-game
    for name, compress in {
        "zst": zstandard.compress,
        "pzstd": like_pzstd,
        "gz": gzip.compress,
        "bz2": bz2.compress,
        "xz": lzma.compress,
    }.items()
}
PACKED["zip"] = zipped(
    {
        "a.pgn": FIRST.rstrip(),
        "read me.txt": pgn_game(),
        "__MACOSX/._a.pgn": b"\0\5",
        "later/B.PGN.gz": gzip.compress(SECOND),
    }
)


def game_ids(source):
    return [game.game_id for game in read_games(source)]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "games.pgn"
    path.write_bytes(BOTH)
    ids = game_ids(path)
    assert len(ids) == 60
    return ids


@pytest.mark.parametrize("kind", PACKED)
def test_an_archive_is_known_by_its_content_and_read_to_the_end(tmp_path, expected, kind):
    (tmp_path / "download").write_bytes(PACKED[kind])
    assert game_ids(tmp_path / "download") == expected


@pytest.mark.parametrize("kind", PACKED)
@pytest.mark.parametrize("missing", [3, 2000])
def test_a_cut_off_archive_is_never_passed_off_as_complete(tmp_path, kind, missing):
    (tmp_path / "cut").write_bytes(PACKED[kind][:-missing])
    with pytest.raises(ChessexpError, match="cut is cut off or damaged"):
        prepare(tmp_path / "cut", tmp_path / "set")
    with pytest.raises(ChessexpError, match="partly prepared"):
        read_manifest(tmp_path / "set")


def test_a_folder_a_glob_and_a_list_name_the_same_files(tmp_path, expected, monkeypatch):
    folder = tmp_path / "games [2024]"
    (folder / "b").mkdir(parents=True)
    (folder / "a.PGN").write_bytes(FIRST)
    (folder / "b" / "Müller (1).pgn.gz").write_bytes(gzip.compress(SECOND))
    for ignored in ("notes.txt", "._a.pgn"):
        (folder / ignored).write_text(pgn_game())
    monkeypatch.setenv("HOME", str(tmp_path))
    assert game_ids(folder) == game_ids("~/games*/**/*.[pP]*") == expected
    assert game_ids([folder / "a.PGN", folder / "b", folder / "a.PGN"]) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.pgn", "There is no file"),
        ("*.zst", "There is no file"),
        ("empty", "holds no .pgn"),
        ("notes.zip", "holds no .pgn"),
        ("s3://bucket/games.pgn", "Cannot read games from"),
    ],
)
def test_a_source_without_games_is_refused(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.zip").write_bytes(zipped({"notes.txt": "hello"}))
    with pytest.raises(ChessexpError, match=message):
        prepare(name, tmp_path / "set")


@pytest.mark.parametrize("kind", ["pzstd", "zip"])
def test_standard_input_is_read_and_known_again(tmp_path, monkeypatch, kind):
    def piping(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        monkeypatch.setattr(sys.stdin.buffer, "seekable", lambda: False)
        return prepare("-", tmp_path)

    assert piping(PACKED[kind]).games_kept == 60
    assert piping(PACKED[kind]).games_kept == piping(b"").games_kept == 60
    with pytest.raises(ChessexpError, match="other games"):
        piping(BOTH + FIRST)


@pytest.mark.slow
def test_hub_rows_give_what_their_pgn_gives_without_torch(tmp_path):
    moves = ["1. e4 { [%clk 0:03:00] } 1... e5 { [%clk 0:02:58] } 2. d4", "1. d4 d5", "1. c4"]
    rows = {
        "Event": ["Blitz", None, "Blitz", "Blitz", "Blitz"],
        "White": ['A "B" \\', None, "C", "D", "E"],
        "Result": ["1-0"] * 5,
        "WhiteTitle": [None, "GM", "BOT", None, None],
        "WhiteElo": pa.array([2100, 2100, 2100, None, 2100], pa.int16()),
        "BlackElo": pa.array([2200] * 5, pa.int64()),
        "UTCDate": [datetime.date(2024, 1, 1)] * 5,
        "UTCTime": pa.array([1000] * 5, pa.time32("ms")),
        "TimeControl": ["180+0", None, "-", "-", "-"],
        "movetext": [f"{moves[0]} 1-0", moves[1], "1. c4 1-0", "1. c4 1-0", None],
    }
    month = tmp_path / "hub [copy]" / "data" / "year=2024" / "month=01"
    month.mkdir(parents=True)
    pq.write_table(pa.table(rows), month / "train-00000-of-00001.parquet")
    data = {"source": str(tmp_path / "hub [copy]"), "dir": str(tmp_path / "from-hub"), "min_elo": 1}
    program = (
        "import json, sys; from chessexp.datamodules.preparing.prepare import ensure_prepared;"
        "ensure_prepared(json.loads(sys.argv[1])); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, json.dumps(data)], check=True)

    manifest = read_manifest(tmp_path / "from-hub")
    assert manifest.skipped == {"bot": 1, "no_rating": 1, "no_moves": 1}
    text = pgn_game(moves[0], White=r"A \"B\" \\", TimeControl="180+0", UTCDate="2024.01.01")
    text += pgn_game(moves[1], UTCDate="2024.01.01")
    assert all_rows(manifest).equals(all_rows(prepare_text(tmp_path, text)))


def test_parquet_that_is_not_games_is_refused(tmp_path):
    pq.write_table(pa.table({"fen": ["8/8"]}), tmp_path / "other.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "other.parquet").read_bytes()[:-20])
    with pytest.raises(ChessexpError, match="no movetext column"):
        game_ids(tmp_path / "other.parquet")
    with pytest.raises(ChessexpError, match=r"Could not read .*cut\.parquet"):
        game_ids(tmp_path / "cut.parquet")


@pytest.mark.parametrize("name", ["games.pgn", "games.zip"])
@pytest.mark.slow
def test_a_program_may_end_with_games_unread(tmp_path, name):
    (tmp_path / "games.pgn").write_bytes(BOTH)
    with zipfile.ZipFile(tmp_path / "games.zip", "w") as archive:
        archive.writestr("games.pgn", BOTH)
    program = f"""if True:
        import os, sys
        from {read_games.__module__} import read_games
        os.games = read_games(sys.argv[1])  # a module that outlives the reader's own
        next(os.games)
    """
    done = subprocess.run([sys.executable, "-c", program, tmp_path / name], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
