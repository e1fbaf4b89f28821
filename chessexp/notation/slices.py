"""A column's values as the labels of slices. A label depends on its value alone, never on a run."""

from collections.abc import Iterable, Sequence

import numpy as np

from chessexp.errors import ChessexpError
from chessexp.notation.columns import (
    Values,
    categories_of,
    check_column,
    column_attribute,
    is_known,
    is_text,
)
from chessexp.notation.probing import probe_rows

UNKNOWN_LABEL = "unknown"


def _mirrored(edges: Sequence[float], shift: int = 0) -> list[float]:
    return [*(shift - edge for edge in reversed(edges)), 0, *edges]


_ROUND = [float(f"{digit}e{power}") for power in range(-2, 7) for digit in (1, 2, 5)]
_FLOAT_BANDS = _mirrored(_ROUND)
_WHOLE_BANDS = _mirrored([*range(1, 34), *(edge for edge in _ROUND if edge >= 50)], shift=1)
_CLOCK_BANDS = (10, 30, 60, 120, 300, 600, 1800)
# Each band starts at its edge. These columns hold whole numbers, even where their type is a float.
_WHOLE_COLUMNS: dict[str, Sequence[float]] = {
    "elo": range(200, 4001, 200),
    "opponent_elo": range(200, 4001, 200),
    "outcome": range(-1, 3),
    "ply": (0, 10, 20, 40, 60, 80, 120),
    "pieces": (2, 7, 11, 17, 25, 33),
    "material": (-8, -4, -2, 0, 1, 3, 5, 9),
    "base_seconds": (60, 180, 300, 600, 1800),
    "increment_seconds": (0, 1, 2, 3, 5, 10, 30),
}
_BANDS = _WHOLE_COLUMNS | {
    "clock": _CLOCK_BANDS,
    "opponent_clock": _CLOCK_BANDS,
    "think_time": (1, 2, 5, 10, 30, 60),
    "eval": (-3, -1, -0.3, 0.3, 1, 3),
    "centipawn_loss": (10, 50, 100, 300),
}


def check_slice(name: str) -> None:
    """Refuse, before any slow work, a column that cannot be sliced by."""
    check_column(name)
    slice_labels(name, probe_rows()[name])


def slice_labels(name: str, values: Values) -> Values:
    """Return a text label for each value: text as it is, and numbers in bands.

    >>> slice_labels("clock", np.array([5, 30, np.nan])).tolist()
    ['under 10', '30 to under 60', 'unknown']
    """
    values = np.asarray(values)
    if values.ndim != 1:
        raise ChessexpError(f"The column {name!r} has many values a row. Slice by another.")
    if values.dtype == bool:
        labels = np.where(values, "true", "false")
    elif name == "date":  # by year
        labels = (np.nan_to_num(values).astype(np.int64) // 10_000).astype(str)
    elif is_text(values) or name in ("move", "game_id"):
        labels = np.array(values.tolist(), str)
    else:
        is_whole = values.dtype.kind != "f" or name in _WHOLE_COLUMNS
        own = _BANDS.get(name) or column_attribute(name, "bands")
        edges = sorted(set(own or (_WHOLE_BANDS if is_whole else _FLOAT_BANDS)))
        is_whole = is_whole and all(float(edge).is_integer() for edge in edges)
        # In the values' own precision, or a float32 of 0.02 would fall below the edge 0.02.
        exact = np.array(edges, values.dtype if values.dtype.kind == "f" else float)
        labels = np.array(_band_names(edges, is_whole))[exact.searchsorted(values, side="right")]
    return np.where(is_known(values), labels, UNKNOWN_LABEL)


def sort_labels(name: str, labels: Iterable[str]) -> list[str]:
    """Return the distinct labels in display order: rising, or as the column's categories."""
    categories = categories_of(name)

    def place(label: str) -> tuple[bool, float, str]:
        if label in categories:
            start: float = categories.index(label)
        else:
            try:
                start = float(label.split()[0].replace("under", "-inf"))
            except (ValueError, IndexError):
                start = np.inf
        return label == UNKNOWN_LABEL, start, label

    return sorted(set(map(str, labels)), key=place)


def _band_names(edges: Sequence[float], is_whole: bool) -> list[str]:
    def band(low: float, high: float) -> str:
        if not is_whole:
            return f"{low:.10g} to under {high:.10g}"
        return f"{low:.10g}" if high - low == 1 else f"{low:.10g} to {high - 1:.10g}"

    inner = map(band, edges, edges[1:])
    return [f"under {edges[0]:.10g}", *inner, f"{edges[-1]:.10g} or more"]
