"""From a row group to the arrays of a batch, and from those to its tensors.

For a network that `needs_history`, a batch is still a fixed number of positions to learn from.
They come game by game, and with them the moves that lead to them, whether or not a filter kept
those. A game that one batch, rank or micro-batch leaves unfinished goes on in the next, which reads
its first moves again.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from chessexp.datamodules.loading.row_groups import (
    group_rows,
    last_moves_of,
    numbers,
    stored_sources,
    tokens_of,
)
from chessexp.datamodules.loading.selection import Selection
from chessexp.errors import ChessexpError
from chessexp.notation.arrays import UNKNOWN_RATING, Outcome
from chessexp.notation.batches import NOISE_COLUMNS, Batch, Positions, Targets
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS, pack_games

Fields = dict[str, NDArray[Any]]  # arrays of one length, by the name of a batch's field

_COLUMNS = ("tokens", "move", "ply", "elo", "opponent_elo", "outcome")
GAME, GAME_NUMBER, PLY = "game", "game_number", "ply"
_GAME_ENDS = "game_ends"
_INPUT, _TARGET = "input/", "target/"  # lead the names of an architecture's columns in `Fields`


class BatchColumns(NamedTuple):
    """The columns that an architecture reads, and those that it is taught."""

    inputs: Sequence[str] = ()
    targets: Sequence[str] = ()
    history: bool = False  # whether batches hold whole games

    def to_read(self) -> list[str]:
        return sorted({*_COLUMNS, *stored_sources([*self.inputs, *self.targets])})


NO_COLUMNS = BatchColumns()


def decode_group(
    selection: Selection, index: int, table: pa.Table, columns: BatchColumns
) -> Fields:
    """Return one row group's kept rows. Columns are computed first, while its games are whole."""
    ratings = [numbers(table, column, UNKNOWN_RATING) for column in ("elo", "opponent_elo")]
    rows: Fields = {
        "tokens": tokens_of(table),
        "last_moves": last_moves_of(table),
        "ratings": np.stack(ratings, axis=1),
        "move": numbers(table, "move"),
        "outcome": numbers(table, "outcome", Outcome.UNKNOWN - 1) + 1,
    }
    whole = group_rows(selection.groups[index], table)
    for role, names in ((_INPUT, columns.inputs), (_TARGET, columns.targets)):
        rows |= {role + name: whole.numbers(name) for name in names}
    if columns.history:
        rows |= game_fields(index, table)
    if selection.counts[index] == len(table):
        return rows
    places = np.flatnonzero(selection.kept(index))
    return {name: values.take(places, axis=0) for name, values in rows.items()}


def take_rows(rows: Fields, which: slice | NDArray[Any]) -> Fields:
    return {name: values[which] for name, values in rows.items()}


def join_rows(parts: Sequence[Fields]) -> Fields:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_batch(rows: Fields, pin: bool) -> Batch:
    """Copy the rows into tensors of their own, so that a batch never keeps its window alive."""
    rows = rows | {"play_for": np.full(len(rows["move"]), Outcome.UNKNOWN, np.int8)}
    if GAME in rows:
        rows |= {_INPUT + name: values for name, values in history_of(rows).items()}
        del rows[GAME], rows[GAME_NUMBER], rows[PLY]
    t = {name: _tensor(values, pin) for name, values in rows.items()}
    inputs, targets = (
        {name.removeprefix(role): t[name] for name in t if name.startswith(role)}
        for role in (_INPUT, _TARGET)
    )
    return Batch(
        Positions(t["tokens"], t["last_moves"], t["ratings"], t["play_for"], inputs),
        Targets(t["move"], t["outcome"], t.get("noise"), targets),
        t.get("legal_moves"),
        t.get("game_ids"),
    )


def _tensor(values: NDArray[Any], pin: bool) -> torch.Tensor:
    tensor = torch.from_numpy(values.copy())
    return tensor.pin_memory() if pin else tensor


class WindowMemory:
    """Arrays that one window after another is shuffled into: fresh pages cost as much as a copy."""

    def __init__(self) -> None:
        self._arrays: Fields = {}

    def array(self, name: str, size: int, like: NDArray[Any]) -> NDArray[Any]:
        held = self._arrays.get(name)
        if held is not None and held.dtype != like.dtype:
            raise ChessexpError(
                f"The column {name.partition('/')[2]!r} gives {like.dtype} for some games and "
                f"{held.dtype} for others. Make it return one type."
            )
        if held is None or len(held) < size:
            # Windows differ a little in size, and pages that are never touched cost nothing.
            held = self._arrays[name] = np.empty((size + size // 8, *like.shape[1:]), like.dtype)
        return held[:size]


def as_items(values: NDArray[Any]) -> NDArray[Any]:
    """View each row as one item, which NumPy moves with one copy."""
    return values if values.ndim == 1 else values.view(f"V{values[0].nbytes}").ravel()


def game_fields(group: int, table: pa.Table) -> dict[str, NDArray[Any]]:
    """Return each row's ply, its game's moves, and a number that no other game has."""
    ply = numbers(table, "ply").astype(np.int64)
    # Copies, or one kept game would hold the whole group's moves in memory.
    games = [each.copy() for each in np.split(numbers(table, "move"), np.flatnonzero(ply == 0)[1:])]
    number = np.cumsum(ply == 0) - 1
    shared = np.fromiter(games, object, len(games))  # a game's rows point to one array
    return {GAME: shared[number], GAME_NUMBER: (group << 32) + number, PLY: ply}


def flatten_games(rows: Fields) -> Fields:
    """Return the rows as plain arrays that a file can hold, with each game's moves once."""
    if GAME not in rows:
        return rows
    games = rows[GAME][np.diff(rows[GAME_NUMBER], prepend=-1) != 0]
    return rows | {GAME: np.concatenate(games), _GAME_ENDS: np.cumsum(list(map(len, games)))}


def restore_games(rows: Fields) -> Fields:
    """Undo `flatten_games`, in place."""
    if GAME in rows:
        games = np.split(rows[GAME], rows.pop(_GAME_ENDS)[:-1])
        number = np.unique(rows[GAME_NUMBER], return_inverse=True)[1]
        rows[GAME] = np.fromiter(games, object, len(games))[number]
    return rows


def shuffle_games(
    game_numbers: Sequence[NDArray[np.int64]], random: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return a new place for each row, and each place's noise, which is one for a whole game."""
    game = np.unique(np.concatenate(game_numbers), return_inverse=True)[1]
    games = int(game.max()) + 1
    turn = random.permutation(games)[game]
    order = np.argsort(turn, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places, random.random((games, NOISE_COLUMNS), np.float32)[turn[order]]


def history_of(rows: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[np.int64]]:
    """Return the arrays of `chessexp.notation.histories`, for rows that come game by game."""
    number, ply = rows[GAME_NUMBER], rows[PLY]
    last_rows = np.flatnonzero(np.diff(number, append=-1))
    moves, starts = pack_games([rows[GAME][row][: ply[row]] for row in last_rows])
    return {GAME_MOVES: moves, GAME_SLOTS: starts.repeat(np.diff(last_rows, prepend=-1)) + ply}
