"""A model of one person: their rating and their openings lie in its file, beside the weights."""

import json
from pathlib import Path
from typing import NamedTuple

import chess

from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_paths import PERSON_KEY
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.backends import Backend
from chessexp.players.base import Policy

REPERTOIRE_PLIES = 30
# In a position of the repertoire, the network's policy counts as much as this many games.
NETWORK_GAMES = 2


class Person(NamedTuple):
    name: str
    rating: int | None
    repertoire: dict[str, dict[str, int]]  # by EPD, how often they played each move, in UCI

    def choices(self, board: chess.Board, among: Policy) -> dict[chess.Move, float]:
        """Return how often they played each of those moves here, leaving out the unplayed."""
        played = self.repertoire.get(board.epd()) if board.ply() < REPERTOIRE_PLIES else None
        return (
            {move: played[move.uci()] for move in among if move.uci() in played} if played else {}
        )

    def with_repertoire(self, board: chess.Board, policy: Policy) -> Policy:
        """Return the network's policy, mixed with how often they played each move here."""
        if not (choices := self.choices(board, policy)):
            return policy
        games = sum(choices.values()) + NETWORK_GAMES
        return {
            move: (choices.get(move, 0) + NETWORK_GAMES * p) / games for move, p in policy.items()
        }


def find_person(file: Path, backend: Backend) -> Person | None:
    """Return whom the model imitates, if anyone. `backend` has opened `file`, or its graph."""
    metadata = backend.metadata
    if metadata is None and file.suffix != ".ckpt":
        from safetensors import safe_open

        with safe_open(file, framework="numpy") as opened:
            metadata = opened.metadata()
    if not metadata or PERSON_KEY not in metadata:
        return None
    try:
        stored = json.loads(metadata[PERSON_KEY])
        person = Person(str(stored["name"]), stored["rating"], stored["repertoire"])
        counts = [count for moves in person.repertoire.values() for count in moves.values()]
        if not all(type(count) is int and 0 < count < 2**32 for count in counts):
            raise ValueError("its repertoire has an impossible count")
        if person.rating not in (None, *range(1, MAX_RATING + 1)):
            raise ValueError("its rating is out of range")
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ChessexpError(
            f"The person in {file} is damaged ({one_line(error)[:100]}). Copy the model again."
        ) from error
    return person
