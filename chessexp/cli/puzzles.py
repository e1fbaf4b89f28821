"""`chessexp puzzles`"""

import sys
from collections.abc import Sequence
from itertools import islice
from typing import Any

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import (
    add_player_options,
    interval,
    open_player,
    print_table,
    show_progress,
)


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser(
        "puzzles",
        example="chessexp puzzles pretrained --file lichess_db_puzzle.csv.zst --max-puzzles 2000",
    )
    add_player_options(parser)
    parser.add_argument(
        "--file", required=True, help="Lichess's puzzle CSV or an EPD suite, plain or compressed"
    )
    parser.add_argument(
        "--max-puzzles", type=integer(1, sys.maxsize), metavar="N", help="only the first N puzzles"
    )
    options = parser.parse_args(arguments)

    from chessexp.evaluation.puzzles.puzzle_file import read_puzzles
    from chessexp.evaluation.puzzles.solving import solve_puzzles

    puzzles = islice(read_puzzles(options.file), options.max_puzzles)
    with open_player(options) as player:
        result = solve_puzzles(player, puzzles, progress=show_progress()).to_json()
    (print_json if options.json else print_puzzles)(result)


def print_puzzles(result: dict[str, Any]) -> None:
    rating = interval(result, "rating", ".0f") if result["bands"] else "none, as the file has none"
    print(f"{result['player']['name']}: puzzle rating {rating}\n")
    print_table(
        ["rating", "puzzles", "solved", "share"],
        [
            [name, band["puzzles"], band["solved"], interval(band, "rate", ".1%")]
            for name, band in {**result["bands"], "all": result}.items()
        ],
    )
