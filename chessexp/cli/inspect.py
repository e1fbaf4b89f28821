"""`chessexp inspect`: what a prepared folder holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from chessexp.cli.flags import Json, between
from chessexp.formatting import format_table, print_json

BAR_WIDTH = 40


def inspect(
    folder: Path,
    /,
    *,
    rows: Annotated[int, between(0, 1000)] = 3,
    by: tuple[str, ...] = (),
    json: Json = False,
) -> None:
    """Describe a prepared folder.

    example: chessexp inspect shards --rows 5

    :param folder: a folder that prepare wrote
    :param rows: how many rows to decode
    :param by: also count the positions by this column, or by several: pieces,clock
    """
    from chessexp.datamodules.loading.inspection import inspect_folder

    columns = [name.strip() for names in by for name in names.split(",")]
    found = inspect_folder(folder, rows=rows, by=columns)
    (print_json if json else _print)(found)


def _print(found: Mapping[str, Any]) -> None:
    duplicates = f"{found['duplicate_rate']:.1%}"
    known = ", ".join(f"{column} {share:.0%}" for column, share in found["known"].items())
    table = format_table(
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
    print(table)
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
        table = format_table(
            ["position", row["fen"]],
            [["tokens", row["tokens"]], ["move", f"{row['san']} at ply {row['ply']}. {described}"]],
        )
        print(table)


def _print_shares(title: str, unit: str, counts: Mapping[str, int]) -> None:
    total = sum(counts.values())
    rows = [
        [name, f"{count:>11,}", f"{count / total:6.1%}", "#" * round(BAR_WIDTH * count / total)]
        for name, count in counts.items()
        if count
    ]
    print()
    print(format_table([f"{title:14}", f"{unit:>11}", "", ""], rows))
