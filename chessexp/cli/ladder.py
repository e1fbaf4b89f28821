"""`chessexp ladder`"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from chessexp.cli.match import print_match
from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import add_player_options, open_player, output_file, show_progress

if TYPE_CHECKING:
    from chessexp.evaluation.matches.playing import Match


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("ladder", example="chessexp ladder pretrained --games 40")
    add_player_options(parser)
    parser.add_argument(
        "--games", type=integer(1, 5000), default=20, metavar="N", help="a level (default: 20)"
    )
    for flag, default in (("first", 1), ("last", 8)):
        parser.add_argument(
            f"--{flag}",
            type=integer(1, 8),
            default=default,
            metavar="LEVEL",
            help=f"the {flag} level to play (default: {default})",
        )
    parser.add_argument("--pgn", type=output_file, metavar="FILE", help="write the games here")
    options = parser.parse_args(arguments)

    from chessexp.evaluation.matches.ladder import climb_ladder

    def announce(match: Match) -> None:
        with redirect_stdout(sys.stderr if options.json else sys.stdout):
            print_match(match.to_json())

    with open_player(options) as player:
        result = climb_ladder(
            player,
            options.games,
            first=options.first,
            last=options.last,
            seed=options.seed,
            engine_timeout=options.engine_timeout,
            pgn=options.pgn,
            progress=show_progress(),
            on_match=announce,
        ).to_json()
    if options.json:
        print_json(result)
        return
    stop = result["stopped_at"]
    print(f"\nStopped at level {stop}." if stop else "\nBeat every level that it played.")
    print(f"Highest level beaten beyond doubt: {result['highest_clearly_beaten'] or 'none'}.")
