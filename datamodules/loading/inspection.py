"""What a prepared set holds, from one pass over its shards."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chessexp.datamodules.loading.row_groups import (
    RowGroup,
    group_rows,
    list_row_groups,
    numbers,
    read_row_groups,
    stored_sources,
    tokens_of,
)
from chessexp.datamodules.loading.sampling import position_hashes
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.schema import SPLITS
from chessexp.notation.moves import decode_move
from chessexp.notation.phases import PHASES
from chessexp.notation.ratings import rating_band
from chessexp.notation.slices import check_slice, slice_labels, sort_labels
from chessexp.notation.tokens import BLACK_TO_MOVE, decode_board, spell

HASHES_IN_MEMORY = 1 << 22
RESULTS = ("0-1", "1/2-1/2", "1-0", "*")  # by White's outcome plus one


def inspect_folder(folder: Path, *, rows: int = 3, by: Sequence[str] = ()) -> dict[str, Any]:
    """Return counts over all splits together, also by the columns `by`, and `rows` rows decoded."""
    for name in by:
        check_slice(name)
    manifest = read_manifest(folder)
    groups = [group for split in SPLITS for group in list_row_groups([manifest], split)]
    # A large set is judged by one position in `stride`, chosen by hash and so with all its copies.
    stride = math.ceil(manifest.positions / HASHES_IN_MEMORY)
    ratings, results = np.zeros(1 << 15, np.int64), np.zeros(len(RESULTS), np.int64)
    slices = {name: Counter[str]() for name in ("phase", *by)}
    known = dict.fromkeys(("elo", "outcome", "player", "base_seconds", "clock", "date", "eval"), 0)
    sampled = []
    tables = read_row_groups(groups, sorted({"tokens", "ply", *known, *stored_sources(slices)}))
    for group, table in zip(groups, tables, strict=True):
        tokens, ply = tokens_of(table), numbers(table, "ply")
        for column in known:
            known[column] += len(table) - table[column].null_count
        ratings += np.bincount(numbers(table, "elo"), minlength=len(ratings))
        results += _count_results(tokens[ply == 0], numbers(table, "outcome", 2)[ply == 0])
        columns = group_rows(group, table)
        for name, counts in slices.items():
            counts.update(slice_labels(name, columns[name]).tolist())
        hashes = position_hashes(tokens)
        sampled.append(np.unique(hashes[hashes % np.uint64(stride) == 0]))
    distinct = min(stride * len(np.unique(np.concatenate(sampled))), manifest.positions)
    return {
        "folder": str(manifest.folder),
        "source": manifest.source,
        "settings": manifest.settings,
        "fingerprint": manifest.fingerprint,
        "games_read": manifest.games_read,
        "games_kept": manifest.games_kept,
        "skipped": manifest.skipped,
        "positions": manifest.positions,
        "bytes": sum(shard.bytes for shard in manifest.shards),
        "splits": {
            name: {"games": manifest.split_games(name), "positions": manifest.split_positions(name)}
            for name in SPLITS
        },
        "ratings": _describe_ratings(ratings),
        "results": {RESULTS[index]: int(results[index]) for index in (2, 1, 0, 3)},
        "phases": {phase: slices["phase"][phase] for phase in PHASES},
        "slices": {
            name: {label: slices[name][label] for label in sort_labels(name, slices[name])}
            for name in by
        },
        "known": {column: count / manifest.positions for column, count in known.items()},
        "duplicate_rate": 1 - distinct / manifest.positions,
        "duplicate_rate_is_estimate": stride > 1,
        "rows": _decode_rows(groups[0], rows),
    }


def _count_results(first_rows: NDArray[np.uint8], outcome: NDArray[np.int8]) -> NDArray[np.intp]:
    reversed_ = (first_rows == BLACK_TO_MOVE).any(axis=1) & (outcome != 2)
    return np.bincount(np.where(reversed_, -outcome, outcome) + 1, minlength=len(RESULTS))


def _describe_ratings(counts: NDArray[np.int64]) -> dict[str, Any]:
    """Describe the movers' ratings, given how many positions have each; 0 is unknown."""
    present = np.flatnonzero(counts[1:]) + 1
    if not len(present):
        return {"min": None, "median": None, "max": None, "bands": {}, "unknown": int(counts[0])}
    bands = Counter[str]()
    for rating in present.tolist():
        bands[rating_band(rating)] += int(counts[rating])
    reached = counts[present].cumsum()
    return {
        "min": int(present[0]),
        "median": int(present[np.searchsorted(reached, reached[-1] / 2)]),
        "max": int(present[-1]),
        "bands": dict(bands),
        "unknown": int(counts[0]),
    }


def _decode_rows(group: RowGroup, count: int) -> list[dict[str, Any]]:
    columns = ("tokens", "move", "ply", "elo", "opponent_elo", "player", "outcome", "clock")
    [table] = read_row_groups([group], columns)
    chosen = np.random.default_rng(0).permutation(len(table))[:count]
    rows = table.take(np.sort(chosen)).to_pylist()
    for row in rows:
        board, move = decode_board(row["tokens"]), decode_move(row["move"])
        board.fullmove_number = row["ply"] // 2 + 1
        row.update(
            tokens=spell(row["tokens"]), fen=board.fen(), move=move.uci(), san=board.san(move)
        )
    return rows
