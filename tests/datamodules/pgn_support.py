"""Games to prepare, and ways to look at what came of them."""

import random
from collections import Counter
from functools import cache

import chess
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.games import read_games
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.datamodules.schema import SPLITS
from tests.support import SAMPLE


@cache
def sample_text():
    with zstandard.open(SAMPLE) as file:
        return file.read()


def sample_pgn(games, start=0):
    """Return some of the embedded sample's games as bytes."""
    chosen = sample_text().split(b"[Event ")[1 + start : 1 + start + games]
    return b"".join(b"[Event " + game for game in chosen)


def pgn_game(moves="1. e4 e5 2. Nf3 Nc6", result="1-0", **tags):
    """Return a game in the export format. A tag given as None is left out."""
    tags = {"Event": "Test", "Result": result, "WhiteElo": 2100, "BlackElo": 2200} | tags
    lines = "".join(f'[{name} "{value}"]\n' for name, value in tags.items() if value is not None)
    return f"{lines}\n{moves} {result}\n\n"


def random_game(rng: random.Random, plies=60):
    """Return a board after random moves that favour promotion, castling and en passant."""
    board = chess.Board()
    while len(board.move_stack) < plies and (moves := list(board.legal_moves)):
        rare = [m for m in moves if m.promotion or board.is_castling(m) or board.is_en_passant(m)]
        pawns = [m for m in moves if board.piece_type_at(m.from_square) == chess.PAWN]
        board.push(rng.choice(rng.choice([rare or moves, pawns or moves, moves])))
    return board


def prepare(source, folder, **settings):
    data = {"source": source, "dir": folder, "min_elo": 0} | settings
    return read_manifest(*ensure_prepared(data))


def prepare_text(tmp_path, text, **settings):
    source = tmp_path / "games.pgn"
    source.write_bytes(text if isinstance(text, bytes) else text.encode())
    return prepare(source, tmp_path / "set", **settings)


def read_text(tmp_path, text):
    """Return the games of a text, and the counts of those skipped."""
    source, skipped = tmp_path / "games.pgn", Counter()
    source.write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(read_games(source, skipped=skipped)), dict(skipped)


def all_rows(manifest):
    paths = [path for split in SPLITS for path in manifest.shard_paths(split)]
    return pa.concat_tables(map(pq.read_table, paths))


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}
