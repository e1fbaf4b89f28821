"""Ratings, clocks and time controls as a network's input. B: batch."""

from collections.abc import Mapping

import torch
from torch import Tensor

from chessexp.notation.arrays import UNKNOWN_RATING
from chessexp.notation.clocks import CLOCK_COLUMNS

LOWEST_RATING, RATING_STEP, RATING_KNOTS = 800, 400, 6
CONTROL_COLUMNS = ("base_seconds", "increment_seconds")
_KNOTS = 10
CONTROL_FEATURES, CLOCK_FEATURES = 2 * _KNOTS, 7 * _KNOTS


def rating_features(ratings: Tensor) -> Tensor:
    """Share each rating between the two nearest knots; an unknown rating is all zeros.

    >>> rating_features(torch.tensor([1300, 0])).tolist()
    [[0.0, 0.75, 0.25, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]
    """
    place = ((ratings.float() - LOWEST_RATING) / RATING_STEP).clamp(0, RATING_KNOTS - 1)
    distance = (place[..., None] - torch.arange(RATING_KNOTS, device=ratings.device)).abs()
    return (1 - distance).clamp(min=0) * (ratings != UNKNOWN_RATING)[..., None]


def control_features(columns: Mapping[str, Tensor]) -> Tensor:
    """Return (B, CONTROL_FEATURES), with zeros for what is unknown."""
    base, increment = ((columns[name] + 1).log() for name in CONTROL_COLUMNS)
    return _thermometer(torch.stack([base / 9, increment / 4], 1))


def clock_features(columns: Mapping[str, Tensor]) -> Tensor:
    """Return (B, CLOCK_FEATURES), with zeros for what is unknown."""
    own, other, base, _ = (columns[name].clamp(min=0) + 1 for name in CLOCK_COLUMNS)
    lead = (own / other).log() / 2 + 0.5
    shares = [own.log() / 9, other.log() / 9, own / base, other / base, lead]
    return torch.cat([_thermometer(torch.stack(shares, 1)), control_features(columns)], 1)


def _thermometer(shares: Tensor) -> Tensor:
    """Encode each value from 0 to 1 as a soft thermometer code: ramps from -1 to 1, in turn.

    What is learnt about one time then holds for its neighbours, and for times never seen.
    """
    knots = torch.arange(_KNOTS, device=shares.device) - 1  # the first only says "known"
    ramps = 2 * (shares[..., None] * (_KNOTS - 1) - knots).clamp(0, 1) - 1
    return ramps.masked_fill(shares.isnan()[..., None], 0).flatten(1)
