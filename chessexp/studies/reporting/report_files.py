"""The report as HTML, Markdown, LaTeX, CSV, JSON and figures. Names stay text in every one."""

import base64
import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from chessexp.files import atomic_path, write_json, write_text
from chessexp.studies.reporting.answer import answer
from chessexp.studies.reporting.figures.canvas import Drawing
from chessexp.studies.reporting.markup import latex, markdown
from chessexp.studies.reporting.outline import Section, cautions, outline
from chessexp.studies.reporting.report import Report
from chessexp.studies.study_runs import Study

CSV_FILES = (
    *("runs", "configurations", "comparisons", "interactions"),
    *("effects_by_level", "slices", "slice_means"),
)
FIGURE_LIST = ".figures"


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
