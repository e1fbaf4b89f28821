"""`chessexp judge`: judge a study's finished runs, without retraining."""

import sys
from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.options import CommandParser, print_json
from chessexp.errors import ChessexpError


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser(
        "judge",
        example="chessexp judge outputs/winner_only judge.opponent=stockfish:3",
    )
    parser.add_argument("folder", type=Path, help="the folder of a sweep, of train -m, or of a run")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="judge.KEY=VALUE",
        help="changes to the settings that each run last had; the keys are stages, games, "
        "max_games, skip_plies, by, book, book_games, opening_lines, opponent, match_games, "
        "time_control, collapse_positions, collapse_nodes, puzzles, max_puzzles, play_for, "
        "device and seed",
    )
    options = parser.parse_intermixed_args(arguments)

    from chessexp.evaluation.judging.examiner import judge_study
    from chessexp.evaluation.judging.judge_settings import read_overrides
    from chessexp.studies.study_runs import read_study

    changes = read_overrides(options.overrides)
    study = read_study(options.folder.expanduser())
    outcomes = judge_study(study, changes)
    if options.json:
        print_json({"runs": outcomes, "missing": study.missing})
    for run in study.missing:
        print(f"warning: {run['name']} was not judged: {run['reason']}", file=sys.stderr)
    if errors := [outcome["error"] for outcome in outcomes if outcome["error"]]:
        raise ChessexpError(f"{len(errors)} of {len(outcomes)} runs are not judged. {errors[0]}")
    fresh = sum(bool(outcome["judged"]) for outcome in outcomes)
    print(
        f"Judged {fresh} runs; {len(outcomes) - fresh} were up to date. "
        "`chessexp report` compares them.",
        file=sys.stderr,
    )
