"""What the shards hold, against python-chess's reading of the same games."""

import hashlib
import io
import random
import shutil
from pathlib import Path

import chess
import chess.pgn
import numpy as np
import pyarrow.parquet as pq
import pytest

from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.schema import ADDED_COLUMNS, SCHEMA, SPLITS
from chessexp.errors import ChessexpError
from chessexp.notation.moves import SQUARE_PAIRS, encode_move
from chessexp.notation.tokens import EN_PASSANT, decode_board, encode_board
from tests.datamodules.pgn_support import (
    all_rows,
    pgn_game,
    prepare,
    prepare_text,
    random_game,
    sample_pgn,
)

GOLDEN = Path(__file__).parent / "golden"
PINNED_PAWN = pgn_game("1... d5 2. Ka4", FEN="7k/3p4/8/K3P2r/8/8/8/8 b - - 0 1")


class Oracle(chess.pgn.BaseVisitor):
    def begin_game(self):
        self.tokens, self.moves = [], []

    def visit_move(self, board, move):
        self.tokens.append(encode_board(board))
        self.moves.append(encode_move(move))

    def result(self):
        return self.tokens, self.moves


def game_id(tokens, moves):
    content = tokens[0] + b"".join(move.to_bytes(2, "little") for move in moves)
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


@pytest.fixture(scope="module")
def text():
    rng = random.Random(0)
    wild = [chess.Board().variation_san(random_game(rng, 90).move_stack) for _ in range(60)]
    return sample_pgn(2000).decode() + "".join(map(pgn_game, wild)) + PINNED_PAWN


@pytest.fixture(scope="module")
def manifest(text, tmp_path_factory):
    return prepare_text(tmp_path_factory.mktemp("rows"), text, shard_positions=50_000)


@pytest.mark.slow
def test_every_position_of_two_thousand_games_agrees_with_python_chess(text, manifest):
    expected = {split: [] for split in SPLITS}
    file = io.StringIO(text)
    while game := chess.pgn.read_game(file, Visitor=Oracle):
        identity = game_id(*game)
        split = {0: "test", 1: "validation"}.get(identity % 100, "train")
        expected[split] += [
            (identity, ply, *row) for ply, row in enumerate(zip(*game, strict=True))
        ]

    rows = all_rows(manifest).select(["game_id", "ply", "tokens", "move"])
    found = list(zip(*rows.to_pydict().values(), strict=True))
    assert found == [row for split in SPLITS for row in expected[split]]
    assert [manifest.split_positions(x) for x in SPLITS] == [len(expected[x]) for x in SPLITS]
    assert (manifest.games_read, manifest.games_kept) == (2061, 2061)
    assert {move // SQUARE_PAIRS for *_, move in found} == {0, 1, 2, 3, 4}
    assert sum(EN_PASSANT in tokens for _, _, tokens, _ in found) > 100


def test_only_held_out_rows_carry_the_legal_moves(manifest):
    for split in ("validation", "test"):
        rows = pq.read_table(manifest.shard_paths(split)).to_pylist()
        assert len(rows) > 500
        for row in rows:
            assert row["legal_moves"] == sorted(
                map(encode_move, decode_board(row["tokens"]).legal_moves)
            )
    training = pq.read_table(manifest.shard_paths("train"))
    assert training["legal_moves"].null_count == len(training)


def test_row_groups_hold_whole_games_and_no_game_is_in_two_splits(manifest):
    assert len(manifest.shard_paths("train")) > 1
    ids = {split: set() for split in SPLITS}
    for shard in manifest.shards:
        file = pq.ParquetFile(manifest.folder / shard.file)
        assert file.schema_arrow.equals(SCHEMA)
        for group in map(file.read_row_group, range(file.num_row_groups)):
            assert group["ply"][0].as_py() == 0
            assert len(group) < 17_000
            ids[shard.split].update(group["game_id"].to_pylist())
    assert sum(map(len, ids.values())) == len(set.union(*ids.values()))


def test_datasets_opens_the_shards(manifest, tmp_path):
    import datasets

    opened = datasets.load_dataset("parquet", data_dir=str(manifest.folder), cache_dir=tmp_path)
    assert {x: len(opened[x]) for x in opened} == {x: manifest.split_positions(x) for x in SPLITS}
    assert opened["train"][0]["tokens"] == encode_board(chess.Board())


def test_tags_and_clocks_are_the_movers(tmp_path):
    moves = (
        "1. e4 {[%clk 0:02:58]} e5 {[%clk 0:02:50.5]} 2. d4 {[%eval 0.1] [%clk 0:02:40]} d5 3. a3"
    )
    text = pgn_game(moves, "0-1", White="Müller", Black="?", TimeControl="180+2")
    rows = all_rows(prepare_text(tmp_path, text)).drop_columns(["tokens", "move", "game_id"])
    assert rows.drop_columns("legal_moves").to_pydict() == {
        "ply": [0, 1, 2, 3, 4],
        "elo": [2100, 2200, 2100, 2200, 2100],
        "opponent_elo": [2200, 2100, 2200, 2100, 2200],
        "player": ["Müller", None, "Müller", None, "Müller"],
        "outcome": [-1, 1, -1, 1, -1],
        "base_seconds": [180] * 5,
        "increment_seconds": [2] * 5,
        "clock": [180, 180, 178, 170.5, 160],
        "date": [None] * 5,
        "opponent": [None, "Müller", None, "Müller", None],
        "eval": [None, None, None, pytest.approx(-0.1), None],
    }


def test_black_can_move_first_and_unknown_is_null(tmp_path):
    fen = "4k3/8/8/8/8/8/4P3/4K3 b - - 0 40"
    text = pgn_game("40... Kd7 41. e4", "*", FEN=fen, WhiteElo="?", TimeControl="600")
    rows = all_rows(prepare_text(tmp_path, text)).to_pydict()
    assert (rows["ply"], rows["elo"], rows["opponent_elo"]) == ([0, 1], [2200, None], [None, 2200])
    assert rows["outcome"] == rows["clock"] == [None, None]


def test_game_id_never_changes_and_ignores_tags_and_spelling(tmp_path):
    text = pgn_game("1. e4 e5 2. Nf3 Nc6") + pgn_game("1.e2-e4 {!} e5 2.♘f3 Nc6", "0-1", White="X")
    assert np.unique(all_rows(prepare_text(tmp_path, text))["game_id"]).tolist() == [
        5668808002971546763
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [("e5", "e6"), ("2100", "2101"), ("2200", "?"), ("1-0", "0-1"), ("Ann", "Bo"), (":58", ":57")],
)
def test_the_fingerprint_follows_the_rows_and_not_the_file(tmp_path, old, new):
    text = pgn_game("1. e4 {[%clk 0:02:58]} e5 2. Nf3", Black="Ann")
    fingerprints = []
    for number, content in enumerate([text, text.replace("Test", "Open"), text.replace(old, new)]):
        (tmp_path / str(number)).mkdir()
        fingerprints.append(prepare_text(tmp_path / str(number), content).fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_a_set_of_format_1_opens_and_is_what_its_games_give_today(tmp_path):
    stored, fresh = read_manifest(GOLDEN / "set-v1"), prepare(GOLDEN / "games.pgn", tmp_path)
    assert [stored.split_games(split) for split in SPLITS] == [2, 1, 1]
    assert all_rows(stored).equals(all_rows(fresh).drop_columns(list(ADDED_COLUMNS)))
    assert stored.fingerprint == fresh.fingerprint


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("manifest.json", lambda x: x.replace(b'version": 1', b'version": 2'), "Upgrade chessexp"),
        ("manifest.json", lambda x: x[:50], "manifest.json is damaged"),
        ("manifest.json", lambda x: b"[]", "manifest.json is damaged"),
        ("manifest.json", None, "not a prepared set"),
        ("train-00000.parquet", lambda x: x[:-9], "train-00000.parquet is damaged"),
        ("test-00000.parquet", None, "test-00000.parquet is missing"),
    ],
)
def test_a_damaged_or_newer_set_is_refused(tmp_path, name, change, message):
    path = shutil.copytree(GOLDEN / "set-v1", tmp_path / "set") / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(ChessexpError, match=message):
        read_manifest(path.parent)
