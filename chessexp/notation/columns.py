"""Columns: one value for each position, as an input, a target, a filter or a slice.

This needs only NumPy and python-chess, so that any player can use it.
"""

import sys
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chessexp.errors import ChessexpError
from chessexp.notation.phases import PHASES, phase_places
from chessexp.notation.time_controls import SPEEDS
from chessexp.notation.tokens import (
    BLACK_TO_MOVE,
    FIRST_PIECE,
    MAX_PIECES,
    PIECE_SYMBOLS,
    TOKEN_IDS,
)
from chessexp.plugins import Plugin, Registry

Values = NDArray[Any]
Column = Callable[["Rows"], Values]

# Each stored column's type in `Rows`. Unknown is NaN in a float, and "" in text.
STORED: dict[str, type] = {
    "tokens": np.uint8,
    "move": np.int64,
    "game_id": np.uint64,
    "ply": np.int64,
    "elo": np.float32,
    "opponent_elo": np.float32,
    "player": np.object_,
    "outcome": np.float32,
    "base_seconds": np.float32,
    "increment_seconds": np.float32,
    "clock": np.float32,
    "date": np.float64,  # YYYYMMDD has more digits than a float32
    "opponent": np.object_,
    "eval": np.float32,
}
_DERIVED = (
    *("phase", "pieces", "material", "think_time", "opponent_clock", "time_control"),
    "centipawn_loss",
)
COLUMNS = Registry(
    "column",
    dict.fromkeys(STORED, f"{__name__}:STORED") | {name: f"{__name__}:{name}" for name in _DERIVED},
)


class Rows:
    """`rows[NAME]` is a read-only array with a value for each row. Games are whole and in order.

    `read` gives the columns named in `given`; any other is computed by its function.
    """

    def __init__(
        self, count: int, read: Callable[[str], Values], given: Iterable[str] = STORED
    ) -> None:
        self._count, self._read, self._given = count, read, frozenset(given)
        self._values: dict[str, Values] = {}
        self._computing: list[str] = []

    @classmethod
    def of(cls, columns: dict[str, Values]) -> "Rows":
        return cls(len(columns["ply"]), columns.__getitem__, columns)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, name: str) -> bool:
        return name in COLUMNS.names()

    def __getitem__(self, name: str) -> Values:
        values = self._computed(name)
        if not is_text(values) and (categories := categories_of(name)):
            values = self._values[name] = _read_only(np.array([*categories, ""]).take(values))
        return values

    def _computed(self, name: str) -> Values:
        """Return what the column's function gave, which may be places in its categories."""
        if self._computing and self._computing[-1] not in COLUMNS.built_in:
            check_column(name)
        if name not in self._values:
            values = self._read(name) if name in self._given else self._derive(name)
            self._values[name] = _read_only(values)
        return self._values[name]

    def names_read(self) -> list[str]:
        """Return the columns asked for so far, also by other columns."""
        return list(self._values)

    def numbers(self, name: str) -> Values:
        """Return a column as a network gets it: float32, int64 or bool.

        Text becomes its place in the function's `categories`, or -1 where unknown.
        """
        values = self._computed(name)
        if not is_text(values):
            kinds = {"f": np.float32, "b": np.bool_}
            return values.astype(kinds.get(values.dtype.kind, np.int64))
        if not (categories := categories_of(name)):
            raise ChessexpError(
                f"{column_plugin(name)} gives text, which a network cannot take. Use a column of "
                "numbers, or list its values in the function's attribute `categories`."
            )
        return np.select([values == each for each in categories], list(range(len(categories))), -1)

    def _derive(self, name: str) -> Values:
        plugin, function = column_plugin(name), column_function(name)
        if name in self._computing:
            circle = " -> ".join([*self._computing[self._computing.index(name) :], name])
            raise ChessexpError(f"{plugin} is computed from itself ({circle}). Break that circle.")
        self._computing.append(name)
        try:
            # Arithmetic that gives NaN is no fault: that is how unknown is written.
            with plugin.blamed(), np.errstate(divide="ignore", invalid="ignore"):
                values = function(self)
                if np.ma.isMaskedArray(values):
                    values = np.ma.filled(values.astype(float), np.nan)
                values = np.asarray(values)
        finally:
            self._computing.pop()
        return _checked(plugin, values, len(self))


def _checked(plugin: Plugin, values: Values, count: int) -> Values:
    if values.shape != (count,):
        raise ChessexpError(
            f"{plugin} gave the shape {values.shape} for {count} rows. "
            f"Make {plugin.target} return an array with one value a row."
        )
    if values.dtype == object and all(isinstance(each, str | None) for each in values):
        values = np.array([each or "" for each in values], str)
    if values.dtype.kind not in "biufUT":
        raise ChessexpError(
            f"{plugin} gave values of the type {values.dtype}. Make {plugin.target} return "
            "numbers, with NaN for unknown, or text."
        )
    if categories := categories_of(plugin.name):
        if is_text(values):
            is_listed = np.isin(values, [*categories, ""])
        else:
            is_listed = (values >= -1) & (values < len(categories)) & (values.dtype.kind in "iu")
        if not is_listed.all():
            raise ChessexpError(
                f"{plugin} gave {values[~is_listed][0]!s}, which is neither among its categories "
                "nor a whole number that is a place in them. Add it, or drop `categories`."
            )
    return values


def _read_only(values: Values) -> Values:
    values = values.view()
    values.flags.writeable = False
    return values


def is_text(values: Values) -> bool:
    return values.dtype.kind in "UTO"


def is_known(values: Values) -> NDArray[np.bool_]:
    known: NDArray[np.bool_] = values != "" if is_text(values) else ~np.isnan(values)
    return known


def check_column(name: str) -> None:
    """Refuse a name that a user gave, if no package offers it, two do, or it cannot be imported."""
    _find(name, tuple(sys.path))
    if name not in STORED:
        column_function(name)


def column_plugin(name: str) -> Plugin:
    """A built-in name means the built-in column, so a package that takes it breaks no default."""
    return COLUMNS.own(name) if name in COLUMNS.built_in else _find(name, tuple(sys.path))


def column_function(name: str) -> Column:
    return _load(column_plugin(name), tuple(sys.path))


def column_attribute(name: str, attribute: str) -> tuple[Any, ...]:
    return () if name in STORED else tuple(getattr(column_function(name), attribute, ()))


def categories_of(name: str) -> tuple[str, ...]:
    return column_attribute(name, "categories")


@lru_cache(maxsize=256)
def _find(name: str, search_path: tuple[str, ...]) -> Plugin:
    """Reading the entry points takes longer than a move, so it is done once for a search path."""
    return COLUMNS.find(name)


@lru_cache(maxsize=256)
def _load(plugin: Plugin, search_path: tuple[str, ...]) -> Column:
    function: Column = plugin.load()
    return function


# The built-in derived columns, written as a user's would be.

PAWNS_BY_TOKEN = (0, 9, 5, 3, 3, 1)  # in the order of the piece tokens
_QUEEN = max(PAWNS_BY_TOKEN)
_WHITE_WORTH = (*[0] * FIRST_PIECE, *PAWNS_BY_TOKEN, *(-pawns for pawns in PAWNS_BY_TOKEN))
# For every byte, and never negative, so that `_row_sums` can add it up.
_WORTH_PLUS_QUEEN = bytes(_QUEEN + pawns for pawns in _WHITE_WORTH).ljust(256, bytes([_QUEEN]))
_EVEN_BYTES, _ADD_QUARTERS = np.uint64(0x00FF00FF00FF00FF), np.uint64(0x0001000100010001)
_DECISIVE_PAWNS = 10  # where Lichess caps an evaluation, for centipawn loss
_ROUNDING_SECONDS = 1  # PGN clocks are often cut to whole seconds


def _every_other(tokens: NDArray[np.uint8], first: int) -> NDArray[np.uint8]:
    """Return 32 tokens a row, two apart. After [BOS] tokens come in pairs, so from 1 on: pieces."""
    # Keeping each word's low byte is faster than a stride.
    return tokens[:, first : first + 2 * MAX_PIECES].view("<u2").astype(np.uint8)


def _row_sums(values: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Sum (N, 32) values under 64, eight to a word: NumPy is slow to reduce a short axis."""
    words = values.view(np.uint64)
    eights = words[:, 0] + words[:, 1] + words[:, 2] + words[:, 3]
    fours = (eights & _EVEN_BYTES) + (eights >> 8 & _EVEN_BYTES)
    return (fours * _ADD_QUARTERS >> 48).view(np.int64)


def _count(tokens: NDArray[np.uint8], *runs: str) -> NDArray[np.int64]:
    """Count the pieces in runs of consecutive piece tokens, such as "QRBN"."""
    listed = _every_other(tokens, 1)
    found = (listed - np.uint8(TOKEN_IDS[run[0]]) < len(run) for run in runs)
    return _row_sums(reduce(np.logical_or, found).view(np.uint8))


def material_balance(tokens: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return how many pawns the mover is ahead, for tokens of (rows, 76)."""
    worth = np.frombuffer(_every_other(tokens, 1).tobytes().translate(_WORTH_PLUS_QUEEN), np.uint8)
    white = _row_sums(worth.reshape(-1, MAX_PIECES)) - _QUEEN * MAX_PIECES
    # The turn follows [BOS], at least one pair and [SEP].
    is_black = _row_sums((_every_other(tokens, 4) == BLACK_TO_MOVE).view(np.uint8))
    return white * (1 - 2 * is_black)


def material(rows: Rows) -> Values:
    """How many pawns the mover is ahead, at 9/5/3/3/1."""
    return material_balance(rows["tokens"])


def pieces(rows: Rows) -> Values:
    """Both sides' pieces, kings included."""
    return _count(rows["tokens"], PIECE_SYMBOLS)


def phase(rows: Rows) -> Values:
    """Opening, middlegame or endgame."""
    return phase_places(_count(rows["tokens"], "QRBN", "qrbn"), rows["ply"])


def time_control(rows: Rows) -> Values:
    """Lichess's name for the speed of the game, such as blitz."""
    length = rows["base_seconds"] + 40 * rows["increment_seconds"]
    places = np.searchsorted([*SPEEDS.values()], length, side="right")
    return np.where(np.isnan(length), -1, places)


def think_time(rows: Rows) -> Values:
    """Seconds spent on the move. Unknown for each side's last move, and where time was added."""
    spent = rows["clock"] + rows["increment_seconds"] - _later(rows, "clock", 2, np.nan)
    return np.where(spent < -_ROUNDING_SECONDS, np.nan, np.maximum(spent, 0))


def opponent_clock(rows: Rows) -> Values:
    """The opponent's seconds left."""
    # Only the next row stores it. A game's last row takes the reading from before the opponent's
    # last move instead: an unknown there would tell a model that the game is about to end.
    before = np.where(rows["ply"] > 0, np.roll(rows["clock"], 1), rows["clock"])
    return _later(rows, "clock", 1, before)


def centipawn_loss(rows: Rows) -> Values:
    """How much the move lowered the mover's eval. Unknown for a game's first and last move."""
    both = rows["eval"], -_later(rows, "eval", 1, np.nan)
    before, after = np.clip(both, -_DECISIVE_PAWNS, _DECISIVE_PAWNS)
    return np.asarray(np.maximum(np.round(100 * (before - after)), 0))


def _later(rows: Rows, name: str, plies: int, otherwise: Values | float) -> Values:
    is_same_game = np.roll(rows["ply"], -plies) == rows["ply"] + plies
    return np.where(is_same_game, np.roll(rows[name], -plies), otherwise)


vars(phase)["categories"] = PHASES
vars(time_control)["categories"] = tuple(SPEEDS)
