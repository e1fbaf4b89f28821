"""The shard format: its columns, and which games are held out."""

import hashlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chessexp.notation.tokens import MAX_TOKENS

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")
ADDED_COLUMNS = ("date", "opponent", "eval")  # earlier shards lack these, which read as unknown
MATE_PAWNS = 100  # the eval of a forced mate, and the largest

# Unknown is null. One schema serves every split, so that all shards open as one table.
SCHEMA = pa.schema(
    [
        ("tokens", pa.binary(MAX_TOKENS)),
        ("move", pa.int16()),
        ("game_id", pa.uint64()),
        ("ply", pa.int16()),  # moves played since the game's first row, which is 0
        ("elo", pa.int16()),
        ("opponent_elo", pa.int16()),
        ("player", pa.string()),
        ("outcome", pa.int8()),  # for the mover: 1 won, 0 drew, -1 lost
        ("base_seconds", pa.int32()),
        ("increment_seconds", pa.int16()),
        ("clock", pa.float32()),  # the mover's seconds left, before the move
        ("legal_moves", pa.list_(pa.int16())),  # null in training rows
        ("date", pa.int32()),  # YYYYMMDD, with 00 for an unknown month or day
        ("opponent", pa.string()),
        ("eval", pa.float32()),  # the mover's lead in pawns by [%eval], before the move
    ],
    metadata={"chessexp.format_version": str(FORMAT_VERSION)},
)


def hash_game(start_tokens: NDArray[np.uint8], moves: NDArray[np.int16]) -> int:
    """Return the `game_id` of a game: its start position's 76 tokens and its move indices.

    Tags play no part, so one game has one id in every file. This never changes.
    """
    content = start_tokens.tobytes() + moves.astype("<i2", copy=False).tobytes()
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


def in_split(game_ids: NDArray[np.uint64], split: str) -> NDArray[np.bool_]:
    """Tell which games belong to the split. The rule is fixed, so no set disagrees with another."""
    remainder = game_ids % np.uint64(100)
    return {"test": remainder == 0, "validation": remainder == 1, "train": remainder > 1}[split]
