"""Whole games, rebuilt from the rows of a prepared folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chess
import numpy as np

from chessexp.datamodules.loading.row_groups import list_row_groups, numbers, read_row_groups
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.games import Game
from chessexp.notation.moves import decode_move
from chessexp.notation.tokens import decode_board

_COLUMNS = ("tokens", "move", "game_id", "ply", "elo", "opponent_elo", "outcome")
_RESULTS = {1: "1-0", 0: "1/2-1/2", -1: "0-1"}  # by White's outcome


def read_prepared_games(folder: Path, split: str) -> Iterator[Game]:
    """Yield the split's games in stored order. Their `tags` are empty: shards hold none."""
    for table in read_row_groups(list_row_groups([read_manifest(folder)], split), _COLUMNS):
        starts = np.flatnonzero(numbers(table, "ply") == 0)
        games = np.split(numbers(table, "move"), starts[1:])
        for first_row, moves in zip(table.take(starts).to_pylist(), games, strict=True):
            yield _game(first_row, [decode_move(move) for move in moves.tolist()])


def _game(first_row: dict[str, Any], moves: list[chess.Move]) -> Game:
    start = decode_board(first_row["tokens"])
    ratings = {start.turn: first_row["elo"], not start.turn: first_row["opponent_elo"]}
    outcome, sign = first_row["outcome"], 1 if start.turn == chess.WHITE else -1
    return Game(
        game_id=first_row["game_id"],
        start=start,
        moves=moves,
        white_elo=ratings[chess.WHITE],
        black_elo=ratings[chess.BLACK],
        result="*" if outcome is None else _RESULTS[sign * outcome],
        tags={},
    )
