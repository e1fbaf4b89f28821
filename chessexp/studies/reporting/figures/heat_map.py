"""A table of numbers, each on a colour that shows its size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from chessexp.studies.reporting.figures.canvas import CHARACTER, WIDTH, Canvas, height_of, wrapped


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
    reach = np.abs(known).max() or 1
    spread = Normalize(-reach, reach) if around_zero else Normalize(min(known), max(known))
    for (row, column), cell in cells.items():
        x, y, colour = columns.index(column), rows.index(row), (0.945, 0.945, 0.945, 1.0)
        if cell.goodness is not None:
            # Pale enough throughout for black text.
            share = float(spread(cell.goodness))
            colour = (
                colormaps["RdBu"](0.22 + 0.56 * share)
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
