"""`chessexp status`"""

from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.options import CommandParser, print_json


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("status", example="chessexp status outputs/winner_only")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a study's folder, or a run's")
    options = parser.parse_args(arguments)
    from chessexp.studies.sweeping.status import format_status, study_status

    jobs = study_status(options.folder)
    if options.json:
        print_json({"jobs": jobs})
    else:
        print(format_status(jobs))
