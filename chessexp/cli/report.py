"""`chessexp report`"""

from pathlib import Path

from chessexp.cli.flags import Json, Overwrite
from chessexp.formatting import format_table, print_json


def report(
    folder: Path,
    /,
    *others: Path,
    baseline: list[str] | None = None,
    primary: str | None = None,
    output: Path | None = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Say what won a study, with intervals.

    example: chessexp report outputs/winner_only

    :param folder: the folder of a sweep, of train -m, or of runs
    :param others: further studies with the same test, to compare with it
    :param baseline: [FACTOR=]LEVEL to compare with, instead of the study's; may be repeated
    :param primary: name the best by this metric instead of the study's primary one
    :param output: the folder for the page, tables and figures (default: FOLDER/report)
    """
    from chessexp.studies.reporting import report_files, tables
    from chessexp.studies.reporting.names import printable

    found = report_files.report(
        folder,
        *others,
        baseline=baseline or (),
        primary=primary,
        output=output,
        overwrite=overwrite,
    )
    if json:
        print_json(found)
        return
    for sentence in filter(None, [found["question"], *found["answer"]]):
        print(printable(sentence))
    print()
    results = tables.results_table(found)
    print(format_table(results.headings, results.rows))
    if tables.PAIRED in results.note:
        print(tables.PAIRED.strip())
    for contrast in tables.contrasts(found):
        print("\n" + printable(f"{contrast.title}. {tables.finding(contrast)}"))
