"""The work of `prepare`: blocks are sifted and parsed in threads, and written in order.

The parser, NumPy, Arrow and the decompressors all release the GIL, so threads
are enough, and a killed run leaves no process behind. Nothing here depends on timing or on the
number of threads: the same source gives the same shards.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, field

import pyarrow as pa
from tqdm import tqdm

from chessexp.config.data import PrepareSettings
from chessexp.datamodules.manifest import Manifest
from chessexp.datamodules.preparing.blocks import Block, Bookmark, read_blocks
from chessexp.datamodules.preparing.parsing import ParsedGames, parse_games
from chessexp.datamodules.preparing.shards import ShardWriter, build_rows
from chessexp.datamodules.preparing.sifting import Candidate, Skip, count_skips, sift_block
from chessexp.datamodules.preparing.sources import Part
from chessexp.threads import map_in_order

# Where few games are wanted, several blocks are parsed together, as each call has a fixed cost.
_BATCH_GAMES = 400
_BATCH_BYTES = 1 << 21
_BATCH_BLOCKS = 32


@dataclass
class _Batch:
    """Consecutive blocks, filled in by each stage of the pipeline."""

    candidates: list[Candidate] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    bookmarks: dict[int, Bookmark] = field(default_factory=dict)  # by part
    parsed: ParsedGames | None = None
    rows: dict[str, pa.Table] = field(default_factory=dict)  # by split
    is_short: bool = False  # ended by a fault in the source, where another run would not end it


def write_shards(
    parts: Sequence[Part], settings: PrepareSettings, record: Manifest, threads: int
) -> None:
    """Read on from where the record ends, and bring it up to date after every shard."""

    def sift(block: Block) -> _Batch:
        candidates, skips = sift_block(block.text, block.place, settings)
        return _Batch(candidates, skips, {block.place.part: block.bookmark})

    if record.games_kept == settings.max_games:
        return
    with (
        closing(read_blocks(parts, [Bookmark(**mark) for mark in record.bookmarks])) as blocks,
        ThreadPoolExecutor(threads) as pool,
        _Output(record) as output,
        tqdm(
            desc="Preparing",
            unit=" games",
            unit_scale=True,
            initial=record.games_read,
            disable=None,
        ) as bar,
    ):
        sifted = map_in_order(pool, sift, blocks, threads)
        enough = min(_BATCH_GAMES, settings.max_games or _BATCH_GAMES)
        shard_start = record.positions
        for batch in map_in_order(pool, _parse, _regroup(sifted, enough), threads):
            output.add(_count(batch, record, settings.max_games))
            bar.set_postfix_str(f"{record.games_kept:,} kept", refresh=False)
            bar.update(record.games_read - bar.n)
            if record.games_kept == settings.max_games:
                break
            if record.positions - shard_start >= settings.shard_positions and not batch.is_short:
                output.end_shard()
                shard_start = record.positions
        output.end_shard()


def _regroup(sifted: Iterable[_Batch], enough_games: int) -> Iterator[_Batch]:
    batch, blocks, size = _Batch(), 0, 0
    try:
        for block in sifted:
            batch.candidates += block.candidates
            batch.skips += block.skips
            batch.bookmarks |= block.bookmarks
            blocks += 1
            size += sum(len(game.moves) for _, game in block.candidates)
            full = len(batch.candidates) >= enough_games or size >= _BATCH_BYTES
            if full or blocks >= _BATCH_BLOCKS:
                yield batch
                batch, blocks, size = _Batch(), 0, 0
    except Exception:
        # `max_games` may be reached before the fault.
        batch.is_short = True
        yield batch
        raise
    yield batch


def _parse(batch: _Batch) -> _Batch:
    batch.parsed, skips = parse_games(batch.candidates)
    batch.skips += skips
    batch.rows = build_rows(batch.parsed) if batch.parsed else {}
    return batch


def _count(batch: _Batch, record: Manifest, max_games: int | None) -> dict[str, pa.Table]:
    """Enter the batch in the record, up to the game that makes `max_games`, and return its rows."""
    rows, games, last_place = batch.rows, len(batch.parsed.games) if batch.parsed else 0, None
    if batch.parsed and max_games and record.games_kept + games >= max_games:
        games = max_games - record.games_kept
        rows, last_place = build_rows(batch.parsed, games), batch.parsed.games[games - 1].place
    count_skips(batch.skips, record.skipped, record.skipped_examples, before=last_place)
    record.games_kept += games
    record.games_read = record.games_kept + sum(record.skipped.values())
    record.positions += sum(map(len, rows.values()))
    for part, bookmark in batch.bookmarks.items():
        record.bookmarks[part:] = [asdict(bookmark)]
    return rows


class _Output:
    """The open shard of each split. It is compressed in a thread of its own, a batch behind."""

    def __init__(self, record: Manifest) -> None:
        self._record = record
        self._shard_counts = Counter(shard.split for shard in record.shards)
        self._open_part = max(len(record.bookmarks) - 1, 0)  # earlier bookmarks never change
        self._writers: dict[str, ShardWriter] = {}
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] = self._thread.submit(lambda: None)

    def add(self, rows: dict[str, pa.Table]) -> None:
        self._writing.result()
        self._writing = self._thread.submit(self._write, rows)

    def end_shard(self) -> None:
        """Put the open files in place, and only then record them."""
        self._writing.result()
        record = self._record
        first_shard = len(record.shards)
        record.shards += [writer.finish() for _, writer in sorted(self._writers.items())]
        self._shard_counts.update(self._writers.keys())
        self._writers.clear()
        record.append_progress(first_shard, self._open_part)
        self._open_part = max(len(record.bookmarks) - 1, 0)

    def _write(self, rows: dict[str, pa.Table]) -> None:
        for split, table in rows.items():
            if split not in self._writers:
                number = self._shard_counts[split]
                self._writers[split] = ShardWriter(
                    self._record.folder, split, number, self._record.has_added_columns
                )
            self._writers[split].add(table)

    def __enter__(self) -> "_Output":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._thread.shutdown()
        if error:
            for writer in self._writers.values():
                writer.discard(error)
