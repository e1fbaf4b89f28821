"""`rating`: one person's rating from their games."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import GameSource, load_games
from chessexp.evaluation.people import colors_of, oldest_first, plies_of
from chessexp.evaluation.rating.evidence import can_read, look_at
from chessexp.evaluation.rating.fit_file import FitFile
from chessexp.players.loading import load_player


def estimate_rating(
    games: GameSource,
    name: str,
    *,
    model: str = "pretrained",
    fit_file: Path | None = None,
    max_games: int = 100,
    newest_first: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Return the `rating` of the player `name` in their latest games, with `low` and `high`."""
    fit = FitFile(model, fit_file).read()
    played = [game for game in load_games(games, person=name) if plies_of(game, name)]
    with load_player(model) as player:
        readable = (game for game in played if can_read(player, game))
        own = oldest_first(readable, newest_first=newest_first)[-max_games:]
        if not own:
            raise ChessexpError(
                f"No game has a move by {name!r} that {model} can read. Give others."
            )
        sides = []
        for game in tqdm(own, unit=" games", disable=not progress, leave=False):
            look = look_at(player, game)
            sides += [look[color] for color in colors_of(game, name)]
    rating, low, high = (max(round(value or 0), 0) for value in fit.formula(sides).estimate(sides))
    moves = sum(len(side.own) for side in sides)
    return {
        "player": name,
        "rating": rating,
        "low": low,
        "high": high,
        "games": len(own),
        "moves": moves,
    }
