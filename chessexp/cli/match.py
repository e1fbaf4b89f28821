"""`chessexp match`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import (
    add_player_options,
    interval,
    open_player,
    output_file,
    show_progress,
)

GAMES = 20


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("match", example="chessexp match pretrained stockfish:3 --games 100")
    add_player_options(parser)
    parser.add_argument("opponent", metavar="OPPONENT", help="a PLAYER; the flags apply to both")
    parser.add_argument(
        "--games",
        type=integer(1, 5000),
        metavar="N",
        help=f"in all (default: {GAMES}, or two for each of --openings)",
    )
    parser.add_argument(
        "--openings", metavar="FILE", help="EPD or PGN, each played with both colours, in order"
    )
    parser.add_argument(
        "--opening-plies",
        type=integer(0),
        metavar="N",
        help="how much of each PGN game is its opening (default: all)",
    )
    parser.add_argument(
        "--time-control",
        metavar="BASE+INCREMENT",
        help="play on clocks, in seconds, as in 180+2 (default: none)",
    )
    parser.add_argument("--pgn", type=output_file, metavar="FILE", help="write the games here")
    options = parser.parse_args(arguments)
    if options.opening_plies is not None and options.openings is None:
        parser.error("--opening-plies needs --openings")

    from chessexp.evaluation.matches.playing import MAX_GAMES, play_match
    from chessexp.evaluation.matches.starts_file import read_starts
    from chessexp.notation.time_controls import parse_time_control

    control = None if options.time_control is None else parse_time_control(options.time_control)
    games, starts = options.games or GAMES, None
    if options.openings is not None:
        most = (options.games + 1) // 2 if options.games else MAX_GAMES // 2 + 1
        starts = read_starts(options.openings, most, plies=options.opening_plies)
        if (games := options.games or 2 * len(starts)) > MAX_GAMES:
            parser.error(f"--openings has more than {MAX_GAMES} games' worth; add --games")
        if options.pgn and options.pgn.resolve() == Path(options.openings).expanduser().resolve():
            parser.error("--pgn would replace the openings; name another file")

    with open_player(options) as player, open_player(options, options.opponent, 1) as opponent:
        match = play_match(
            player,
            opponent,
            games,
            seed=options.seed,
            starts=starts,
            time_control=control,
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
    if (distinct := result["distinct_games"]) < result["games"]:
        print(f"  Only {distinct} of the games differ. Give more openings, or a temperature.")
