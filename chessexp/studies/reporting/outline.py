"""What the report shows, in reading order. Each format lays out the same sections."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chessexp.studies.reporting import detail_tables as details
from chessexp.studies.reporting import report_tables as tables
from chessexp.studies.reporting.answer import rivals_table
from chessexp.studies.reporting.figures import factors, intervals
from chessexp.studies.reporting.figures.canvas import Drawing, styled
from chessexp.studies.reporting.learning_curves import curve_drawings
from chessexp.studies.reporting.names import Names
from chessexp.studies.reporting.report import Report, configurations
from chessexp.studies.reporting.report_tables import Table
from chessexp.studies.study_runs import DIVERGED, Study

MOST_GROUPS_IN_SIGHT = 3


class Section(NamedTuple):
    title: str
    drawings: Sequence[Drawing] = ()
    tables: Sequence[Table] = ()
    folded: Sequence[Table] = ()  # a page shows them on request
    notes: Sequence[str] = ()
    findings: Sequence[tuple[str, str]] = ()  # a comparison's title, and what it showed


def cautions(report: Report) -> list[str]:
    unfinished = [run for run in report["missing"] if run["reason"] != DIVERGED]
    missing = "; ".join(f"{run['name']} ({run['reason']})" for run in unfinished)
    warnings = map(Names(report).in_text, report["warnings"])
    return [*([f"Missing runs: {missing}."] if missing else []), *warnings]


def outline(study: Study, report: Report) -> list[Section]:
    findings = [(found.title, tables.finding(found)) for found in tables.contrasts(report)]
    labels = Names(report).configurations
    with styled():
        sections = [
            _section(
                "Results",
                [*intervals.ranking(report), *factors.landscapes(study, report)],
                [tables.results_table(report), details.search_table(report)],
                [
                    rivals_table(report),
                    tables.more_results_table(report),
                    tables.runs_table(report),
                ],
                map(Names(report).in_text, report["judging"]),
            ),
            _section(
                "Effects",
                intervals.effects(report),
                [details.interactions_table(report)],
                [tables.effects_table(report), tables.effects_table(report, more=True)],
                [tables.METHOD],
            )._replace(findings=findings),
            _section("Scaling", factors.scaling(report), [], [details.scaling_table(report)]),
            _section("Slices", intervals.slices(report), [], details.slice_tables(report)),
            _section(
                "Learning curves", curve_drawings(configurations(study), labels, study.diverged)
            ),
        ]
    return _with_distinct_files([s for s in sections if s.drawings or s.tables or s.folded])


def _section(
    title: str,
    drawings: Iterable[Drawing],
    shown: Iterable[Table] = (),
    folded: Iterable[Table] = (),
    notes: Iterable[str] = (),
) -> Section:
    filled = [table for table in shown if table.rows]
    long = [t for t in filled if t.grouped and len({r[0] for r in t.rows}) > MOST_GROUPS_IN_SIGHT]
    in_sight = [table for table in filled if table not in long]
    hidden = long + [table for table in folded if table.rows]
    return Section(title, list(drawings), in_sight, hidden, list(notes))


def _with_distinct_files(sections: Sequence[Section]) -> list[Section]:
    """Two metrics' names may differ only in what a file's name cannot hold."""
    taken: list[str] = []

    def renamed(drawing: Drawing) -> Drawing:
        taken.append(drawing.name)
        count = taken.count(drawing.name)
        return drawing._replace(name=f"{drawing.name}--{count}") if count > 1 else drawing

    return [section._replace(drawings=list(map(renamed, section.drawings))) for section in sections]
