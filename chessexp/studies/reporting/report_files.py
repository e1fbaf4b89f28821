"""The report as HTML, Markdown, LaTeX, CSV, JSON and figures. Names stay text in every one."""

import base64
import csv
import io
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from chessexp.files import atomic_path, write_json, write_text
from chessexp.studies.reporting import figures, tables
from chessexp.studies.reporting.answer import answer, rivals_table
from chessexp.studies.reporting.canvas import Drawing, styled
from chessexp.studies.reporting.learning_curves import curve_drawings
from chessexp.studies.reporting.names import Names
from chessexp.studies.reporting.report import Report, configurations
from chessexp.studies.reporting.tables import Table
from chessexp.studies.study_runs import DIVERGED, Study

CSV_FILES = (
    *("runs", "configurations", "comparisons", "interactions"),
    *("effects_by_level", "slices", "slice_means"),
)
FIGURE_LIST = ".figures"
MOST_GROUPS_IN_SIGHT = 3
ROWS_ON_A_PAGE, COLUMNS_ON_A_PAGE = 36, 6
_LATEX = {
    **{symbol: f"\\{symbol}" for symbol in "#$%&_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # each means something right after a \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "–": "--",
}


class Section(NamedTuple):
    title: str
    drawings: Sequence[Drawing] = ()
    tables: Sequence[Table] = ()
    folded: Sequence[Table] = ()  # a page shows them on request
    notes: Sequence[str] = ()
    findings: Sequence[tuple[str, str]] = ()  # a comparison's title, and what it showed


def write_report(study: Study, report: Report, folder: Path) -> Path:
    """Write every format into the folder, and return the path of the page."""
    sections = outline(study, report)
    _write_figures([drawing for section in sections for drawing in section.drawings], folder)
    for part in CSV_FILES:
        write_text(folder / f"{part}.csv", _csv(report[part]))
    write_json(folder / "report.json", report)
    write_text(folder / "report.md", markdown(report, sections))
    write_text(folder / "report.tex", latex(report, sections))
    write_text(folder / "report.html", _html(report, sections))
    return folder / "report.html"


def _write_figures(drawings: Sequence[Drawing], folder: Path) -> None:
    """Also remove the figures of an earlier report that this one lacks, and nothing else."""
    files = {f"{drawing.name}.svg": drawing.svg.encode() for drawing in drawings}
    files |= {f"{drawing.name}.pdf": drawing.pdf for drawing in drawings}
    listed = folder / FIGURE_LIST
    stale = set(listed.read_text(errors="replace").split()) - set(files) if listed.exists() else ()
    for path in folder.glob("*"):
        if path.name in stale:
            path.unlink()
    write_text(listed, "\n".join(files))
    for name, content in files.items():
        with atomic_path(folder / name) as partial:
            partial.write_bytes(content)


def _html(report: Report, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    environment.filters["tied"] = lambda text: re.sub(" (?=[↑↓])", "\N{NO-BREAK SPACE}", text)
    return environment.get_template("report.html").render(
        report=report, answer=answer(report), cautions=cautions(report), sections=sections
    )


def _csv(rows: Sequence[Mapping[str, Any]]) -> str:
    flat = [_flattened(row) for row in rows]
    columns = list(dict.fromkeys(column for row in flat for column in row))
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_never_a_formula, columns))
    writer.writerows([_never_a_formula(row.get(column)) for column in columns] for row in flat)
    return file.getvalue()


def _flattened(row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, "" if key == "metrics" else f"{prefix}{key}.")
        else:
            flat[prefix + key] = _joined(value) if isinstance(value, list) else value
    return flat


def _joined(values: Sequence[Any]) -> str:
    separator = "; " if any(isinstance(value, str) for value in values) else " "
    return separator.join(map(str, values))


def _never_a_formula(cell: Any) -> Any:
    """Mark as text what a spreadsheet would otherwise run."""
    risky = isinstance(cell, str) and re.match(r"\s*[=+@-](?![\d.]+$)", cell)
    return f"'{cell}" if risky else cell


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
                [*figures.ranking(report), *figures.landscapes(study, report)],
                [tables.results_table(report), tables.search_table(report)],
                [
                    rivals_table(report),
                    tables.more_results_table(report),
                    tables.runs_table(report),
                ],
                map(Names(report).in_text, report["judging"]),
            ),
            _section(
                "Effects",
                figures.effects(report),
                [tables.interactions_table(report)],
                [tables.effects_table(report), tables.effects_table(report, more=True)],
                [tables.METHOD],
            )._replace(findings=findings),
            _section("Scaling", figures.scaling(report), [], [tables.scaling_table(report)]),
            _section("Slices", figures.slices(report), [], tables.slice_tables(report)),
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


def markdown(report: Report, sections: Sequence[Section]) -> str:
    def text(value: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(value.split()))

    def table(shown: Table) -> str:
        rule = ["---" if i in shown.text_columns else "---:" for i in range(len(shown.headings))]
        rows = _without_repeats(shown)
        lines = [map(text, shown.headings), rule, *(map(text, row) for row in rows)]
        body = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return f"**{text(shown.title)}.** {text(shown.note)}\n\n{body}"

    blocks = [
        f"# {text(report['study'])}",
        text(report["question"]),
        text(" ".join(answer(report))),
        *(f"> **Warning.** {text(caution)}" for caution in cautions(report)),
    ]
    for section in sections:
        blocks += [
            f"## {section.title}",
            "\n".join(f"- **{text(title)}.** {text(said)}" for title, said in section.findings),
            *(f"![{text(drawing.title)}]({drawing.name}.svg)" for drawing in section.drawings),
            *map(table, [*section.tables, *section.folded]),
            *map(text, section.notes),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(report: Report, sections: Sequence[Section]) -> str:
    lines = [r"% For \input. Needs \usepackage{adjustbox,booktabs}."]
    for section in sections:
        for table in [*section.tables, *section.folded]:
            caption = [f"{report['study']}: {table.title[0].lower()}{table.title[1:]}.", table.note]
            if table.title == "Results":  # the table most likely to be copied out alone
                caption += [*answer(report), *cautions(report)]
            if table.title != "Every run":
                for index, piece in enumerate(_pieces(table)):
                    lines += _latex_table(
                        piece, f"{caption[0]} Continued." if index else " ".join(caption)
                    )
    return "\n".join(lines) + "\n"


def _pieces(table: Table) -> Iterator[Table]:
    """Cut a table into parts that fit a page, each with the first column."""
    others = range(1, len(table.headings))
    width = math.ceil(len(others) / math.ceil(len(others) / (COLUMNS_ON_A_PAGE - 1) or 1)) or 1
    for first in range(0, len(others) or 1, width):
        kept = [0, *others[first : first + width]]
        for top in range(0, len(table.rows), ROWS_ON_A_PAGE):
            yield table._replace(
                headings=[table.headings[i] for i in kept],
                rows=[[row[i] for i in kept] for row in table.rows[top : top + ROWS_ON_A_PAGE]],
                text_columns=tuple(n for n, i in enumerate(kept) if i in table.text_columns),
            )


def _latex_table(table: Table, caption: str) -> Iterator[str]:
    def text(value: str) -> str:
        printable = "".join(filter(str.isprintable, " ".join(value.split())))
        return re.sub(r"(?<![\w-])-(?=\d)", "$-$", printable.translate(str.maketrans(_LATEX)))

    def row(cells: Sequence[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    def stacked(heading: str) -> str:
        """Break a long heading, so that the table need not shrink to make room for it."""
        lines = map(text, textwrap.wrap(heading, 14, break_long_words=False))
        return r"\shortstack[r]{" + r"\strut\\".join(lines) + r"\strut}"

    skipped = int(table.grouped)  # a group's name gets a line of its own
    shown = range(skipped, len(table.headings))
    columns = "".join("rl"[i in table.text_columns] for i in shown)
    yield r"\begin{table}[htbp]\centering"
    yield rf"\caption{{{text(caption)}}}"
    yield r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.75\textheight}"
    yield rf"\begin{{tabular}}{{{columns}}}\toprule"
    yield " & ".join(stacked(table.headings[i]) for i in shown) + r" \\ \midrule"
    for cells in _without_repeats(table):
        if table.grouped and cells[0]:
            yield rf"\multicolumn{{{len(shown)}}}{{l}}{{\textbf{{{text(cells[0])}}}}} \\"
        yield row(cells[skipped:])
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table}")


def _without_repeats(table: Table) -> Iterator[list[str]]:
    for index, cells in enumerate(table.rows):
        repeats = table.grouped and index and cells[0] == table.rows[index - 1][0]
        yield ["", *cells[1:]] if repeats else cells
