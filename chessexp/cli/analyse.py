"""`chessexp analyse`"""

import os
import sys
from collections.abc import Sequence
from typing import Any

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.person_option import add_person_option
from chessexp.cli.player_options import interval, output_file, print_table, show_progress


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser(
        "analyse", example="chessexp analyse games.pgn --pgn annotated.pgn --plot games.png"
    )
    parser.add_argument("file", metavar="FILE.pgn", help="PGN in any form")
    add_person_option(parser, "analyse only this person's games, and total only their moves")
    parser.add_argument(
        "--nodes",
        type=integer(1),
        default=100_000,
        metavar="N",
        help="Stockfish's search in each position (default: 100000)",
    )
    parser.add_argument(
        "--max-games", type=integer(1, sys.maxsize), metavar="N", help="only the first N games"
    )
    parser.add_argument("--pgn", type=output_file, metavar="FILE", help="write annotated games")
    parser.add_argument(
        "--plot", type=output_file, metavar="FILE", help="plot the first 12 games: .png .svg .pdf"
    )
    options = parser.parse_args(arguments)
    source = os.path.realpath(os.path.expanduser(options.file))
    if options.pgn and os.path.realpath(options.pgn) == source:
        parser.error("--pgn would replace the games, and lose their comments; name another file")

    from tqdm import tqdm

    from chessexp.evaluation.analysis.analyst import Analyst
    from chessexp.evaluation.analysis.annotation import annotated_game, plot_format, write_plot
    from chessexp.evaluation.analysis.game_analysis import analyse_game
    from chessexp.evaluation.analysis.totals import add_up
    from chessexp.evaluation.game_sources import load_games
    from chessexp.evaluation.pgn_export import write_games

    if options.plot:
        plot_format(options.plot)
    games = load_games(options.file, max_games=options.max_games, person=options.person)
    with Analyst(options.nodes) as analyst:
        games_bar = tqdm(games, unit=" games", disable=not show_progress(), leave=False)
        analyses = [analyse_game(game, analyst) for game in games_bar]
    if options.pgn:
        annotator = f"{analyst.version}, {options.nodes} nodes"
        write_games(options.pgn, (annotated_game(game, annotator) for game in analyses))
    if options.plot:
        write_plot(options.plot, analyses)
    result = {
        "analyst": analyst.describe(),
        "games": [game.to_json() for game in analyses],
        "totals": add_up(analyses, options.person),
    }
    (print_json if options.json else print_analyses)(result)


def print_analyses(result: dict[str, Any]) -> None:
    print("{engine}, {nodes:,} nodes a position".format(**result["analyst"]))
    for number, game in enumerate(result["games"], 1):
        turn = game["turning_point"]
        print(
            f"\nGame {number}: {game['result']}" + (f", turned at {turn['move']}" if turn else "")
        )
        white, black = (_figures(game[side]) for side in ("white", "black"))
        print_table(
            ["", game["white"]["name"], game["black"]["name"]],
            [[name, white[name], black[name]] for name in white],
        )
    if totals := result.get("totals"):
        _print_totals(totals)


def _print_totals(totals: dict[str, Any]) -> None:
    parts = {"all": totals} | totals["by_phase"] | totals["by_color"]
    counts = ("inaccuracies", "mistakes", "blunders", "material_given_away")
    games = f"{totals['games']:,} game{'s' * (totals['games'] != 1)}"
    intervals = "" if totals["accuracy_low"] is None else ", with 95% intervals"
    print(f"\nTotals of {totals['player'] or 'both sides'} over {games}{intervals}")
    print_table(
        ["", "moves", "accuracy", "centipawn loss", "blunder rate", *counts[:3], "material"],
        [
            [
                name,
                f"{part['moves']:,}",
                interval(part, "accuracy", ".0f"),
                interval(part, "centipawn_loss", ".0f"),
                interval(part, "blunder_rate", ".1%"),
                *(part[count] for count in counts),
            ]
            for name, part in parts.items()
        ],
    )


def _figures(side: dict[str, Any]) -> dict[str, str]:
    phases = {f"  {phase}": value for phase, value in side["accuracy_by_phase"].items()}
    others = ("centipawn_loss", "inaccuracies", "mistakes", "blunders", "material_given_away")
    figures = {"accuracy": side["accuracy"], **phases}
    figures |= {name.replace("_", " "): side[name] for name in others}
    return {name: "-" if value is None else f"{value:.0f}" for name, value in figures.items()}
