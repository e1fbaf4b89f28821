"""Finding out what a column depends on, by running it on games with parts of them hidden."""

import random
from collections.abc import Callable, Iterable
from functools import cache

import chess
import numpy as np
from numpy.typing import NDArray

from chessexp.errors import ChessexpError
from chessexp.notation.arrays import Line, line_rows
from chessexp.notation.columns import (
    STORED,
    Column,
    Rows,
    Values,
    column_function,
    column_plugin,
)
from chessexp.notation.moves import NO_MOVE

Table = dict[str, Values]

# A player reads opponent_clock off the clock, not off a later row.
_GIVEN = (*STORED, "opponent_clock")
_PROBED_ROWS, _PROBED_ALONE = 1000, 24
# Between them: every phase, either side first, castling, en passant, promotion and mate.
_PROBE_GAMES = (
    (chess.STARTING_FEN, "e4 a6 e5 d5 exd6 Nf6 dxc7 e6 cxb8=Q Be7 Nf3 O-O Bd3 Rxb8 O-O", 130),
    (chess.STARTING_FEN, "f3 e5 g4 Qh4#", 4),
    (chess.STARTING_FEN, "d4 d5 Nc3 Nc6 Bf4 Bf5 Qd2 Qd7 O-O-O O-O-O", 50),
    ("4k3/1P4p1/8/8/8/8/1p4P1/4K2R b K - 0 1", "b1=N b8=R+", 31),
    ("r3k3/5ppp/8/8/8/8/5PPP/1Q2K3 w - - 0 1", "", 30),
    (chess.STARTING_FEN, "e4 e5 Bc4 Nc6 Qh5 Nf6 Qxf7#", 7),
)
_PROBE_CONTROLS = ((180, 2), (60, 0), (600, 5), (15, 0), (None, None), (5400, 30))


def probe_rows() -> Rows:
    """Return a few made-up games, with ratings, results and clocks that run low."""
    return Rows.of(_probe_table())


def columns_read(names: Iterable[str]) -> list[str]:
    """Return the names, and every column that those are computed from."""
    table = _probe_table()
    rows = Rows.of({name: table[name] for name in STORED})
    for name in names:
        rows[name]
    return sorted(rows.names_read())


def column_functions(names: Iterable[str]) -> list[Column]:
    """Return the function of every derived column that the names need."""
    return [column_function(name) for name in columns_read(names) if name not in STORED]


def check_inputs(names: Iterable[str], games: Rows | None = None) -> None:
    """Refuse a column whose value in training is not the one that a player would compute.

    It is tried on a sample of the rows of `games`, or on all rows of some made-up games.
    """
    if not (names := list(names)):
        return
    table = _probe_table() if games is None else {name: games[name] for name in _GIVEN}
    trained = Rows.of(table)
    sample = np.random.default_rng(0).permutation(len(trained))[:_PROBED_ROWS]
    # Alone as well as together, since the maximum over many games is much the same for any.
    for rows in (sample, *sample[:_PROBED_ALONE, None]):
        played, current = _in_play(table, rows)
        for name in names:
            drifting = rows[_differ(trained.numbers(name)[rows], played.numbers(name)[current])]
            if len(drifting):
                raise ChessexpError(
                    f"{column_plugin(name)} cannot be an input: {_cause(name, table, drifting)}"
                )


def _in_play(table: Table, rows: NDArray[np.intp]) -> tuple[Rows, NDArray[np.intp]]:
    """Return each row's game as its player knows it, and where the rows are among those."""
    ply = table["ply"]
    table = _taken(table, np.concatenate([np.arange(row - ply[row], row + 1) for row in rows]))
    current = np.cumsum(ply[rows] + 1) - 1
    for hide in _HIDDEN.values():
        table = hide(table, current)
    return Rows.of(table), current


def _cause(name: str, table: Table, drifting: NDArray[np.intp]) -> str:
    """Hide one thing after another in a row's game, until the row's value changes."""
    if _differ(Rows.of(table).numbers(name), Rows.of(table).numbers(name)).any():
        return "it gives other values each time. Take random numbers from targets.noise instead."
    game = np.cumsum(table["ply"] == 0)
    for row in drifting[:: len(drifting) // 8 + 1]:
        alone, ply = _taken(table, game == game[row]), table["ply"][[row]]
        value = Rows.of(alone).numbers(name)[ply]
        for what, hide in ({"later rows": _cut} | _HIDDEN).items():
            alone = hide(alone, ply)
            if _differ(value, Rows.of(alone).numbers(name)[ply]).any():
                return (
                    f"it depends on {what}, which a player is not told. "
                    "Move it from input_columns to target_columns, or change its function."
                )
    return (
        "it depends on the rows of other games, which a player is not told. Stop every shift "
        'where rows["ply"] is 0, and scale by constants, not by a mean or a maximum.'
    )


def _cut(table: Table, current: NDArray[np.intp]) -> Table:
    return _taken(table, np.arange(current[0] + 1))


def _blank(value: object, *names: str) -> Callable[[Table, NDArray[np.intp]], Table]:
    return lambda table, current: table | {name: np.full_like(table[name], value) for name in names}


def _blank_move(table: Table, current: NDArray[np.intp]) -> Table:
    moves = table["move"].copy()
    moves[current] = NO_MOVE
    return table | {"move": moves}


_HIDDEN: dict[str, Callable[[Table, NDArray[np.intp]], Table]] = {
    "the game's result": _blank(np.nan, "outcome"),
    "the move that was played": _blank_move,
    "game_id, a hash of all the game's moves": _blank(0, "game_id"),
    "the players' names": _blank("", "player", "opponent"),
    "the game's date": _blank(np.nan, "date"),
    "an engine's evaluation": _blank(np.nan, "eval"),
}


def _taken(table: Table, which: Values) -> Table:
    return {name: values[which] for name, values in table.items()}


def _differ(first: Values, second: Values) -> NDArray[np.bool_]:
    # A running sum that is restarted at each game rounds differently among other games.
    is_float = first.dtype.kind == "f"
    same = np.isclose(first, second, rtol=1e-5, equal_nan=True) if is_float else first == second
    return np.asarray(~same.reshape(len(same), -1).all(axis=1))


@cache
def _probe_table() -> Table:
    rng, lines = random.Random(0), []
    for number, (fen, opening, plies) in enumerate(_PROBE_GAMES):
        board = chess.Board(fen)
        for san in opening.split():
            board.push_san(san)
        while len(board.move_stack) < plies and (moves := list(board.legal_moves)):
            board.push(rng.choice([*moves, *3 * list(board.generate_legal_captures())]))
        base, increment = _PROBE_CONTROLS[number]
        clocks = [base, base] if base else []
        while 0 < len(clocks) < len(board.move_stack):
            clocks.append(round(clocks[-2] * rng.uniform(0.3, 1) + (increment or 0)))
        outcome = (1, -1, 0)[number % 3]
        lines.append(
            Line(
                board.root(),
                board.move_stack,
                clocks,
                base,
                increment,
                elo=(700 + 400 * number, 2900 - 300 * number if base else None),
                player=(f"first {number}", f"second {number}"),
                outcome=(outcome, -outcome),
                game_id=rng.getrandbits(64),
                date=20130101 + 20_100 * number,
                evals=[(7 * ply + number) % 11 - 5.0 for ply in range(len(board.move_stack))],
            )
        )
    rows = line_rows(lines)
    return {name: rows[name] for name in _GIVEN}
