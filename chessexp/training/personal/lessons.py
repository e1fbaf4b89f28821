"""Dividing one person's games: those to learn from, to stop by, and to be measured on."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import chess
import numpy as np

from chessexp.datamodules.schema import in_split
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import ratings_for
from chessexp.evaluation.people import NAME_TAGS, colors_of, names_in
from chessexp.notation.games import Game
from chessexp.players.personal import REPERTOIRE_PLIES, Person

FEWEST_GAMES = 20
FEWEST_TAUGHT = 10
FEWEST_HELD_OUT, MOST_HELD_OUT = 5, 100
FEWEST_TO_STOP_BY, MOST_TO_STOP_BY = 3, 20
RATED_GAMES = 50  # the latest, whose median is the person's rating
PUPIL = "pupil"  # the person's name in the games that training reads


class Division(NamedTuple):
    taught: list[Game]
    stopping: list[Game]
    held_out: list[Game]


def divide(games: Sequence[Game], name: str, held_out: int | None = None) -> Division:
    """Hold out the last of `games`, by default a fifth, and some of the rest to stop by."""
    if len(games) < FEWEST_GAMES:
        raise ChessexpError(
            f"There are only {len(games)} distinct games in which {name!r} moves. "
            f"Give at least {FEWEST_GAMES}."
        )
    if held_out is None:
        held_out = min(max(len(games) // 5, FEWEST_HELD_OUT), MOST_HELD_OUT)
    if not FEWEST_HELD_OUT <= held_out <= len(games) - FEWEST_TAUGHT:
        raise ChessexpError(
            f"Cannot hold out {held_out} of {len(games)} games. "
            f"Give --held-out {FEWEST_HELD_OUT} to {len(games) - FEWEST_TAUGHT}."
        )
    # The lowest remainders are `prepare`'s test and validation games, which `train` never learns.
    rest = sorted(games[:-held_out], key=lambda game: game.game_id % 100)
    never_learnt = int((~in_split(np.array([g.game_id for g in rest], np.uint64), "train")).sum())
    stopping = max(min(len(rest) // 10, MOST_TO_STOP_BY), FEWEST_TO_STOP_BY, never_learnt)
    return Division(rest[stopping:], rest[:stopping], list(games[-held_out:]))


def describe_person(
    games: Sequence[Game], name: str, division: Division, rating: int | None
) -> Person:
    """Return what the model remembers. No move of a held-out game is in it."""
    sides = [(game, color) for game in games for color in colors_of(game, name)]
    [(spelling, _)] = Counter(names_in(game)[color] for game, color in sides).most_common(1)
    tagged = [own for game, color in sides if (own := ratings_for(game, color)[0])]
    if rating is None and tagged:
        rating = round(median(tagged[-RATED_GAMES:]))
    return Person(spelling, rating, repertoire([*division.taught, *division.stopping], name))


def repertoire(games: Sequence[Game], name: str) -> dict[str, dict[str, int]]:
    """Count the person's moves in each opening position that they have met more than once."""
    played: dict[str, Counter[str]] = defaultdict(Counter)
    for game in games:
        board, colors, met = game.start.copy(), colors_of(game, name), set()
        for move in game.moves[: max(REPERTOIRE_PLIES - board.ply(), 0)]:
            if board.turn in colors and (position := board.epd()) not in met:
                met.add(position)
                played[position][move.uci()] += 1
            board.push(move)
    return {position: dict(moves) for position, moves in played.items() if moves.total() > 1}


def as_lesson(game: Game, person: Person) -> Game:
    """Return the game under one spelling of the name, with the ratings that play will assume."""
    colors = colors_of(game, person.name)
    return dataclasses.replace(
        game,
        tags={NAME_TAGS[color]: PUPIL if color in colors else "?" for color in chess.COLORS},
        white_elo=game.white_elo or person.rating,
        black_elo=game.black_elo or person.rating,
    )
