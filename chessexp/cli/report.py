"""`chessexp report`: what won a study."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from chessexp.cli.options import CommandParser, print_json
from chessexp.cli.player_options import print_table
from chessexp.errors import ChessexpError


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("report", example="chessexp report outputs/winner_only")
    parser.add_argument("folder", type=Path, help="the folder of a sweep, of train -m, or of runs")
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="[FACTOR=]LEVEL",
        help="compare with this level instead of the study's baseline; may be repeated",
    )
    parser.add_argument(
        "--primary",
        metavar="METRIC",
        help="name the best by this measure instead of the study's primary one",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="where the HTML, Markdown, LaTeX, CSV, JSON and figures go (default: FOLDER/report)",
    )
    options = parser.parse_args(arguments)

    from chessexp.studies.reporting import tables
    from chessexp.studies.reporting.answer import answer
    from chessexp.studies.reporting.report import build_report
    from chessexp.studies.reporting.report_files import cautions, write_report
    from chessexp.studies.study_runs import read_study

    study = read_study(options.folder.expanduser())
    if options.primary:
        choices = ", ".join(study.metrics)
        study = replace(study, primary=options.primary)
        if study.deciding_metric != options.primary:
            raise ChessexpError(f"No run has the measure {options.primary}. Choices: {choices}.")
    report = build_report(study, options.baseline)
    page = write_report(study, report, (options.output or options.folder / "report").expanduser())
    if options.json:
        print_json(report)
    else:
        for sentence in filter(None, [report["question"], *answer(report)]):
            print(_printable(sentence))
        print()
        results = tables.results_table(report)
        print_table(results.headings, results.rows)
        for contrast in tables.contrasts(report):
            print("\n" + _printable(f"{contrast.title}. {tables.finding(contrast)}"))
    for caution in cautions(report):
        print(f"warning: {_printable(caution)}", file=sys.stderr)
    print(f"wrote {page}, with the other formats beside it", file=sys.stderr)


def _printable(text: str) -> str:
    """Names come from users' files, and must not be able to steer the terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))
