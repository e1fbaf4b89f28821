"""`chessexp match`"""

from collections.abc import Sequence
from typing import Any

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import (
    add_player_options,
    interval,
    open_player,
    output_file,
    show_progress,
)


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("match", example="chessexp match pretrained stockfish:3 --games 100")
    add_player_options(parser)
    parser.add_argument("opponent", metavar="OPPONENT", help="a PLAYER; the flags apply to both")
    parser.add_argument(
        "--games", type=integer(1, 5000), default=20, metavar="N", help="in all (default: 20)"
    )
    parser.add_argument("--pgn", type=output_file, metavar="FILE", help="write the games here")
    options = parser.parse_args(arguments)

    from chessexp.evaluation.matches.playing import play_match

    with open_player(options) as player, open_player(options, options.opponent, 1) as opponent:
        match = play_match(
            player,
            opponent,
            options.games,
            seed=options.seed,
            pgn=options.pgn,
            progress=show_progress(),
        )
    (print_json if options.json else print_match)(match.to_json())


def print_match(result: dict[str, Any]) -> None:
    player, opponent = (
        f"{who['name']} ({who['engine']})" if "engine" in who else who["name"]
        for who in (result["player"], result["opponent"])
    )
    print(f"{player} against {opponent}: +{result['wins']} ={result['draws']} -{result['losses']}")
    print(f"  score {interval(result, 'score', '.1%')}, Elo {interval(result, 'elo', '+.0f')}")
