"""Parsed games as rows, written to Parquet shards in row groups of whole games."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray

from chessexp.datamodules.manifest import Shard
from chessexp.datamodules.preparing.parsing import (
    ParsedGames,
    Timing,
    list_legal_moves,
    read_timing,
    spans,
)
from chessexp.datamodules.schema import ADDED_COLUMNS, SCHEMA, SPLITS, in_split
from chessexp.files import atomic_path
from chessexp.notation.tags import read_date, read_player, read_rating

_OUTCOMES = {"1-0": (1, -1), "0-1": (-1, 1), "1/2-1/2": (0, 0), "*": (None, None)}
ROW_GROUP_POSITIONS = 16_384  # the unit of shuffling: a group ends with the game that fills it
SHARD_NAME = re.compile(rf"({'|'.join(SPLITS)})-\d{{5,}}\.parquet")

_PARQUET_OPTIONS = {
    "compression": "zstd",
    "compression_level": 1,  # level 3 is no smaller here; 5 saves 14% and takes three times as long
    "use_dictionary": ["player", "opponent"],
    "write_statistics": False,
    "write_page_checksum": True,
    "data_page_size": 1 << 22,  # one page a group: the next position is the best match
    "write_batch_size": 1 << 15,
}


def build_rows(parsed: ParsedGames, games: int | None = None) -> dict[str, pa.Table]:
    """Return the rows of the first `games` games, or of all, for each split that has some."""
    members = {split: np.flatnonzero(in_split(parsed.game_ids[:games], split)) for split in SPLITS}
    timing = read_timing(parsed)
    return {
        split: _build_table(parsed, timing, chosen, held_out=split != "train")
        for split, chosen in members.items()
        if len(chosen)
    }


def _build_table(
    parsed: ParsedGames, timing: Timing, chosen: NDArray[np.intp], held_out: bool
) -> pa.Table:
    texts = [parsed.games[index].text for index in chosen.tolist()]
    tags = [text.tags for text in texts]
    starts, lengths = parsed.offsets[chosen], np.diff(parsed.offsets)[chosen]
    rows = spans(starts, lengths)
    game = np.repeat(np.arange(len(chosen), dtype=np.int32), lengths)
    ply = (rows - starts[game]).astype(np.int16)
    # Indices into lists that hold White's value and then Black's, game after game.
    mover = 2 * game + ~parsed.white_to_move[rows]

    ratings = [read_rating(each.get(name)) for each in tags for name in ("WhiteElo", "BlackElo")]
    players = [read_player(each.get(name)) for each in tags for name in ("White", "Black")]
    outcomes = [outcome for text in texts for outcome in _OUTCOMES[text.result]]
    clocks, evals = timing.clocks[rows], parsed.evals[rows]
    increments = [  # the first mover's, then the opponent's
        0 if is_berserk else timing.increments[index]
        for index, sides in zip(chosen.tolist(), timing.berserks[chosen].tolist(), strict=True)
        for is_berserk in sides
    ]

    tokens = pa.py_buffer(parsed.tokens.take(rows, axis=0))
    columns = {
        "tokens": pa.Array.from_buffers(SCHEMA.field("tokens").type, len(rows), [None, tokens]),
        "move": parsed.moves[rows],
        "game_id": parsed.game_ids[chosen][game],
        "ply": ply,
        "elo": _spread("elo", ratings, mover),
        "opponent_elo": _spread("opponent_elo", ratings, mover ^ 1),
        "player": _spread("player", players, mover),
        "outcome": _spread("outcome", outcomes, mover),
        "base_seconds": _spread("base_seconds", timing.bases, chosen[game]),
        "increment_seconds": _spread("increment_seconds", increments, 2 * game + ply % 2),
        "clock": pa.array(clocks, mask=np.isnan(clocks)),
        "legal_moves": list_legal_moves([parsed.pgn[index] for index in chosen])
        if held_out
        else pa.nulls(len(rows), SCHEMA.field("legal_moves").type),
        "date": _spread("date", list(map(read_date, tags)), game),
        "opponent": _spread("opponent", players, mover ^ 1),
        "eval": pa.array(evals, mask=np.isnan(evals)),
    }
    return pa.table(columns, schema=SCHEMA)


def _spread(column: str, values: Sequence[object], indices: NDArray[np.integer]) -> pa.Array:
    array = pa.array(values, SCHEMA.field(column).type)
    return (
        pa.nulls(len(indices), array.type)
        if array.null_count == len(array)
        else array.take(indices)
    )


class ShardWriter:
    """One shard, which appears under its name only when `finish` has succeeded."""

    def __init__(self, folder: Path, split: str, number: int, added_columns: bool) -> None:
        self._path, self._split = folder / f"{split}-{number:05d}.parquet", split
        # A set that was begun without those columns keeps one schema, and so opens as one table.
        self._dropped = [] if added_columns else list(ADDED_COLUMNS)
        schema = SCHEMA.empty_table().drop_columns(self._dropped).schema
        self._waiting: list[pa.Table] = []
        self._games = self._positions = 0
        self._digest, self._added_digest = xxhash.xxh3_64(), xxhash.xxh3_64()
        with ExitStack() as stack:
            partial = stack.enter_context(atomic_path(self._path))
            file = stack.enter_context(partial.open("wb"))
            self._writer = stack.enter_context(pq.ParquetWriter(file, schema, **_PARQUET_OPTIONS))
            self._open_files = stack.pop_all()

    def add(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) < ROW_GROUP_POSITIONS:
            return
        rows = pa.concat_tables(self._waiting)
        game_ends = np.append(np.flatnonzero(rows["ply"].to_numpy() == 0), len(rows))
        start = 0
        while len(rows) - start >= ROW_GROUP_POSITIONS:
            end = int(game_ends[np.searchsorted(game_ends, start + ROW_GROUP_POSITIONS)])
            self._write_group(rows.slice(start, end - start))
            start = end
        self._waiting = [rows.slice(start)]

    def finish(self) -> Shard:
        if sum(map(len, self._waiting)):
            self._write_group(pa.concat_tables(self._waiting))
        self._open_files.close()
        sizes = self._games, self._positions, self._path.stat().st_size
        digests = self._digest.hexdigest(), "" if self._dropped else self._added_digest.hexdigest()
        return Shard(self._path.name, self._split, *sizes, *digests)

    def discard(self, error: BaseException) -> None:
        """Remove the unfinished file. Closing it may fail again, as on a full disk."""
        with suppress(OSError):
            self._open_files.__exit__(type(error), error, error.__traceback__)

    def _write_group(self, rows: pa.Table) -> None:
        self._writer.write_table(rows.drop_columns(self._dropped), row_group_size=len(rows))
        firsts = np.flatnonzero(rows["ply"].to_numpy() == 0)
        self._games += len(firsts)
        self._positions += len(rows)
        # `game_id` stands for the tokens and moves, and a game's first two rows hold its tags.
        tagged = np.minimum(np.concatenate([firsts, firsts + 1]), len(rows) - 1)
        tags = rows.drop_columns(["tokens", "move", "clock", "legal_moves", "eval"]).take(tagged)
        self._digest.update(repr(tags.drop_columns(["date", "opponent"]).to_pydict()).encode())
        self._digest.update(rows["clock"].fill_null(-1).to_numpy().astype("<f4"))
        added = tags.select(["date", "opponent"]).slice(0, len(firsts))
        self._added_digest.update(repr(added.to_pydict()).encode())
        if rows["eval"].null_count < len(rows):
            self._added_digest.update(rows["eval"].to_numpy().astype("<f4"))
