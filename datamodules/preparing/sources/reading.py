"""Reading a source block by block, from its start or from where an earlier run stopped."""

import weakref
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import xxhash

from chessexp.datamodules.preparing.pgn.blocks import cut_into_blocks
from chessexp.datamodules.preparing.sources.locating import Part
from chessexp.notation.games import Place


@dataclass(frozen=True)
class Bookmark:
    """How far a part has been read, and enough to know that text again."""

    name: str
    stamp: str | None
    blocks: int
    first_digest: str  # of the first block, so that another source is told at once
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
