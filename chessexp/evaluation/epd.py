"""EPD: one position a line, followed by operations such as `bm Nf3; id "first";`."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import parse_fen

Item = TypeVar("Item")
PLACEMENT = re.compile(r"(\w+/){7}\w+")
_COMMENT = ("#", ";", "%", "//")
_POSITION = re.compile(r"(?:[^\s;]+\s+){3}[^\s;]+(?:\s+\d+\b){0,2}")
_OPERATION = re.compile(r'([A-Za-z]\w*)((?:"[^"]*"|[^;])*)')


def is_epd(head: Iterable[str]) -> bool:
    """Tell whether any of a file's first lines opens with a position."""
    return any(PLACEMENT.match(line.strip().lstrip('"')) for line in head)


def read_epd(
    lines: Iterable[str], path: str, convert: Callable[[chess.Board, dict[str, str]], Item]
) -> Iterator[Item]:
    """Yield what `convert` makes of each position and its operations. An error names its line.

    >>> line = '4k3/8/8/8/8/8/8/4K2R w K - bm O-O Rh8+; id "a; b";'
    >>> list(read_epd([line], "suite.epd", lambda board, operations: operations))
    [{'bm': 'O-O Rh8+', 'id': 'a; b'}]
    """
    for number, line in enumerate(map(str.strip, lines), 1):
        if not (line := line.lstrip("\ufeff")) or line.startswith(_COMMENT):
            continue
        end = position.end() if (position := _POSITION.match(line)) else len(line)
        operations = {
            name.lower(): value.strip().strip('"') for name, value in _OPERATION.findall(line[end:])
        }
        try:
            yield convert(parse_fen(line[:end]), operations)
        except ChessexpError as error:
            raise ChessexpError(f"{path}, line {number}: {error}") from error
