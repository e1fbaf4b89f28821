"""What all figures share. Each is five inches wide: a paper's text, and legible on a phone."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator

from chessexp.evaluation.metrics import Metric
from chessexp.studies.reporting.names import printable

WIDTH = 5.0  # inches, as are all lengths here
LINE = 0.165  # of text
CHARACTER = 0.075
# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^Dv"
GOOD, BAD, QUIET, FAINT = "#0072b2", "#d55e00", "#5f6b7a", "#c4cad2"
FAILED = "#9b3a93"  # marks runs that diverged or collapsed, whatever the others showed
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name stays a $
    "svg.fonttype": "none",
    "svg.hashsalt": "chessexp",  # the same study gives the same file
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": QUIET,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}


class Drawing(NamedTuple):
    name: str  # of its files
    title: str
    svg: str
    pdf: bytes
    figure: Figure

    def png(self) -> io.BytesIO:
        with styled():
            self.figure.savefig(file := io.BytesIO(), format="png", dpi=200)
        return file


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # in the SVG, the viewer's fonts draw the text
        yield


def wrapped(text: str, inches: float, most_lines: int = 4) -> str:
    return textwrap.fill(
        printable(text), int(inches / CHARACTER), max_lines=most_lines, placeholder="…"
    )


def height_of(text: str) -> float:
    return LINE * (text.count("\n") + 1)


def line_style(index: int) -> dict[str, Any]:
    """Lines differ in colour, dashes and marker, so that they survive printing in grey."""
    colour, dashes, marker = (kinds[index % len(kinds)] for kinds in (COLOURS, DASHES, MARKERS))
    return {"color": colour, "ls": dashes, "marker": marker, "lw": 1.6, "markersize": 4}


def scale_of(metric: Metric) -> int:
    return 100 if metric.is_fraction else 1


def number_ticks(axis: Axis, most: int = 5, sign: str = "") -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        FuncFormatter(lambda at, _: f"{at:{sign}.6g}".replace("-", "−") if abs(at) > 1e-12 else "0")
    )


class Canvas:
    """A title, a note, a body of the given height, and a legend.

    Placing things by their known sizes takes a fraction of the time of matplotlib's layout engines.
    """

    def __init__(
        self, title: str, note: str, body: float, legend: Sequence[tuple[str, Any]] = ()
    ) -> None:
        self.title = title[0].upper() + title[1:]
        title, note = wrapped(self.title, WIDTH * 0.78), wrapped(note, WIDTH * 1.08)
        labels = [wrapped(label, WIDTH - 0.7) for label, _ in legend]
        columns = 2 if all(len(label) * CHARACTER < WIDTH / 2 - 0.5 for label in labels) else 1
        below = sum(height_of(label) + 0.03 for label in labels[::columns]) + 0.08 * bool(labels)
        self.top = 1.2 * height_of(title) + height_of(note) + 0.17
        self.figure = Figure(figsize=(WIDTH, self.top + body + below))
        self.write(0.03, 0.04 - self.top, title, weight="bold", size=11)
        self.write(0.03, 1.2 * height_of(title) + 0.07 - self.top, note, color=QUIET, size=9)
        if legend:
            # A label that starts with an underscore would be left out.
            handles = [Line2D([], [], **style) for _, style in legend]
            spaced = [f" {label}" for label in labels]
            self.figure.legend(
                handles, spaced, loc="lower left", ncols=columns, frameon=False, handlelength=3,
                fontsize=9, borderaxespad=0.1,
            )  # fmt: skip

    def write(self, left: float, top: float, text: str, **style: Any) -> None:
        """Places count from the body's top left corner."""
        place = left / WIDTH, 1 - (self.top + top) / self.figure.get_figheight()
        self.figure.text(*place, text, **{"va": "top", **style})

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        whole = self.figure.get_figheight()
        bottom = 1 - (self.top + top + height) / whole
        return self.figure.add_axes((left / WIDTH, bottom, width / WIDTH, height / whole))

    def finish(self, name: str) -> Drawing:
        svg, pdf = io.StringIO(), io.BytesIO()
        self.figure.savefig(svg, format="svg", metadata={"Date": None})
        # Many venues refuse Type 3 fonts, and embedding TrueType takes four times as long as this.
        for text in self.figure.findobj(Text):
            text.set_path_effects([Normal()])  # draws it as outlines
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        file_name = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:80]
        return Drawing(file_name, self.title, svg.getvalue(), pdf.getvalue(), self.figure)


class Cell(NamedTuple):
    text: str
    goodness: float | None  # blue where it is large
    stands_out: bool = False


def heat_map(
    title: str,
    note: str,
    cells: Mapping[tuple[str, str], Cell],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    axis_titles: tuple[str, str],
    around_zero: bool = False,
) -> Canvas:
    labels = [wrapped(row, 1.6) for row in rows]
    left = max(len(line) for label in labels for line in label.split("\n")) * CHARACTER + 0.2
    width = (WIDTH - left - 0.05) / len(columns)
    size = min(9, 17 * width)
    headings = [wrapped(name.replace("-", "-\n"), max(width * 9 / size, 0.4)) for name in columns]
    if all(len(name) * CHARACTER < width for name in columns):
        headings = [wrapped(name, width) for name in columns]
    height = max(
        0.3, *(height_of(text) + 0.08 for text in [*labels, *(c.text for c in cells.values())])
    )
    top = max(map(height_of, headings)) + 0.3
    canvas = Canvas(title, note, top + height * len(rows) + 0.05)
    axes = canvas.axes(left, top, width * len(columns), height * len(rows))
    axes.set(xlim=(0, len(columns)), ylim=(len(rows), 0))
    axes.set_axis_off()

    known = [cell.goodness for cell in cells.values() if cell.goodness is not None] or [0]
    worse_to_better = LinearSegmentedColormap.from_list("", [BAD, "white", GOOD])
    reach = np.abs(known).max() or 1
    spread = Normalize(-reach, reach) if around_zero else Normalize(min(known), max(known))
    for (row, column), cell in cells.items():
        x, y, colour = columns.index(column), rows.index(row), (0.945, 0.945, 0.945, 1.0)
        if cell.goodness is not None:
            # Pale enough throughout for black text.
            share = float(spread(cell.goodness))
            colour = (
                worse_to_better(0.22 + 0.56 * share)
                if around_zero
                else colormaps["Blues"](0.03 + 0.52 * share)
            )
        axes.add_patch(Rectangle((x, y), 1, 1, facecolor=colour, edgecolor="white", lw=2))
        weight = "bold" if cell.stands_out else "normal"
        axes.text(x + 0.5, y + 0.5, cell.text, ha="center", va="center", weight=weight, size=size)
    for y, label in enumerate(labels):
        canvas.write(left - 0.08, top + height * (y + 0.5), label, ha="right", va="center", size=9)
    for x, name in enumerate(headings):
        canvas.write(
            left + width * (x + 0.5), top - 0.04, name, ha="center", va="bottom", size=size
        )
    of_rows, of_columns = (wrapped(text, WIDTH / 2, 1) for text in axis_titles)
    canvas.write(0.03, 0.02, of_rows, style="italic")
    canvas.write((left + WIDTH) / 2, 0.02, of_columns, ha="center", style="italic")
    return canvas
