"""`chessexp collapse`"""

from collections.abc import Sequence
from typing import Any

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import (
    add_games_options,
    add_player_options,
    interval,
    open_player,
    print_table,
    show_progress,
)


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("collapse", example="chessexp collapse pretrained --games test.pgn.zst")
    add_player_options(parser)
    add_games_options(parser, max_games=1000)
    parser.add_argument(
        "--positions",
        type=integer(1, 100_000),
        default=100,
        metavar="N",
        help="for each of ahead, level and behind (default: 100)",
    )
    parser.add_argument(
        "--nodes",
        type=integer(1),
        default=20_000,
        metavar="N",
        help="Stockfish's search in each position (default: 20000)",
    )
    options = parser.parse_args(arguments)

    from chessexp.caching import user_cache
    from chessexp.evaluation.analysis.analyst import Analyst
    from chessexp.evaluation.collapse import choose_probes, measure_collapse

    progress = show_progress()
    with (
        Analyst(options.nodes, cache=user_cache("analysis")) as analyst,
        open_player(options) as player,
    ):
        probes = choose_probes(
            options.games,
            analyst,
            per_standing=options.positions,
            seed=options.seed,
            max_games=options.max_games,
            split=options.split,
            progress=progress,
        )
        result = measure_collapse(player, probes, analyst, progress=progress)
    (print_json if options.json else print_collapse)(result.to_json())


def print_collapse(result: dict[str, Any]) -> None:
    print("What a move of {name} loses".format(**result["player"]), end=", ")
    print("by {engine} at {nodes:,} nodes".format(**result["analyst"]))
    for measure, form in (("centipawns", ".0f"), ("material", ".2f")):
        print()
        print_table(
            [measure, "positions", "player", "human", "player - human"],
            [
                [
                    standing,
                    result[standing]["positions"],
                    interval(result[standing], f"player_{measure}", form),
                    interval(result[standing], f"human_{measure}", form),
                    interval(result[standing], f"excess_{measure}", f"+{form}"),
                ]
                for standing in ("ahead", "level", "behind")
            ],
        )
