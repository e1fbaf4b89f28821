"""`chessexp evaluate`"""

from collections.abc import Sequence
from typing import Any

from chessexp.cli.options import CommandParser, integer, names, print_json
from chessexp.cli.person_option import add_person_option
from chessexp.cli.player_options import (
    add_games_options,
    add_player_options,
    interval,
    open_player,
    print_table,
    show_progress,
)


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("evaluate", example="chessexp evaluate pretrained --games test.pgn.zst")
    add_player_options(parser, temperature=False)
    add_games_options(parser, max_games=None)
    add_person_option(parser, "score only this person's moves")
    parser.add_argument(
        "--skip-plies",
        type=integer(0),
        default=10,
        metavar="N",
        help="opening plies of each game that are not scored (default: 10)",
    )
    parser.add_argument(
        "--min-clock",
        type=integer(0),
        metavar="SECONDS",
        help="end each game where a clock first shows less; 30 counts as Maia-3's figures do",
    )
    parser.add_argument(
        "--hide-ratings", action="store_true", help="do not tell the player the games' ratings"
    )
    parser.add_argument(
        "--hide-clocks", action="store_true", help="do not tell the player the games' clocks"
    )
    parser.add_argument(
        "--by",
        action="extend",
        type=names,
        default=[],
        metavar="COLUMN",
        help="also slice by this column of `chessexp list`; repeat it, or write clock,material",
    )
    options = parser.parse_args(arguments)

    from chessexp.evaluation.move_matching import match_moves

    with open_player(options) as player:
        result = match_moves(
            player,
            options.games,
            skip_plies=options.skip_plies,
            max_games=options.max_games,
            split=options.split,
            use_ratings=not options.hide_ratings,
            use_clocks=not options.hide_clocks,
            by=options.by,
            min_clock=options.min_clock,
            person=options.person,
            progress=show_progress(),
        ).to_json()
    (print_json if options.json else print_matching)(result)


def print_matching(result: dict[str, Any]) -> None:
    slices = {"all": result} | {
        f"{kind}: {value}": summary
        for kind, values in result["slices"].items()
        for value, summary in values.items()
    }
    whose = f"the moves of {result['person']} in " if "person" in result else ""
    print(f"{result['player']['name']} on {whose}{result['games']:,} games, with 95% intervals\n")
    print_table(
        ["", "positions", "top-1", "top-3", "log loss"],
        [
            [
                name,
                f"{summary['positions']:,}",
                interval(summary, "top1", ".1%"),
                interval(summary, "top3", ".1%"),
                interval(summary, "log_loss", ".3f"),
            ]
            for name, summary in slices.items()
        ],
    )
    print()
    print_table(
        ["style", "player", "humans"],
        [
            [habit, interval(rates, "player", ".1%"), interval(rates, "human", ".1%")]
            for habit, rates in result["style"].items()
        ],
    )
    if times := result.get("think_time"):
        print()
        print_table(
            ["thinking time", "positions", "player", "baseline", "gain"],
            [
                [
                    "Pearson's r",
                    f"{times['positions']:,}",
                    *(interval(times, name, ".3f") for name in ("correlation", "baseline", "gain")),
                ]
            ],
        )
