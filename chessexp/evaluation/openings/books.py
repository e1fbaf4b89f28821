"""Opening books: how often each move was played in a position."""

import hashlib
import heapq
import itertools
import os
import struct
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Protocol

import chess
import chess.polyglot
import numpy as np

from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import GameSource, load_games
from chessexp.evaluation.openings.explorer import ExplorerBook
from chessexp.notation.moves import decode_move, encode_move

BOOK_PLIES = 40


class Book(Protocol):
    name: str

    def moves(self, board: chess.Board) -> dict[chess.Move, int]:
        """Return the number of games for each move played here, the most popular first."""


class GameBook:
    """The first `BOOK_PLIES` plies of a set of games, with transpositions merged.

    A prepared folder gives its training games. An entry takes ten bytes, so 300,000 games fit
    in about 120 MB.
    """

    def __init__(self, games: GameSource, *, max_games: int | None = None) -> None:
        self.name = os.fspath(games) if isinstance(games, str | os.PathLike) else "games"
        keys, moves = array("Q"), array("h")
        for game in load_games(games, max_games=max_games, split="train"):
            board, played = game.start.copy(), dict[int, int]()
            for move in game.moves[:BOOK_PLIES]:
                # A game that repeats a position votes there once.
                played.setdefault(position_key(board), encode_move(move))
                board.push(move)
            keys.extend(played)
            moves.extend(played.values())
        order = np.argsort(keys)
        self._keys, self._moves = np.asarray(keys)[order], np.asarray(moves)[order]

    def moves(self, board: chess.Board) -> dict[chess.Move, int]:
        key = np.uint64(position_key(board))
        start, end = self._keys.searchsorted(key, "left"), self._keys.searchsorted(key, "right")
        counts = Counter(sorted(self._moves[start:end].tolist()))  # sorted, to settle ties
        return {decode_move(move): games for move, games in counts.most_common()}


@cache
def sample_book() -> GameBook:
    """Return the book of the embedded master games."""
    book = GameBook(SAMPLE_PATH)
    book.name = "embedded master games"
    return book


def open_book(
    games: GameSource | None = None, *, explorer: str | None = None, max_games: int | None = None
) -> Book:
    """Return the book of `games`, a Polyglot file or an explorer, or else the embedded one."""
    if explorer is not None:
        return ExplorerBook(explorer)
    if isinstance(games, str | os.PathLike) and is_polyglot(games):
        return PolyglotBook(games)
    return sample_book() if games is None else GameBook(games, max_games=max_games)


def position_key(board: chess.Board) -> int:
    """Return a 64-bit hash that ignores move order."""
    state = struct.pack(
        "<8Q?b",
        *(board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings),
        *(board.occupied_co[chess.WHITE], board.clean_castling_rights(), board.turn),
        board.ep_square if board.has_legal_en_passant() else -1,
    )
    return int.from_bytes(hashlib.blake2b(state, digest_size=8).digest())


def popular_positions(book: Book, max_plies: int = BOOK_PLIES) -> Iterator[chess.Board]:
    """Yield each position that the book leads to once, by the most played lines first."""
    order = itertools.count()
    frontier: list[tuple[float, int, tuple[chess.Move, ...]]] = [(-np.inf, next(order), ())]
    seen = set()
    while frontier:
        rarity, _, line = heapq.heappop(frontier)
        board = chess.Board()
        for move in line:
            board.push(move)
        if (key := position_key(board)) in seen:
            continue
        seen.add(key)
        if len(line) < max_plies:
            for move, games in book.moves(board).items():
                # A line is only as popular as its rarest move, whatever it transposes into.
                heapq.heappush(frontier, (max(rarity, -games), next(order), (*line, move)))
        yield board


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
