"""The report in Markdown, and its tables in LaTeX."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from chessexp.studies.reporting.answer import answer
from chessexp.studies.reporting.outline import Section, cautions
from chessexp.studies.reporting.report import Report
from chessexp.studies.reporting.report_tables import Table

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
