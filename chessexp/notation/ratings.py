"""Ratings, wherever they are read or asked for."""

import math
from typing import NamedTuple

MAX_RATING = 4000
RATING_BAND = 200

Ratings = tuple[int | None, int | None]  # the mover's, then the opponent's


def rating_band(rating: float | None, width: int = RATING_BAND) -> str:
    """Return the label of the band that a rating lies in. None, 0 and NaN are unknown.

    >>> rating_band(1599), rating_band(1600, 400), rating_band(float("nan"))
    ('1400-1599', '1600-1999', 'unknown')
    """
    if not rating or math.isnan(rating):
        return "unknown"
    floor = int(rating - rating % width)
    return f"{floor}-{floor + width - 1}"


class GameRatings(NamedTuple):
    """The ratings in a game's tags. Unlike a plain pair, they give way to a player's `rating`."""

    mover: int | None
    opponent: int | None
