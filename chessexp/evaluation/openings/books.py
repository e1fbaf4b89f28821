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
import numpy as np

from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.evaluation.game_sources import GameSource, load_games
from chessexp.evaluation.openings.explorer import ExplorerBook
from chessexp.evaluation.openings.polyglot import PolyglotBook, is_polyglot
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
