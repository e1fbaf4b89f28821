"""The report as HTML, Markdown, LaTeX, CSV and JSON. Names stay text in every one."""

import base64
import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from chessexp.files import write_json, write_text
from chessexp.studies.reporting import report_tables as tables
from chessexp.studies.reporting.learning_curves import curve_title, draw_curves
from chessexp.studies.reporting.report import Report, configurations
from chessexp.studies.study_runs import Study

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
    "–": "--",
}


def write_report(study: Study, report: Report, folder: Path) -> Path:
    """Write every format into the folder, and return the path of the page."""
    drawings = draw_curves(configurations(study))
    pictures = {key: re.sub(r"\W", "-", key) + ".svg" for key in drawings}
    for key, name in pictures.items():
        write_text(folder / name, drawings[key])
    for part in ("runs", "configurations", "comparisons"):
        write_text(folder / f"{part}.csv", _csv(report[part]))
    write_json(folder / "report.json", report)
    write_text(folder / "report.md", _markdown(report, pictures))
    write_text(folder / "report.tex", _latex(report))
    write_text(folder / "report.html", _html(report, drawings))
    return folder / "report.html"


def cautions(report: Report) -> list[str]:
    missing = "; ".join(f"{run['name']} ({run['reason']})" for run in report["missing"])
    return ([f"Missing runs: {missing}."] if missing else []) + report["warnings"]


def _html(report: Report, drawings: Mapping[str, str]) -> str:
    reach = dict.fromkeys(tables.metrics_of(report), 1e-12)  # a metric's bars share one scale
    for effect in report["comparisons"]:
        ends = (abs(effect[end] or 0) for end in ("difference", "low", "high"))
        reach[effect["metric"]] = max(reach[effect["metric"]], *ends)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        report=report,
        tables=tables,
        metrics=tables.metrics_of(report),
        curve_title=curve_title,
        reach=reach,
        cautions=cautions(report),
        curves={key: base64.b64encode(svg.encode()).decode() for key, svg in drawings.items()},
    )


def _markdown(report: Report, pictures: Mapping[str, str]) -> str:
    def text(value: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(value.split()))

    def table(shown: tables.Table) -> str:
        rule = ["---" if i in shown.text_columns else "---:" for i in range(len(shown.headings))]
        lines = [map(text, shown.headings), rule, *(map(text, row) for row in shown.rows)]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

    findings = [
        f"- **{text(c.title)}.** {text(tables.finding(c))}" for c in tables.contrasts(report)
    ]
    blocks = [
        f"# {text(report['study'])}",
        *(f"> **Warning.** {text(caution)}" for caution in cautions(report)),
        "\n".join(findings),
        "## Results",
        "Mean ± standard deviation over seeds.",
        table(tables.results_table(report)),
        "\n".join(f"- {text(note)}" for note in report["judging"]),
        *(["## Effects", table(tables.effects_table(report)), tables.METHOD] if findings else []),
        *(["## Learning curves"] if pictures else []),
        *(f"![{text(curve_title(key))}]({name})" for key, name in pictures.items()),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _latex(report: Report) -> str:
    def text(value: str) -> str:
        return " ".join(value.split()).translate(str.maketrans(_LATEX))

    def row(cells: Sequence[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    lines = [r"% For \input. Needs \usepackage{adjustbox,booktabs}."]
    for table, caption in (
        (
            tables.results_table(report),
            ["mean ± standard deviation over seeds.", *cautions(report)],
        ),
        (tables.effects_table(report), ["paired differences over games and seeds."]),
    ):
        columns = "".join("rl"[i in table.text_columns] for i in range(len(table.headings)))
        if table.rows:
            lines += [
                r"\begin{table}[ht]\centering",
                rf"\caption{{{text(report['study'])}: {text(' '.join(caption))}}}",
                r"\begin{adjustbox}{max width=\linewidth}",
                rf"\begin{{tabular}}{{{columns}}}",
                *(r"\toprule", row(table.headings), r"\midrule", *map(row, table.rows)),
                *(r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"),
            ]
    return "\n".join(lines) + "\n"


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
            flat[prefix + key] = " ".join(map(str, value)) if isinstance(value, list) else value
    return flat


def _never_a_formula(cell: Any) -> Any:
    """Mark as text what a spreadsheet would otherwise run."""
    risky = isinstance(cell, str) and re.match(r"\s*[=+@-](?![\d.]+$)", cell)
    return f"'{cell}" if risky else cell
