"""Making a model's rating fit from games with ratings."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import chess
import numpy as np
from tqdm import tqdm

from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import GameSource, load_games
from chessexp.evaluation.rating.evidence import Floats, can_read, look_at
from chessexp.evaluation.rating.fit_file import FitFile, RatingFit
from chessexp.evaluation.rating.formula import fit_formula
from chessexp.notation.games import Game
from chessexp.notation.tags import has_bot
from chessexp.players.loading import load_player

FEWEST_GAMES = 100
READ_FOR_EACH_USED = 50  # reading is cheap, and finds the rare ratings
BAND = 100
MOST_BOOST = 30  # of a rare band of ratings against the commonest


def fit_rating(
    games: GameSource,
    *,
    model: str = "pretrained",
    fit_file: Path | None = None,
    max_games: int = 1000,
    progress: bool = False,
) -> dict[str, Any]:
    """Fit on about `max_games` of the games, write the fit, and return how well it does there."""
    file = FitFile(model, fit_file)
    if not os.access(next(p for p in file.path.absolute().parents if p.exists()), os.W_OK):
        raise ChessexpError(f"Cannot write {file.path}. Name another place with --fit-file.")
    with load_player(model) as player:
        rated = (
            game
            for game in load_games(games, split="train")
            if game.white_elo and game.black_elo and len(game.moves) > 1
            if can_read(player, game) and not has_bot(game.tags)
        )
        pool = {game.game_id: game for game in islice(rated, READ_FOR_EACH_USED * max_games)}
        if min(len(pool), max_games) < FEWEST_GAMES:
            raise ChessexpError(
                f"A fit needs {FEWEST_GAMES} distinct games between people with both ratings, and "
                f"has {min(len(pool), max_games)}. Give more, and a --max-games of at least that."
            )
        chosen, ratings, shares = _spread_evenly(list(pool.values()), max_games)
        looks = (
            look_at(player, game) for game in tqdm(chosen, unit=" games", disable=not progress)
        )
        sides = [look[color] for look in looks for color in chess.COLORS]
    untimed, timed = fit_formula(sides, ratings, shares, timed=False), None
    if sum(side.seconds is not None for side in sides) > len(sides) / 2:
        timed = fit_formula(sides, ratings, shares, timed=True)
    file.write(fit := RatingFit(file.digest, len(chosen), untimed, timed))
    found = [fit.formula([side]).estimate([side]).value for side in sides]
    return {
        "file": str(file.path),
        "games": len(chosen),
        "mean_error": float(shares @ np.abs(np.array(found) - ratings)),
        "guessing_error": float(shares @ np.abs(shares @ ratings - ratings)),
    }


def _spread_evenly(games: Sequence[Game], count: int) -> tuple[list[Game], Floats, Floats]:
    """Draw games, and return them with each side's rating and share, White's first.

    Every band of ratings gets the same share. A fit to the crowd in the middle would pull
    beginners and experts towards it.
    """
    ratings = np.array([(game.white_elo, game.black_elo) for game in games], int)
    sizes = np.bincount(ratings.ravel() // BAND)
    wanted = 1 / np.maximum(sizes, sizes.max() / MOST_BOOST)[ratings // BAND]
    chances = np.ones(len(games))
    if count < len(games):
        chances = np.minimum(count * wanted.sum(1) / wanted.sum(), 1)
    drawn = np.flatnonzero(np.random.default_rng(0).random(len(games)) < chances)
    shares = (wanted / chances[:, None])[drawn].ravel()
    return (
        [games[index] for index in drawn.tolist()],
        ratings[drawn].ravel().astype(float),
        shares / shares.sum(),
    )
