"""`chessexp status`"""

from pathlib import Path

from chessexp.cli.flags import Json
from chessexp.formatting import print_json


def status(folder: Path, /, *, json: Json = False) -> None:
    """List the jobs of a study, with their state and log.

    example: chessexp status outputs/winner_only

    :param folder: a study's folder, or a run's
    """
    from chessexp.studies.sweeping.status import format_status, study_status

    jobs = study_status(folder)
    if json:
        print_json({"jobs": jobs})
    else:
        print(format_status(jobs))
