"""`chessexp calibrate`"""

from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import print_table


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("calibrate", example="chessexp calibrate outputs/demo --games 40")
    parser.add_argument("player", metavar="PLAYER", help="a network, without settings")
    parser.add_argument(
        "--games",
        type=integer(2, 5000),
        default=200,
        metavar="N",
        help="in each match; half as many where a side searches (default: 200)",
    )
    parser.add_argument(
        "--human-games",
        metavar="FILE",
        help="pin 1500 to the blunder rate of these games' 1500s (default: to pretrained's 1500)",
    )
    parser.add_argument(
        "--positions",
        type=integer(1, 100_000),
        default=4000,
        metavar="N",
        help="how many of their positions (default: 4000)",
    )
    parser.add_argument(
        "--output",
        type=lambda text: Path(text).expanduser(),
        metavar="DIR",
        help="calibrate a copy in this folder (default: write beside the model)",
    )
    options = parser.parse_args(arguments)

    from chessexp.evaluation.calibrating.folder import calibrate
    from chessexp.players.strength import Level, Rung, elo_limits

    result = calibrate(
        options.player,
        options.output,
        games=options.games,
        human_games=options.human_games,
        positions=options.positions,
    )
    columns = ("elo", *Level._fields)
    rows = [[rung[column] for column in columns] for rung in result["rungs"]]
    low, high = elo_limits([Rung(elo, Level(*level)) for elo, *level in rows])
    if options.json:
        print_json(result | {"lowest_elo": low, "highest_elo": high})
        return
    print_table(columns, rows)
    print(f"\n{result['player']} plays at elo {low} to {high}. The table is {result['table']}.")
