"""A Polyglot file as a book."""

import os
from collections import Counter

import chess
import chess.polyglot
import numpy as np

from chessexp.errors import ChessexpError


def is_polyglot(path: str | os.PathLike[str]) -> bool:
    """Tell by the name, since the format has no signature."""
    return os.fspath(path).lower().endswith(".bin")


class PolyglotBook:
    """Weights stand for numbers of games. A move of weight 0 has been struck from the book."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        if not os.path.isfile(path := os.path.expanduser(path)):
            raise ChessexpError(f"The book {self.name} is not a file. Check its path.")
        if not _has_sorted_entries(path):
            raise ChessexpError(
                f"{self.name} is not a Polyglot book, or is cut off. Copy it again, or name it "
                ".pgn if it holds games."
            )
        self._reader = chess.polyglot.open_reader(path)

    def moves(self, board: chess.Board) -> dict[chess.Move, int]:
        weights = Counter[chess.Move]()
        for entry in self._reader.find_all(board):  # legal moves only, with castling respelt
            weights[entry.move] += entry.weight
        return dict(weights.most_common())


def _has_sorted_entries(path: str) -> bool:
    """A look-up bisects the file, so any other order would lose moves in silence."""
    size = os.path.getsize(path)
    if not size or size % chess.polyglot.ENTRY_STRUCT.size:
        return False
    keys = np.memmap(path, ">u8", "r")[::2]
    return bool((keys[:-1] <= keys[1:]).all())
