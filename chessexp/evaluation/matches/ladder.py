"""Climbing Lichess's levels until one is not beaten."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.evaluation.matches.playing import GAMES, Match, play_match
from chessexp.evaluation.pgn_export import SaveGames
from chessexp.players.base import Player
from chessexp.players.engines import LICHESS_LEVELS, LichessLevel
from chessexp.players.settings import ENGINE_TIMEOUT


@dataclass(frozen=True)
class Ladder:
    player: dict[str, Any]
    matches: dict[int, Match]  # by level

    def to_json(self) -> dict[str, Any]:
        rungs = [{"level": level, **match.to_json()} for level, match in self.matches.items()]

        def highest(field: str) -> int | None:
            return max((rung["level"] for rung in rungs if rung[field] > 0.5), default=None)

        return {
            "player": self.player,
            "levels": rungs,
            "highest_beaten": highest("score"),
            "highest_clearly_beaten": highest("score_low"),
            "stopped_at": None if rungs[-1]["score"] > 0.5 else rungs[-1]["level"],
        }


def climb_ladder(
    player: Player,
    games: int = GAMES,
    *,
    first: int = 1,
    last: int = max(LICHESS_LEVELS),
    seed: int = 0,
    engine_timeout: float = ENGINE_TIMEOUT,
    save_games: SaveGames | None = None,
    on_match: Callable[[Match], None] = lambda match: None,
) -> Ladder:
    """Play `games` against each level in turn, and stop at a score of 50% or less."""
    if first > last or not {first, last} <= LICHESS_LEVELS.keys():
        raise ChessexpError(f"Cannot climb from level {first} to {last}. Go upwards, within 1-8.")
    matches: dict[int, Match] = {}
    for level in range(first, last + 1):
        with LichessLevel(level, timeout=engine_timeout) as opponent:
            matches[level] = play_match(player, opponent, games, seed=seed)
        if save_games:
            save_games([game for match in matches.values() for game in match.pgn_games()])
        on_match(matches[level])
        if matches[level].to_json()["score"] <= 0.5:
            break
    return Ladder(player.describe(), matches)
