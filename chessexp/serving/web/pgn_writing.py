"""The PGN that the board gives for download."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import chess
import chess.pgn

from chessexp.notation.games import new_game, set_clocks
from chessexp.serving.web.records import Record


def played_game(
    board: chess.Board,
    result: str,
    human: chess.Color,
    model: Mapping[str, Any],
    date: datetime.date,
) -> chess.pgn.Game:
    """`model` holds the tags of the model's side, named by what follows White or Black."""
    theirs, yours = ("Black", "White") if human == chess.WHITE else ("White", "Black")
    tags = {"Event": "Casual game", "Site": "chessexp", "Date": f"{date:%Y.%m.%d}", "Round": "-"}
    tags |= {theirs + name: str(value) for name, value in model.items()}
    return new_game(board, tags | {yours: "You", "Result": result})


def recorded_game(board: chess.Board, record: Record) -> chess.pgn.Game:
    # python-chess knows fewer names for standard chess than are in use.
    tags = {name: value for name, value in record.tags.items() if name != "Variant"}
    game = new_game(board, tags | {"Result": record.result})
    for node, comment in zip([game, *game.mainline()], record.comments, strict=False):
        node.comments = [comment] if comment else []
    set_clocks(game, record.clocks[2:])
    return game


def with_side_lines(game: chess.pgn.Game, side_lines: Sequence[chess.Board]) -> str:
    """Return the game's text, with each side line as a variation."""
    last = game.end()
    for line in side_lines:
        node: chess.pgn.GameNode = game
        for move in line.move_stack:
            if node is last and isinstance(last, chess.pgn.ChildNode):
                # A move after the last would lengthen the game itself, so the last is repeated.
                node = last.parent.add_variation(last.move)
            node = node.variation(move) if node.has_variation(move) else node.add_variation(move)
    return game.accept(chess.pgn.StringExporter()) + "\n"
