"""A match's openings from a file of EPD, FEN or PGN, as engine testers keep them."""

import os
from collections.abc import Iterator
from itertools import islice

import chess

from chessexp.config.data import PrepareSettings
from chessexp.datamodules.preparing.pgn.respelling import respell
from chessexp.datamodules.preparing.pgn.sifting import Candidate, sift_block
from chessexp.datamodules.preparing.pgn.skips import Fault, Reason, Skip, skip_game
from chessexp.datamodules.preparing.pgn.tags import read_start
from chessexp.datamodules.preparing.sources.locating import find_parts
from chessexp.datamodules.preparing.sources.reading import read_blocks
from chessexp.errors import ChessexpError
from chessexp.evaluation.epd import is_epd, read_epd
from chessexp.evaluation.text_lines import read_lines
from chessexp.notation.parsing import play_moves

_ANY_GAME = PrepareSettings(min_elo=0, keep_bots=True, keep_abandoned=True)
_HEAD_LINES = 20


def read_starts(
    path: str | os.PathLike[str], most: int | None = None, *, plies: int | None = None
) -> list[chess.Board]:
    """Return the first `most` openings, each with the moves that lead to it. A bad one is an error.

    Of a PGN game, the first `plies` count, or all.
    """
    if not os.path.isfile(path := os.path.expanduser(path)):
        raise ChessexpError(f"{path} is not a file. Give openings as EPD or PGN.")
    name = os.path.basename(path).lower()
    if ".pgn" in name or name.endswith(".zip") or not is_epd(islice(read_lines(path), _HEAD_LINES)):
        boards = _read_pgn(path, plies)
    else:
        boards = read_epd(read_lines(path), path, lambda board, _: _unfinished(board, "Remove it."))
    if not (starts := list(islice(boards, most))):
        raise ChessexpError(f"{path} holds no opening. Give positions as EPD, or games as PGN.")
    return starts


def _read_pgn(path: str, plies: int | None) -> Iterator[chess.Board]:
    for block in read_blocks(find_parts(path)):
        games, skips = sift_block(block.text, block.place, _ANY_GAME)
        entries: list[Candidate | Skip] = [*games, *skips]
        for entry in sorted(entries, key=lambda entry: entry.place):
            if isinstance(entry, Skip):
                raise _unreadable(entry)
            try:
                board = read_start(entry.text.tags.get("FEN"))
                play_moves(board, _main_line(entry.text.moves, board))
            except Fault as fault:
                raise _unreadable(skip_game(entry.place, fault)) from None
            while plies is not None and len(board.move_stack) > plies:
                board.pop()
            try:
                yield _unfinished(board, "Play from its first moves with --opening-plies.")
            except ChessexpError as error:
                raise ChessexpError(f"{path}, line {entry.place.line}: {error}") from error


def _main_line(movetext: str, start: chess.Board) -> str:
    try:
        return respell(movetext, start)
    except Fault as fault:
        if fault.reason is Reason.NO_MOVES:  # an opening may be its FEN tag alone
            return ""
        raise


def _unreadable(skip: Skip) -> ChessexpError:
    reason = skip.reason.replace("_", " ")
    return ChessexpError(f"{skip.describe()} is no opening ({reason}). Correct or remove it.")


def _unfinished(board: chess.Board, remedy: str) -> chess.Board:
    if board.is_game_over():
        raise ChessexpError(f"The game is already over in {board.fen()}. {remedy}")
    return board
