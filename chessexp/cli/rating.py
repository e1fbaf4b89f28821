"""`chessexp rating`"""

from pathlib import Path
from typing import Any

from chessexp.cli.flags import Json, Overwrite
from chessexp.cli.person_option import Games, MaxGames, Model, NewestFirst, PersonName
from chessexp.errors import ChessexpError
from chessexp.formatting import print_json

_ESTIMATED = (
    "{player} plays like a {rating} (95% interval {low} to {high}), by {moves:,} moves in "
    "{games:,} game(s).\nThe scale is that of the games that {model} was fitted on."
)
_FITTED = (
    "Wrote {file}. On its {games:,} games, an estimate from one game is {mean_error:.0f} points "
    "off on average, and guessing the mean {guessing_error:.0f}."
)


def rating(
    games: Games,
    /,
    *,
    player: PersonName | None = None,
    model: Model = "pretrained",
    max_games: MaxGames | None = None,
    newest_first: NewestFirst = False,
    fit: bool = False,
    fit_file: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Estimate a player's rating from their moves.

    example: chessexp rating export.pgn --player alice

    :param player: whom to rate, as the games name them; repeat it for other spellings
    :param max_games: use the latest N games (default: 100), or fit on about N (default: 1000)
    :param fit: make the model's fit from GAMES, which have ratings
    :param fit_file: the fit to read or write (default: beside the weights)
    """
    if fit == bool(player):
        raise ChessexpError("Give either --player NAME, or --fit to fit on everyone's games.")
    from chessexp.evaluation.rating import estimate_rating, fit_rating

    given: dict[str, Any] = {"model": model, "fit_file": fit_file}
    given |= {"max_games": max_games} if max_games else {}
    if player:
        result = estimate_rating(games, player, newest_first=newest_first, **given)
    else:
        result = fit_rating(games, overwrite=overwrite, **given)
    if json:
        print_json(result)
    else:
        print((_FITTED if fit else _ESTIMATED).format(model=model, **result))
