"""`chessexp openings`"""

import sys
from collections.abc import Sequence
from typing import Any

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import add_player_options, interval, open_player, print_table


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("openings", example="chessexp openings pretrained --book games.pgn")
    add_player_options(parser)
    books = parser.add_mutually_exclusive_group()
    books.add_argument(
        "--book",
        metavar="FILE",
        help="a Polyglot .bin, PGN or a prepared folder (default: the embedded games)",
    )
    books.add_argument(
        "--explorer",
        choices=["lichess", "masters"],
        help="use Lichess's opening explorer as the book; needs LICHESS_TOKEN",
    )
    parser.add_argument(
        "--max-games",
        type=integer(1, sys.maxsize),
        metavar="N",
        help="build the book from the first N games of --book (default: all)",
    )
    parser.add_argument(
        "--lines",
        type=integer(0, 1000),
        default=10,
        metavar="N",
        help="popular lines to play besides the main one, with each colour (default: 10)",
    )
    parser.add_argument(
        "--positions",
        type=integer(1, 100_000),
        default=200,
        metavar="N",
        help="size of the fixed set of book positions (default: 200)",
    )
    options = parser.parse_args(arguments)
    if options.max_games and options.book is None:
        parser.error("--max-games needs --book")

    from chessexp.evaluation.openings.books import open_book
    from chessexp.evaluation.openings.polyglot import is_polyglot
    from chessexp.evaluation.openings.ranks import rank_openings

    if options.max_games and is_polyglot(options.book):
        parser.error("--max-games needs games, and a Polyglot book holds none")

    with open_player(options) as player:
        book = open_book(options.book, explorer=options.explorer, max_games=options.max_games)
        ranks = rank_openings(player, book, lines=options.lines, positions=options.positions)
    (print_json if options.json else print_openings)(ranks.to_json())


def print_openings(result: dict[str, Any]) -> None:
    print(f"{result['player']['name']} against the book of {result['book']}\n")
    rows = []
    for line in result["lines"]:
        answers = [f"{answer['san']}({answer['rank'] or 'out'})" for answer in line["answers"]]
        rows.append([line["opening"] or "main line", line["color"], " ".join(answers)])
    print_table(["from", "as", "answers (rank)"], rows)
    print(f"\nmean rank: {interval(result, 'mean_rank', '.2f')}")
    print(f"answers in book, per line: {interval(result, 'book_depth', '.1f')}")
    top1 = interval(result, "book_top1", ".1%")
    print(f"most popular move in {result['book_positions']} fixed positions: {top1}")
