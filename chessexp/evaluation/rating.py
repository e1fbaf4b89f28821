"""`rating`: one person's rating from their games, and the model's fit that this needs."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import chess
import numpy as np
from pydantic import TypeAdapter
from tqdm import tqdm

from chessexp.config.stored import read_stored
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import GameSource, load_games
from chessexp.evaluation.people import colors_of, oldest_first, own_games
from chessexp.evaluation.rating_formula import (
    Floats,
    Formula,
    Side,
    can_read,
    fit_formula,
    score_sides,
)
from chessexp.files import json_text
from chessexp.notation.games import Game
from chessexp.notation.names import Spellings, first_spelling
from chessexp.notation.tags import has_bot
from chessexp.outputs import Outputs, Place, has_keys
from chessexp.players.backends import model_file, model_files, weights_digest
from chessexp.players.built_in import is_users_own, weights_of
from chessexp.players.loading import load_player

FORMAT_VERSION = 1
FIT_SUFFIX = ".rating.json"
FEWEST_GAMES = 100
READ_FOR_EACH_USED = 50  # reading is cheap, and finds the rare ratings
BAND = 100
MOST_BOOST = 30  # of a rare band of ratings against the commonest


@dataclass(frozen=True)
class RatingFit:
    weights_sha256: str
    games: int
    untimed: Formula
    timed: Formula | None = None  # if enough of the games had a time control

    def formula(self, sides: Sequence[Side]) -> Formula:
        is_timed = any(side.seconds is not None for side in sides)
        return self.timed if self.timed and is_timed else self.untimed


class FitFile:
    """The fit of `model`: at `path`, or else beside the weights, for which alone it holds."""

    def __init__(self, model: str, path: Place | None = None) -> None:
        self.model, self.weights = model, model_file(weights_of(model))
        self.digest = weights_digest(self.weights)
        self.path = Path(path).expanduser() if path else self.weights.with_suffix(FIT_SUFFIX)
        where = ["--fit-file", str(path or "fit.json")] if path or not is_users_own(model) else []
        command = ["chessexp", "rating", "RATED.pgn", "--fit", "--model", model, *where]
        self._remedy = f"Make one from games with ratings: {shlex.join(command)}"

    def read(self) -> RatingFit:
        fit = read_stored(self.path, RatingFit, FORMAT_VERSION, remedy=self._remedy)
        if fit is None:
            raise ChessexpError(f"{self.model} has no rating fit at {self.path}. {self._remedy}")
        if fit.weights_sha256 != self.digest:
            raise ChessexpError(f"The fit {self.path} was made for other weights. {self._remedy}")
        return fit


def estimate_rating(
    games: GameSource,
    name: Spellings,
    *,
    model: str = "pretrained",
    fit_file: Place | None = None,
    max_games: int = 100,
    newest_first: bool = False,
) -> dict[str, Any]:
    """Return the `rating` of the player `name` in their latest games, with `low` and `high`."""
    fit = FitFile(model, fit_file).read()
    played = own_games(load_games(games, person=name), name)
    name = first_spelling(name)
    with load_player(model) as player:
        readable = (game for game in played if can_read(player, game))
        own = oldest_first(readable, newest_first=newest_first)[-max_games:]
        if not own:
            raise ChessexpError(
                f"No game has a move by {name!r} that {model} can read. Give others."
            )
        sides = []
        for game in tqdm(own, unit=" games", disable=None, leave=False):
            both = score_sides(player, game)
            sides += [both[color] for color in colors_of(game, name)]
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


def fit_rating(
    games: GameSource,
    *,
    model: str = "pretrained",
    fit_file: Place | None = None,
    max_games: int = 1000,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fit on about `max_games` of the games, write the fit, and return how well it does there."""
    if fit_file is None and not is_users_own(model):
        raise ChessexpError(
            f"{model} keeps the fit that it came with. Add --fit-file FILE to write yours, and "
            "give the same when you rate a player."
        )
    file = FitFile(model, fit_file)
    outputs = Outputs("rating", [games, *model_files(file.weights).values()], overwrite)
    recognised = has_keys(file.path, "format_version", "weights_sha256", "untimed")
    outputs.check(file.path, recognised=recognised)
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
        scored = (score_sides(player, game) for game in tqdm(chosen, unit=" games", disable=None))
        sides = [both[color] for both in scored for color in chess.COLORS]
    untimed, timed = fit_formula(sides, ratings, shares, timed=False), None
    if sum(side.seconds is not None for side in sides) > len(sides) / 2:
        timed = fit_formula(sides, ratings, shares, timed=True)
    fit = RatingFit(file.digest, len(chosen), untimed, timed)
    fields = {"format_version": FORMAT_VERSION, **TypeAdapter(RatingFit).dump_python(fit)}
    outputs.write_text(file.path, json_text(fields), recognised=recognised)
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
