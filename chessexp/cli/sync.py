"""`chessexp sync`"""

from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.options import CommandParser, print_json


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("sync", example="chessexp sync outputs/winner_only")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a study's folder, or a run's")
    parser.add_argument("--dry-run", action="store_true", help="list what would be uploaded")
    options = parser.parse_args(arguments)
    from chessexp.training.tracking.syncing import sync, unsynced_parts

    parts = unsynced_parts(options.folder)
    if parts and not options.dry_run:
        sync(parts)
    if options.json:
        print_json({"records": [str(part) for part in parts], "uploaded": not options.dry_run})
    else:
        verb = "to upload" if options.dry_run else "uploaded"
        print(*parts, f"{len(parts)} records {verb}.", sep="\n")
