"""`chessexp inspect`: what a prepared folder holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chessexp.cli.options import CommandParser, integer, names, print_json
from chessexp.cli.player_options import print_table

BAR_WIDTH = 40


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("inspect", example="chessexp inspect outputs/data/masters --rows 5")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder that prepare wrote")
    parser.add_argument(
        "--rows", type=integer(0, 1000), default=3, help="how many rows to decode (default: 3)"
    )
    parser.add_argument(
        "--by",
        type=names,
        action="extend",
        default=[],
        metavar="COLUMN",
        help="also count the positions by this column, or by several: pieces,clock",
    )
    options = parser.parse_args(arguments)

    from chessexp.datamodules.loading.inspection import inspect_folder

    found = inspect_folder(options.folder, rows=options.rows, by=options.by)
    (print_json if options.json else _print)(found)


def _print(found: Mapping[str, Any]) -> None:
    duplicates = f"{found['duplicate_rate']:.1%}"
    known = ", ".join(f"{column} {share:.0%}" for column, share in found["known"].items())
    print_table(
        ["source", ", ".join(found["source"])],
        [
            ["games", f"{found['games_kept']:,} kept of {found['games_read']:,}"],
            *(["skipped", f"{count:,} {reason}"] for reason, count in found["skipped"].items()),
            ["positions", f"{found['positions']:,} in {found['bytes'] / 1e6:,.1f} MB"],
            [
                "duplicates",
                f"about {duplicates}" if found["duplicate_rate_is_estimate"] else duplicates,
            ],
            ["known", known],
            *(
                [split, f"{size['positions']:,} positions of {size['games']:,} games"]
                for split, size in found["splits"].items()
            ),
        ],
    )
    ratings = found["ratings"]
    _print_shares("result", "games", found["results"])
    _print_shares("phase", "positions", found["phases"])
    _print_shares("mover's rating", "positions", ratings["bands"] | {"unknown": ratings["unknown"]})
    for column, counts in found["slices"].items():
        _print_shares(column, "positions", counts)
    for row in found["rows"]:
        about = [(key, row[key]) for key in ("player", "elo", "opponent_elo", "outcome", "clock")]
        described = ", ".join(f"{key} {value}" for key, value in about if value is not None)
        print()
        print_table(
            ["position", row["fen"]],
            [["tokens", row["tokens"]], ["move", f"{row['san']} at ply {row['ply']}. {described}"]],
        )


def _print_shares(title: str, unit: str, counts: Mapping[str, int]) -> None:
    total = sum(counts.values())
    rows = [
        [name, f"{count:>11,}", f"{count / total:6.1%}", "#" * round(BAR_WIDTH * count / total)]
        for name, count in counts.items()
        if count
    ]
    print()
    print_table([f"{title:14}", f"{unit:>11}", "", ""], rows)
