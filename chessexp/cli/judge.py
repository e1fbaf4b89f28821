"""`chessexp judge`"""

import logging
from itertools import takewhile
from os.path import expanduser, isdir
from pathlib import Path

from chessexp.cli.flags import Json
from chessexp.errors import ChessexpError
from chessexp.formatting import print_json

log = logging.getLogger(__name__)


def judge(folder: Path, /, *overrides: str, json: Json = False) -> None:
    """Judge the finished runs of a study and its references, without retraining.

    example: chessexp judge outputs/winner_only judge.opponent=stockfish:5

    The keys are stages, games, tests, max_games, include_trained, new_games,
    skip_plies, by, book, book_games, opening_lines, opponent, match_games,
    time_control, collapse_positions, collapse_nodes, puzzles, max_puzzles,
    play_for, device and seed, and measures.NAME.SETTING for any other setting
    of a measure. Further folders may follow the first, to get the same tests.

    :param folder: the folder of a sweep, of train -m, or of a run
    :param overrides: judge.KEY=VALUE, to change the settings that each run last had
    """
    from chessexp.studies.judging import judge_references, judge_study
    from chessexp.studies.study_runs import read_studies

    others = list(map(Path, takewhile(isdir, map(expanduser, overrides))))
    study, overrides = read_studies([folder.expanduser(), *others]), overrides[len(others) :]
    outcomes = judge_study(study, overrides)
    references = judge_references(study, overrides)
    if json:
        print_json({"runs": outcomes, "references": references, "missing": study.missing})
    for run in study.missing:
        log.warning("%s was not judged: %s", run["name"], run["reason"])
    if errors := [outcome["error"] for outcome in outcomes if outcome["error"]]:
        raise ChessexpError(f"{len(errors)} of {len(outcomes)} runs are not judged. {errors[0]}")
    for reference in references:
        if reference["error"]:
            raise ChessexpError(f"The reference {reference['name']}: {reference['error']}")
    fresh = sum(bool(outcome["judged"]) for outcome in outcomes)
    log.info(
        "Judged %d runs; %d were up to date. `chessexp report` compares them.",
        fresh,
        len(outcomes) - fresh,
    )
