"""Cutting a stream of PGN bytes into blocks of whole games, which threads can read apart."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from chessexp.errors import ChessexpError
from chessexp.notation.pgn import split_games
from chessexp.notation.text import line_chunks

MAX_GAME_BYTES = 1 << 20

_BOUNDARY = re.compile(rb"(?:1-0|0-1|1/2|\*)\n\n\[[A-Z]")


def cut_into_blocks(chunks: Iterable[bytes], file: str) -> Iterator[tuple[int, bytes]]:
    """Yield each block's first line number and its text, with every line ending in LF."""
    line, pending = 1, b""
    for chunk in line_chunks(chunks):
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
