"""From the evidence of any number of games to a rating, and fitting that to rated games.

Before the moves are seen, a rating is normal around what is usual at the games' pace. A game then
reads the rating with an error, of which one part is the game's and one part the player's own:
their style looks stronger or weaker than they are. More games remove only the first part.
"""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from chessexp.errors import ChessexpError
from chessexp.evaluation.rating.evidence import FEATURES, PACE_KNOTS, Floats, Side, paces
from chessexp.evaluation.statistics import Estimate, Z

LASTING_LIMITS = (0.1, 0.9)  # its estimate is noisy, and no style is without an offset
LEAST_EXPLAINED = 0.05
PULL_GAMES = 3
_MOVE_FEATURES = slice(FEATURES.index("length"))

Share = Annotated[float, Field(gt=0, lt=1)]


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
