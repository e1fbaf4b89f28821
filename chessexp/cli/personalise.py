"""`chessexp personalise`"""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.person_option import add_latest_games_options, add_person_option
from chessexp.cli.player_options import print_table, show_progress
from chessexp.notation.ratings import MAX_RATING


def main(arguments: Sequence[str]) -> None:
    example = "chessexp personalise export.pgn --player alice --output alice-model"
    parser = CommandParser("personalise", example=example)
    add_person_option(parser, "whom to imitate", required=True)
    parser.add_argument("--output", required=True, metavar="DIR", help="becomes a PLAYER")
    add_latest_games_options(parser, "use only the latest N games (default: 1000)")
    parser.add_argument(
        "--held-out",
        type=integer(1),
        metavar="N",
        help="measure on the latest N games (default: a fifth, from 5 to 100)",
    )
    parser.add_argument(
        "--rating", type=integer(1, MAX_RATING), help="to remember (default: from the Elo tags)"
    )
    parser.add_argument(
        "--passes", type=integer(1), default=2, metavar="N", help="at most (default: 2)"
    )
    parser.add_argument("--seed", type=integer(0), default=1, help="of the training (default: 1)")
    parser.add_argument("--overwrite", action="store_true", help="replace another model in DIR")
    options = vars(parser.parse_args(arguments))

    from chessexp.training.personal.personalising import personalise

    show = print_json if options.pop("json") else print_report
    given = {key: value for key, value in options.items() if value is not None}
    show(personalise(name=given.pop("person"), progress=show_progress(), **given))


def print_report(report: dict[str, Any]) -> None:
    gain = "{:+.1f} points ({:+.1f} to {:+.1f})".format(
        *(100 * report[key] for key in ("gain", "low", "high"))
    )
    print("Move matching on the held-out games, every ply counted, with a 95% interval\n")
    print_table(
        ["player", "games", "moves", "before", "after", "gain"],
        [
            [
                *(report[key] for key in ("player", "games_held_out", "positions")),
                *(f"{report[key]:.1%}" for key in ("before", "after")),
                gain,
            ]
        ],
    )
    print("", *_notes(report), sep="\n")
    print(f"To play it: chessexp play {shlex.quote(report['output'])}")


def _notes(report: dict[str, Any]) -> Iterator[str]:
    if not report["detectable"]:
        yield "The gain is not detectable: its interval includes 0. More games would narrow it."
    elif report["gain"] < 0:
        yield "It matches fewer of these moves than the model that it started from."
    if report["passes"]:
        yield (
            f"It learnt from {report['games_taught']} games in {report['passes']:.1f} passes, and "
            f"{report['games_to_stop_by']} others told when to stop."
        )
    else:
        yield "Fine-tuning did not help, so the weights are unchanged."
    rating = f" and a rating of {report['rating']}" if report["rating"] else ""
    yield f"It remembers {report['repertoire_positions']:,} opening positions{rating}."
    if not rating:
        yield "The games give no rating. `chessexp rating` estimates one, and --rating sets it."
    if report["duplicates"]:
        yield f"Duplicate games left out: {report['duplicates']:,}."
    if report["games_left_out"]:
        yield f"Older games left out: {report['games_left_out']:,}. --max-games takes more."
    if not report["dated"]:
        yield "No dates tell which games are the latest, so their order did; see --newest-first."
