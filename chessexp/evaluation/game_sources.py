"""The human games that a player is judged on."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import chess

from chessexp.datamodules.loading.game_rows import read_prepared_games
from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from chessexp.evaluation.people import games_of
from chessexp.notation.games import Game
from chessexp.notation.names import Spellings
from chessexp.notation.ratings import GameRatings

log = logging.getLogger(__name__)

GameSource = str | os.PathLike[str] | Iterable[Game]


def load_games(
    source: GameSource,
    *,
    max_games: int | None = None,
    split: str = "test",
    skipped: Counter[str] | None = None,
    person: Spellings | None = None,
) -> Iterator[Game]:
    """Yield the first games of a PGN source, of a prepared folder's `split`, or of an iterable.

    With `person`, only that player's games count. Unreadable games are counted by reason, in
    `skipped` and in a message. No game at all is an error.
    """
    skipped = Counter() if skipped is None else skipped
    games: Iterable[Game]
    if not isinstance(source, str | os.PathLike):
        games, where = source, "The list of games"
    elif os.path.isfile(os.path.join(folder := os.path.expanduser(source), "manifest.json")):
        games, where = read_prepared_games(Path(folder), split), f"The {split} split of {source}"
    else:
        games, where = read_games(os.fspath(source), skipped=skipped), os.fspath(source)
    found = False
    for game in islice(games if person is None else games_of(games, person), max_games):
        found = True
        yield game
    if not found:
        raise ChessexpError(f"{where} holds no game. Give other games.")
    if reasons := ", ".join(f"{reason}: {count}" for reason, count in skipped.most_common()):
        log.info("Skipped unreadable games of %s (%s).", where, reasons)


def ratings_for(game: Game, mover: chess.Color) -> GameRatings:
    ratings = game.white_elo, game.black_elo
    return GameRatings(*(ratings if mover == chess.WHITE else ratings[::-1]))


def board_at(game: Game, ply: int) -> chess.Board:
    """Return the position before `game.moves[ply]`, with its history."""
    board = game.start.copy()
    for move in game.moves[:ply]:
        board.push(move)
    return board
