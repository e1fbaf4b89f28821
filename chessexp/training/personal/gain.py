"""How many more of a person's moves one model matches than another, on the same games."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from chessexp.evaluation.move_matching import MoveMatching


def compare(before: MoveMatching, after: MoveMatching) -> dict[str, Any]:
    """Return top-1 `before` and `after`, and their difference with its 95% interval.

    Moves of one game are alike, so games are the unit. The interval is Student's, since a
    bootstrap over five games is much too narrow.
    """
    moves = np.array([game["positions"] for game in before.per_game()])
    old, new = (np.array([game["top1"] for game in side.per_game()]) for side in (before, after))
    games, gain = len(moves), float((new - old).sum() / moves.sum())
    radius = 1.0
    if games > 1:
        error = np.std(new - old - gain * moves, ddof=1) * games**0.5 / moves.sum()
        radius = float(stdtrit(games - 1, 0.975) * error)
    return {
        "before": float(old.sum() / moves.sum()),
        "after": float(new.sum() / moves.sum()),
        "gain": gain,
        "low": max(gain - radius, -1.0),
        "high": min(gain + radius, 1.0),
        "detectable": abs(gain) > radius,
        "games_held_out": games,
        "positions": int(moves.sum()),
    }
