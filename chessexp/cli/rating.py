"""`chessexp rating`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chessexp.cli.options import CommandParser, print_json
from chessexp.cli.person_option import add_latest_games_options, add_person_option
from chessexp.cli.player_options import show_progress

_ESTIMATED = (
    "{player} plays like a {rating} (95% interval {low} to {high}), by {moves:,} moves in "
    "{games:,} game(s).\nThe scale is that of the games that {model} was fitted on."
)
_FITTED = (
    "Wrote {file}. On its {games:,} games, an estimate from one game is {mean_error:.0f} points "
    "off on average, and guessing the mean {guessing_error:.0f}."
)


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("rating", example="chessexp rating export.pgn --player alice")
    add_person_option(parser, "whom to rate")
    add_latest_games_options(
        parser, "use the latest N games (default: 100), or fit on about N (default: 1000)"
    )
    parser.add_argument(
        "--fit", action="store_true", help="make the model's fit from GAMES, which have ratings"
    )
    parser.add_argument(
        "--fit-file", type=Path, metavar="FILE", help="the fit (default: beside the weights)"
    )
    options = parser.parse_args(arguments)
    if options.fit == bool(options.person):
        parser.error("give either --player NAME, or --fit to fit the model on everyone's games")
    given: dict[str, Any] = {"model": options.model, "fit_file": options.fit_file}
    given |= {"max_games": options.max_games} if options.max_games else {}

    if options.fit:
        from chessexp.evaluation.rating.fitting import fit_rating

        result, text = fit_rating(options.games, progress=show_progress(), **given), _FITTED
    else:
        from chessexp.evaluation.rating.estimating import estimate_rating

        given |= {"newest_first": options.newest_first, "progress": show_progress()}
        result, text = estimate_rating(options.games, options.person, **given), _ESTIMATED
    if options.json:
        print_json(result)
    else:
        print(text.format(model=options.model, **result))
