"""Every position of a PGN source, with what its players knew."""

from collections.abc import Iterator

import pyarrow as pa

from chessexp.datamodules.loading.game_rows import game_clocks
from chessexp.datamodules.preparing.games import read_games
from chessexp.datamodules.preparing.pgn.skips import Skip
from chessexp.evaluation.game_sources import ratings_for
from chessexp.evaluation.predicting.questions import Complain, Question, Questions
from chessexp.notation.histories import has_history

_ORIGIN = {"file": pa.string(), "line": pa.int64(), "game_id": pa.uint64(), "ply": pa.int64()}


def game_questions(source: str, complain: Complain, needs_history: bool) -> Questions:
    return Questions(_ORIGIN, _stream(source, complain, needs_history), are_games=True)


def _stream(source: str, complain: Complain, needs_history: bool) -> Iterator[Question]:
    def report(skip: Skip) -> None:
        for line in skip.lines:
            place = skip.place._replace(line=line)
            complain(f"{skip._replace(place=place).describe()} ({skip.reason})")

    for game in read_games(source, on_skip=report):
        assert game.place is not None
        file, line, board = game.place.file, game.place.line, game.start.copy()
        if needs_history and not has_history(board):
            complain(f"{file}, line {line}: This model cannot read a game that starts from a FEN.")
            continue
        for ply, (move, clocks) in enumerate(zip(game.moves, game_clocks(game), strict=True)):
            origin = (file, line, game.game_id, ply)
            yield Question(origin, board.copy(), move, ratings_for(game, board.turn), clocks)
            board.push(move)
