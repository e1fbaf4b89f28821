"""The lines of a puzzle file or a list of positions, plain or compressed."""

import io
from collections.abc import Iterator

import pyarrow as pa

from chessexp.errors import ChessexpError

MAX_LINE_LENGTH = 100_000


def read_lines(path: str) -> Iterator[str]:
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", errors="replace") as text:
        try:
            while line := text.readline(MAX_LINE_LENGTH):
                if len(line) == MAX_LINE_LENGTH or "\0" in line:
                    raise ChessexpError(
                        f"{path} is not UTF-8 text in short lines. Save it as UTF-8."
                    )
                yield line
        except OSError as error:
            raise ChessexpError(
                f"{path} is damaged or cut off ({error}). Copy it again."
            ) from error
