"""A model of one person: their rating and their openings lie in its file, beside the weights."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import chess

from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_paths import PERSON_KEY
from chessexp.notation.arrays import Ratings
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.backends.backend import Backend
from chessexp.players.base import Clocks, Policy
from chessexp.players.choosing import draw_move
from chessexp.players.network import NetworkPlayer

REPERTOIRE_PLIES = 30
# In a position of the repertoire, the network's opinion counts as much as this many games.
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


class PersonalPlayer(NetworkPlayer):
    """In a position of the repertoire it draws a move as the person did, at any temperature.

    A network alone would play its likeliest first move in every game, which nobody does.
    """

    def __init__(self, person: Person, *arguments: Any, **options: Any) -> None:
        self.person = person
        super().__init__(*arguments, **options)

    @property
    def rating(self) -> int | None:
        return self.asked_rating or self.person.rating

    @rating.setter
    def rating(self, rating: int | None) -> None:
        self.asked_rating = rating

    def policies(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[Policy]:
        opinions = super().policies(boards, ratings, clocks)
        return [self._with_repertoire(*each) for each in zip(boards, opinions, strict=True)]

    def choose(self, board: chess.Board, policy: Policy) -> chess.Move:
        if choices := self.person.choices(board, policy):
            return draw_move(choices, 1, self._rng)
        return super().choose(board, policy)

    def at_elo(self, elo: int | None) -> NetworkPlayer:
        if elo is not None:
            return super().at_elo(elo)
        shared = {"seed": self.seed, "strengths": self.strengths}
        return PersonalPlayer(self.person, self.backend, self.name, **shared)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"person": self.person.name}

    def _with_repertoire(self, board: chess.Board, opinion: Policy) -> Policy:
        if not (choices := self.person.choices(board, opinion)):
            return opinion
        games = sum(choices.values()) + NETWORK_GAMES
        return {
            move: (choices.get(move, 0) + NETWORK_GAMES * p) / games for move, p in opinion.items()
        }


def find_person(file: Path, backend: Backend) -> Person | None:
    """Return whom the model imitates, if anyone. `backend` has opened `file`, or its graph."""
    metadata = getattr(backend, "metadata", None)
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
