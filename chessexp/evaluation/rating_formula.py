"""From the moves of any number of games to a rating, and fitting that formula to rated games.

Before the moves are seen, a rating is normal around what is usual at the games' pace. A game then
reads the rating with an error, of which one part is the game's and one part the player's own:
their style looks stronger or weaker than they are. More games remove only the first part.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import chess
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from chessexp.errors import ChessexpError
from chessexp.evaluation.statistics import Estimate, Z
from chessexp.notation.games import Game
from chessexp.notation.histories import has_history
from chessexp.players.base import Clocks, Player

Floats = NDArray[np.float64]

# A stored fit rests on all of these, so a change to one needs another format version.
ASKED_RATINGS = (1200, 2000)
PLIES = 100  # of each game; later ones cost as much and tell little
DAMPING_MOVES = 20  # a game of this many moves is worth half of an endless one
LARGEST_LOG_RATIO = 1.0  # so that one slip of the mouse decides nothing
LOWEST_LOG_PROBABILITY = -7.0
FEATURES = ("ratio", "surprise", "opponent_ratio", "opponent_surprise", "length", "result")
PACE_KNOTS = (60, 150, 400, 1200)  # seconds for 40 moves

_WHITES_RESULT = {"1-0": 1, "0-1": -1}

LASTING_LIMITS = (0.1, 0.9)  # its estimate is noisy, and no style is without an offset
LEAST_EXPLAINED = 0.05
PULL_GAMES = 3
_MOVE_FEATURES = slice(FEATURES.index("length"))

Share = Annotated[float, Field(gt=0, lt=1)]


class Side(NamedTuple):
    """One player's view of one game. A row of a move holds its ratio and its surprise."""

    own: Floats
    opponent: Floats
    result: int
    seconds: float | None  # for 40 moves

    @property
    def length(self) -> float:
        """From 0 to 1: how much of all that a game can tell this one does."""
        return _damped(len(self.own))

    def features(self, half: int | None = None) -> list[float]:
        """Return the `FEATURES`, or what the first or the second `half` of the moves suggests."""
        means: list[float] = []
        for moves in (self.own, self.opponent):
            part = moves if half is None else np.array_split(moves, 2)[half]
            means += (part.sum(0) / max(len(part), 1) * _damped(len(moves))).tolist()
        return [*means, self.length, self.result]


def _damped(moves: int) -> float:
    return moves / (moves + DAMPING_MOVES)


def can_read(player: Player, game: Game) -> bool:
    return has_history(game.start) or not player.needs_history


def score_sides(player: Player, game: Game) -> dict[chess.Color, Side]:
    """Ask in each position what a weak player would do, and a strong one. No Elo tag is read.

    A move's ratio is the log of how much likelier the strong one is to play it. Its surprise is
    how much less likely it is for the strong one than that player's own moves are.
    """
    if not player.has_policy:
        raise ChessexpError(f"{player.name} gives no probabilities. Give a network as --model.")
    moves, board, boards = game.moves[:PLIES], game.start.copy(), []
    for move in moves:
        boards.append(board.copy())
        board.push(move)
    # The clocks stay hidden, so that games with and without them share one fit.
    control = [Clocks(None, None, game.base_seconds, game.increment_seconds)] * len(boards)
    weak, strong = (
        player.policies(boards, [(rating, rating)] * len(boards), clocks=control)
        for rating in ASKED_RATINGS
    )
    rows = np.empty((len(moves), 2))
    for row, move, low, high in zip(rows, moves, weak, strong, strict=True):
        chances = np.array([low[move], high[move], *high.values()])
        logs = np.log(chances + 1e-9)
        row[0] = np.clip(logs[1] - logs[0], -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
        row[1] = chances[2:] @ logs[2:] - max(logs[1], LOWEST_LOG_PROBABILITY)
    by_color = {game.start.turn: rows[::2], not game.start.turn: rows[1::2]}
    base, result = game.base_seconds, _WHITES_RESULT.get(game.result, 0)
    seconds = None if base is None else base + 40 * (game.increment_seconds or 0)
    return {
        color: Side(by_color[color], by_color[not color], result if color else -result, seconds)
        for color in chess.COLORS
    }


def paces(sides: Sequence[Side], timed: bool) -> Floats:
    """Share each game between the two nearest `PACE_KNOTS`; untimed, all are of one pace.

    A game without a time control is taken to be as fast as the others.
    """
    if not timed:
        return np.ones((len(sides), 1))
    usual = np.median([side.seconds for side in sides if side.seconds is not None])
    logs = np.log1p([usual if side.seconds is None else side.seconds for side in sides])
    return np.stack(
        [np.interp(logs, np.log1p(PACE_KNOTS), at) for at in np.eye(len(PACE_KNOTS))], 1
    )


class Formula(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    usual: list[float]  # the mean rating at each pace
    spread: Annotated[float, Field(gt=0)]  # of ratings at one pace
    offsets: list[float]  # by pace; with the `weights`, one game's estimate less the usual rating
    weights: Annotated[list[float], Field(min_length=len(FEATURES), max_length=len(FEATURES))]
    explained: Share  # of the ratings' variance, by one game
    lasting: Share  # of the variance of a game's error, the player's own part
    usual_length: Share

    @model_validator(mode="after")
    def _has_a_value_for_each_pace(self) -> Self:
        if len(self.usual) != len(self.offsets) or len(self.usual) not in (1, len(PACE_KNOTS)):
            raise ValueError("not one value for each pace")
        return self

    def estimate(self, sides: Sequence[Side]) -> Estimate:
        """Return the rating of the one person who played all of `sides`."""
        pace = paces(sides, timed=len(self.usual) > 1)
        leads = pace @ self.offsets + np.array([side.features() for side in sides]) @ self.weights
        games = sum(side.length for side in sides) / self.usual_length
        # A regression on one game keeps only `explained` of the lead, so this undoes that first.
        reading = leads.sum() / games / self.explained
        noise = (1 / self.explained - 1) * (self.lasting + (1 - self.lasting) / games)
        trust = 1 / (1 + noise)
        rating = float((pace @ self.usual).mean() + trust * reading)
        radius = Z * self.spread * (1 - trust) ** 0.5
        return Estimate(rating, rating - radius, rating + radius)


def fit_formula(sides: Sequence[Side], ratings: Floats, shares: Floats, timed: bool) -> Formula:
    """`shares` weigh the sides, and sum to one."""
    pace, features = paces(sides, timed), np.array([side.features() for side in sides])
    mean = shares @ ratings
    usual, leads = _regress(pace, ratings - mean, shares, pace.shape[1])
    centre = shares @ features
    both = np.c_[pace, features - centre]
    slopes, errors = _regress(both, leads, shares, pace.shape[1])
    # A regression fits some noise, the more the fewer its games.
    unexplained = shares @ errors**2 * (1 + 2 * both.shape[1] * shares @ shares)
    variance = shares @ leads**2
    if not unexplained < (1 - LEAST_EXPLAINED) * variance:
        raise ChessexpError(
            "The model's view of these moves says nothing about their players' ratings. "
            "Use more games, of a wider range of ratings, or a model that was trained with ratings."
        )
    explained = 1 - unexplained / variance
    offsets, weights = np.split(slopes, [pace.shape[1]])

    # Games need not name their players. What lasts from a game's first half into its second, once
    # the rating is allowed for, is taken to last from game to game.
    lengths = features[:, FEATURES.index("length")]
    known = np.c_[pace, leads, lengths]
    halves = (np.array([side.features(half) for side in sides]) for half in (0, 1))
    first, second = (
        _regress(known, half[:, _MOVE_FEATURES] @ weights[_MOVE_FEATURES], shares)[1]
        for half in halves
    )
    lasting = shares @ (first * second) / (explained * unexplained)
    return Formula(
        usual=(mean + usual).tolist(),
        spread=float(variance**0.5),
        offsets=(offsets - centre @ weights).tolist(),
        weights=weights.tolist(),
        explained=explained,
        lasting=np.clip(lasting, *LASTING_LIMITS),
        usual_length=shares @ lengths,
    )


def _regress(
    inputs: Floats, values: Floats, shares: Floats, held: int = 0
) -> tuple[Floats, Floats]:
    """Return the slopes and the residuals.

    The first `held` slopes are drawn towards 0, so that a pace with few games or none is ordinary.
    """
    root = np.sqrt(shares)
    pull = np.eye(held, inputs.shape[1]) * (PULL_GAMES / len(shares)) ** 0.5
    rows, wanted = np.r_[inputs * root[:, None], pull], np.r_[values * root, np.zeros(held)]
    slopes = np.linalg.lstsq(rows, wanted, rcond=None)[0]
    return slopes, values - inputs @ slopes
