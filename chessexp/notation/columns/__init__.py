"""Columns: one value for each position, as an input, a target, a filter or a slice.

Everything here needs only NumPy and python-chess, so that any player can use it.
"""

from chessexp.notation.columns.probing import column_functions
from chessexp.notation.columns.rows import COLUMNS, Rows, check_column
from chessexp.notation.columns.slices import check_slice, slice_labels, sort_labels

__all__ = [
    "COLUMNS",
    "Rows",
    "check_column",
    "check_slice",
    "column_functions",
    "slice_labels",
    "sort_labels",
]
