"""A position to score, and where it came from."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import chess
import pyarrow as pa

from chessexp.notation.arrays import Ratings
from chessexp.notation.clocks import Clocks

Complain = Callable[[str], None]  # told of each line or game that is left out


class Question(NamedTuple):
    origin: tuple[Any, ...]  # a value for each of the source's `origin` fields
    board: chess.Board
    played: chess.Move | None = None
    ratings: Ratings = (None, None)
    clocks: Clocks | None = None


class Questions(NamedTuple):
    origin: dict[str, pa.DataType]
    stream: Iterator[Question]
    are_games: bool = False
    total: int | None = None  # where it is known beforehand
