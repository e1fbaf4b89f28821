"""The report as HTML, Markdown, LaTeX, CSV, JSON and figures. Names stay text in every one."""

import base64
import csv
import io
import json
import logging
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from chessexp.caching import digest_file
from chessexp.errors import ChessexpError
from chessexp.files import write_text
from chessexp.migrations import report_file_list
from chessexp.outputs import Outputs, Place
from chessexp.studies.reporting import figures, tables
from chessexp.studies.reporting.canvas import Drawing, styled
from chessexp.studies.reporting.comparisons import Report
from chessexp.studies.reporting.learning_curves import curve_drawings
from chessexp.studies.reporting.names import Names, printable
from chessexp.studies.reporting.report import build_report
from chessexp.studies.reporting.tables import Table
from chessexp.studies.reporting.wandb_results import log_report
from chessexp.studies.study_runs import DIVERGED, NOT_JUDGED, Study, read_studies

log = logging.getLogger(__name__)

CSV_FILES = (
    *("runs", "configurations", "comparisons", "interactions"),
    *("effects_by_level", "slices", "slice_means"),
)
TEXT_FILES = (
    *(f"report.{kind}" for kind in ("json", "md", "tex", "html")),
    *(f"{part}.csv" for part in CSV_FILES),
)
WANDB_TABLES = ("comparisons", "configurations", "references")
FILE_LIST = ".figures"  # each line has a file that the last report wrote, and its digest
MOST_GROUPS_IN_SIGHT = 3
ROWS_ON_A_PAGE, COLUMNS_ON_A_PAGE = 36, 6
# Each opens a box that shrinks what is too large, and leaves the rest as it is.
_FIT_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_FIT_HEIGHT = (
    r"\resizebox*{!}{\ifdim\totalheight>.75\textheight.75\textheight\else\totalheight\fi}{%"
)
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
    "†": r"$^\dagger$",
    "`": r"\textasciigrave{}",
}


class Section(NamedTuple):
    title: str
    drawings: Sequence[Drawing] = ()
    tables: Sequence[Table] = ()
    folded: Sequence[Table] = ()  # a page shows them on request
    notes: Sequence[str] = ()
    findings: Sequence[tuple[str, str]] = ()  # a comparison's title, and what it showed


def report(
    folder: Place,
    *others: Place,
    baseline: str | Sequence[str] = (),
    primary: str | None = None,
    output: Place | None = None,
    overwrite: bool = False,
) -> Report:
    """Write a study's report into `output`, by default FOLDER/report, and return its JSON.

    With `others` it compares the studies, by default in A-vs-B/report beside the first.
    """
    study = read_studies([Path(own).expanduser() for own in (folder, *others)])
    if primary:
        choices = ", ".join(study.metrics)
        study = replace(study, primary=primary)
        if study.deciding_metric != primary:
            raise ChessexpError(f"No run has the measure {primary}. Choices: {choices}.")
    built = build_report(study, [baseline] if isinstance(baseline, str) else baseline)
    for mismatch in built["mismatches"] if others else ():
        if built["deciding_metric"] in mismatch["metrics"]:
            raise ChessexpError(f"These studies share no test. {mismatch['message']}")
    page = write_report(study, built, output or study.folder / "report", overwrite=overwrite)
    for caution in cautions(built):
        log.warning("%s", printable(caution))
    log.info("wrote %s, with the other formats beside it", page)
    return built


def write_report(study: Study, report: Report, folder: Place, *, overwrite: bool = False) -> Path:
    """Write every format into the folder, or none if one may not be, and return the page's path."""
    target = _ReportFolder(Path(folder).expanduser(), overwrite)
    target.check(TEXT_FILES)
    sections = outline(study.screened, report)
    texts = {
        "report.json": json.dumps(report, indent=2, allow_nan=False) + "\n",
        "report.md": markdown(report, sections),
        "report.tex": latex(report, sections),
        "report.html": _html(report, sections),
        **{f"{part}.csv": _csv(report[part]) for part in CSV_FILES},
    }
    if report["references"]:
        texts["references.csv"] = _csv(report["references"])
    files = {name: text.encode() for name, text in texts.items()}
    drawings = [drawing for section in sections for drawing in section.drawings]
    for drawing in drawings:
        files |= {f"{drawing.name}.svg": drawing.svg.encode(), f"{drawing.name}.pdf": drawing.pdf}
    target.write(files)
    rows = {part: list(map(_flattened, report[part])) for part in WANDB_TABLES}
    log_report(study, report, rows, drawings)
    return target.folder / "report.html"


class _ReportFolder:
    """Tells an earlier report's files from the user's, also after the folder has moved."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self.outputs = folder, Outputs("report", overwrite=overwrite)
        listing = folder / FILE_LIST
        lines = listing.read_text(errors="replace").splitlines() if listing.is_file() else []
        self.digests = dict(line.partition(" ")[::2] for line in lines)
        if not any(self.digests.values()) and _is_report(folder / "report.json"):
            self.digests = report_file_list(list(self.digests), TEXT_FILES)

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            self.outputs.check(self.folder / name, recognised=self._is_unedited(name))

    def write(self, files: Mapping[str, bytes]) -> None:
        """Also remove the figures of the earlier report that this one lacks, and nothing else."""
        self.check(files)
        for name, content in files.items():
            with self.outputs.writing(self.folder / name, recognised=True) as partial:
                partial.write_bytes(content)
        for path in self.folder.iterdir():
            if path.name not in files and path.is_file() and self._is_unedited(path.name):
                path.unlink()
        lines = (f"{name} {digest_file(self.folder / name)}\n" for name in files)
        write_text(self.folder / FILE_LIST, "".join(lines))

    def _is_unedited(self, name: str) -> bool:
        path = self.folder / name
        return (
            name in self.digests
            and path.is_file()
            and self.digests[name] in ("", digest_file(path))
        )


def _is_report(path: Path) -> bool:
    try:
        return {"format_version", "study", "comparisons"} <= set(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return False


def _html(report: Report, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    environment.filters["tied"] = _tied
    return environment.get_template("report.html").render(
        report=report, cautions=cautions(report), sections=sections
    )


def _tied(heading: str) -> str:
    """Keep its arrow on the line of the word before."""
    return re.sub(" (?=[↑↓])", "\N{NO-BREAK SPACE}", heading)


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
    """Return the missing runs and the warnings, less what the answer has said."""
    unfinished = [run for run in report["missing"] if run["reason"] not in (DIVERGED, NOT_JUDGED)]
    missing = "; ".join(f"{run['name']} ({run['reason']})" for run in unfinished)
    warnings = (text for text in report["warnings"] if text not in report["answer"])
    return [
        *([f"Missing runs: {missing}."] if missing else []),
        *map(Names(report).in_text, warnings),
    ]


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
                    tables.rivals_table(report),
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
            _section(
                "References",
                figures.effects(report, of_references=True),
                [],
                [tables.effects_table(report, more=m, of_references=True) for m in (False, True)],
            ),
            _section("Scaling", figures.scaling(report), [], [tables.scaling_table(report)]),
            _section("Slices", figures.slices(report), [], tables.slice_tables(report)),
            _section("Learning curves", curve_drawings(study, labels)),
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
        text(" ".join(report["answer"])),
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
    lines = [r"% For \input. Needs \usepackage{booktabs,graphicx}.", *_paper_table(report), ""]
    for section in sections:
        for table in [*section.tables, *section.folded]:
            caption = [f"{report['study']}: {table.title[0].lower()}{table.title[1:]}.", table.note]
            if table.title == "Results":
                caption += [*report["answer"], *cautions(report)]
            if table.title != "Every run":
                for index, page in enumerate(_pages(table)):
                    lines += _latex_table(
                        page, f"{caption[0]} Continued." if index else " ".join(caption)
                    )
    return "\n".join(lines) + "\n"


def _paper_table(report: Report) -> Iterator[str]:
    """Yield the table that is meant to be copied out alone."""
    table, best = tables.paper_table(report), report["best"]
    names = [row["name"] for row in report["configurations"]]
    winner = names.index(best["name"]) if best and best["is_winner"] else None
    caption = f"Results of {table.title}. {table.note}"
    caption += "" if winner is None else " Bold marks the winner."
    label = re.sub(r"[^a-z0-9]+", "-", table.title.lower()).strip("-") or "results"
    yield r"\begin{table}[htbp]\centering"
    yield rf"\caption{{{_latex_text(caption)}}}\label{{tab:{label}}}\smallskip"
    yield _FIT_WIDTH
    yield rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}\toprule"
    yield " & ".join(map(_stacked, table.headings)) + r" \\"
    for index, row in enumerate(table.rows):
        if index in (0, len(names)):
            yield r"\midrule"
        cells = list(map(_latex_text, row[:2]))
        for value, _, margin in (cell.partition(" ± ") for cell in row[2:]):
            mean = _latex_text(value)
            mean = rf"\textbf{{{mean}}}" if (index, len(cells)) == (winner, 2) else mean
            cells.append(mean + (rf"\,{{\scriptsize$\pm${margin}}}" if margin else ""))
        yield " & ".join(cells) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table}")


def _pages(table: Table) -> Iterator[Table]:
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


def _latex_text(value: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", printable(value).translate(str.maketrans(_LATEX)))


def _stacked(heading: str) -> str:
    """Break a long heading, so that the table need not shrink to make room for it."""
    lines = map(_latex_text, textwrap.wrap(_tied(heading), 14, break_long_words=False))
    return r"\shortstack[r]{" + r"\strut\\".join(lines) + r"\strut}"


def _latex_table(table: Table, caption: str) -> Iterator[str]:
    skipped = int(table.grouped)  # a group's name gets a line of its own
    shown = range(skipped, len(table.headings))
    columns = "".join("rl"[i in table.text_columns] for i in shown)
    yield r"\begin{table}[htbp]\centering"
    yield rf"\caption{{{_latex_text(caption)}}}"
    yield from (_FIT_HEIGHT, _FIT_WIDTH)
    yield rf"\begin{{tabular}}{{{columns}}}\toprule"
    yield " & ".join(_stacked(table.headings[i]) for i in shown) + r" \\ \midrule"
    for cells in _without_repeats(table):
        if table.grouped and cells[0]:
            yield rf"\multicolumn{{{len(shown)}}}{{l}}{{\textbf{{{_latex_text(cells[0])}}}}} \\"
        yield " & ".join(map(_latex_text, cells[skipped:])) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}}}", r"\end{table}")


def _without_repeats(table: Table) -> Iterator[list[str]]:
    for index, cells in enumerate(table.rows):
        repeats = table.grouped and index and cells[0] == table.rows[index - 1][0]
        yield ["", *cells[1:]] if repeats else cells
