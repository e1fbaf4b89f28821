"""A source as blocks of whole games, which threads can read apart and a later run can resume at."""

import re
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from chessexp.datamodules.preparing.sources import Part
from chessexp.errors import ChessexpError
from chessexp.notation.games import Place
from chessexp.notation.pgn import split_games

MAX_GAME_BYTES = 1 << 20

_BOUNDARY = re.compile(rb"(?:1-0|0-1|1/2|\*)\n\n\[[A-Z]")


def cut_into_blocks(chunks: Iterable[bytes], file: str) -> Iterator[tuple[int, bytes]]:
    """Yield each block's first line number and its text, from chunks whose lines end in LF."""
    line, pending = 1, b""
    for chunk in chunks:
        pending += chunk
        if len(pending) < MAX_GAME_BYTES // 2:
            continue
        cut = _last_plain_boundary(pending)
        if not cut and len(pending) >= 2 * MAX_GAME_BYTES:
            cut = _last_settled_boundary(pending)
            if not cut:
                raise oversize_error(file, line)
        if cut:
            block, pending = pending[:cut], pending[cut:]
            yield line, block
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    if pending:
        yield line, pending


def oversize_error(file: str, line: int) -> ChessexpError:
    return ChessexpError(
        f"{file}, line {line}: no game ends within {MAX_GAME_BYTES >> 20} MiB of here, which is "
        "the limit for one game. Check that the file is PGN, or remove that game."
    )


def _last_plain_boundary(text: bytes) -> int:
    """Find a result, a blank line and a tag that cannot be inside a comment; 0 if there is none."""
    end = len(text)
    while (gap := text.rfind(b"\n\n[", 0, end)) > 2:
        end = gap
        if _BOUNDARY.match(text, gap - 3) or _BOUNDARY.match(text, gap - 1):
            end = text.rfind(b"{", 0, gap)
            if end < 0 or text.find(b"}", end, gap) >= 0:
                return gap + 2
    return 0


def _last_settled_boundary(text: bytes) -> int:
    """Find the last start of a game that no text still to come could move; 0 if there is none."""
    decoded = text.decode(errors="surrogateescape")  # reversible, to get back to a byte offset
    settled = len(text[:-MAX_GAME_BYTES].decode(errors="surrogateescape"))
    boundary = 0
    for game in split_games(decoded):
        if game.start > settled:
            break
        boundary = game.start
    return len(decoded[:boundary].encode(errors="surrogateescape"))


@dataclass(frozen=True)
class Bookmark:
    """How far a part has been read, with digests to recognise that text."""

    name: str
    stamp: str | None
    blocks: int
    first_digest: str  # of the first block, so that a different source is noticed at once
    digest: str  # of all blocks so far
    finished: bool


class Block(NamedTuple):
    text: bytes  # whole games; empty in the block that marks the end of a part
    place: Place
    bookmark: Bookmark  # once this block is done


class SourceChanged(Exception):
    """The source does not begin with the text that the bookmarks describe."""


def read_blocks(
    parts: Sequence[Part], done: Sequence[Bookmark] = ()
) -> Generator[Block, None, None]:
    """Yield the blocks that follow the bookmarks, after checking those that they cover."""
    if len(done) > len(parts):
        raise SourceChanged
    for index, part in enumerate(parts):
        blocks = _read_part(part, index)
        # A reader that is left unfinished must close before Python takes its modules apart.
        close = weakref.finalize(blocks, blocks.close)
        try:
            if index < len(done):
                if done[index].finished and is_unchanged(part, done[index]):
                    continue
                _pass_over(blocks, done[index])
            yield from blocks
        finally:
            close()


def is_unchanged(part: Part, bookmark: Bookmark) -> bool:
    return part.stamp is not None and part.stamp == bookmark.stamp


def _read_part(part: Part, index: int) -> Generator[Block, None, None]:
    digest, first_digest, count = xxhash.xxh3_64(), "", 0

    def bookmark(finished: bool) -> Bookmark:
        return Bookmark(part.name, part.stamp, count, first_digest, digest.hexdigest(), finished)

    for file, chunks in part.texts():
        for line, text in cut_into_blocks(chunks, file):
            digest.update(text)
            first_digest, count = first_digest or digest.hexdigest(), count + 1
            yield Block(text, Place(index, count, line, file), bookmark(finished=False))
    yield Block(b"", Place(index, count + 1, 1, part.name), bookmark(finished=True))


def _pass_over(blocks: Generator[Block, None, None], target: Bookmark) -> None:
    # A compressed stream cannot be entered midway, but this costs only its decompression.
    for _, _, reached in blocks:
        if reached.first_digest != target.first_digest or reached.blocks > target.blocks:
            break
        if (reached.digest, reached.finished) == (target.digest, target.finished):
            return
    raise SourceChanged
