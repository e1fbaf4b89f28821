"""Results by game, from which any two players can be compared game for game."""

from collections.abc import Iterable, Mapping
from typing import Any

from chessexp.evaluation.statistics import Estimate, clustered_means

Tally = dict[str, list[float]]  # game, then [total, count]
Tallies = dict[str, Tally]  # by metric


def tally(entries: Iterable[tuple[object, float, float]]) -> Tally:
    """Add up (game, total, count) by game, without the games that count nothing.

    >>> tally([(7, 1, 2), (8, 0, 0), (7, 0.5, 1)])
    {'7': [1.5, 3]}
    """
    games: Tally = {}
    for game, total, count in entries:
        if count:
            before = games.get(str(game), [0, 0])
            games[str(game)] = [before[0] + float(total), before[1] + count]
    return games


def tally_rows(rows: Iterable[Mapping[str, Any]], name: str) -> Tally:
    """Tally one field of the rows that a result's `per_game` gives."""
    return tally((r["game_id"], r[name], r["positions"]) for r in rows if r[name] is not None)


def estimate_tally(games: Tally) -> Estimate:
    if not games:
        return Estimate(None)
    totals, counts = zip(*games.values(), strict=True)
    return clustered_means([[total] for total in totals], counts)[0]
