"""What a network is given about boards, as NumPy arrays. B: batch, L: most legal moves."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import cycle, islice
from typing import Any, NamedTuple

import chess
import numpy as np

from chessexp.notation.clocks import CLOCK_COLUMNS, Clocks, own_increment
from chessexp.notation.columns import STORED, Rows, Values
from chessexp.notation.histories import history_columns
from chessexp.notation.moves import HISTORY, NO_MOVE, encode_move
from chessexp.notation.ratings import Ratings
from chessexp.notation.tokens import MAX_TOKENS, encode_board

UNKNOWN_RATING = 0
COLUMN_PREFIX = "column_"  # keeps a column's name apart from the fields of `Positions`

Arrays = dict[str, Values]


class Outcome(IntEnum):
    """The result for the mover. Shards store -1, 0, 1 or null; a batch holds that plus one."""

    LOSS = 0
    DRAW = 1
    WIN = 2
    UNKNOWN = 3


def encode_arrays(
    boards: Sequence[chess.Board],
    ratings: Sequence[Ratings] | None = None,
    play_for: Outcome = Outcome.UNKNOWN,
    *,
    columns: Sequence[str] = (),
    clocks: Sequence[Clocks | None] | None = None,
    history: bool = False,
) -> Arrays:
    """Return the fields of `Positions` by name, then the columns. History is `board.move_stack`."""
    tokens = np.frombuffer(bytearray().join(map(encode_board, boards)), np.uint8)
    last_moves = np.full((len(boards), HISTORY), NO_MOVE, np.int16)
    for row, board in zip(last_moves, boards, strict=True):
        latest = board.move_stack[: -HISTORY - 1 : -1]
        row[: len(latest)] = [encode_move(move) if move else NO_MOVE for move in latest]
    known = [
        [rating or UNKNOWN_RATING for rating in pair]
        for pair in ratings or [(None, None)] * len(boards)
    ]
    values = play_columns(columns, boards, ratings, clocks) if columns else {}
    if history:
        values |= history_columns(boards)
    fields: Arrays = {
        "tokens": tokens.reshape(-1, MAX_TOKENS),
        "last_moves": last_moves,
        "ratings": np.array(known, np.int16).reshape(-1, 2),
        "outcome": np.full(len(boards), play_for, np.int8),
    }
    return fields | {COLUMN_PREFIX + name: values[name] for name in values}


def columns_in(names: Sequence[str] | Arrays) -> dict[str, str]:
    """Return the column that each of these names stands for, leaving out the other inputs."""
    return {n.removeprefix(COLUMN_PREFIX): n for n in names if n.startswith(COLUMN_PREFIX)}


def move_indices(move_lists: Sequence[Sequence[chess.Move]]) -> Values:
    """Return one row of move indices per list, (B, L), padded with `NO_MOVE`."""
    padded = np.full((len(move_lists), max(map(len, move_lists))), NO_MOVE, np.int16)
    for row, moves in zip(padded, move_lists, strict=True):
        row[: len(moves)] = [encode_move(move) for move in moves]
    return padded


class Line(NamedTuple):
    """A game with one row a move. A pair holds the first mover's value, then the other side's."""

    start: chess.Board
    moves: Sequence[chess.Move]
    clocks: Sequence[float | None] = ()  # before each of the last moves
    base_seconds: float | None = None
    increment_seconds: float | None = None
    elo: Sequence[int | None] = (None, None)
    player: Sequence[str] = ("", "")
    outcome: Sequence[int | None] = (None, None)
    game_id: int = 0
    date: int | None = None
    evals: Sequence[float | None] = ()  # before each move, or empty


def line_rows(lines: Sequence[Line]) -> Rows:
    def read(name: str) -> Values:
        if name == "tokens":
            return np.frombuffer(b"".join(_tokens(lines)), np.uint8).reshape(-1, MAX_TOKENS)
        return np.array([value for line in lines for value in _values(line, name)], STORED[name])

    return Rows(sum(len(line.moves) for line in lines), read)


def play_columns(
    names: Iterable[str],
    boards: Sequence[chess.Board],
    ratings: Sequence[Ratings] | None = None,
    clocks: Sequence[Clocks | None] | None = None,
) -> dict[str, Values]:
    """Return each column's numbers for the boards, computed on their games so far."""
    given = [each or Clocks() for each in clocks or [None] * len(boards)]
    if set(names := list(names)) <= set(CLOCK_COLUMNS):
        return {name: np.array([getattr(c, name) for c in given], np.float32) for name in names}
    pairs = ratings or [(None, None)] * len(boards)
    lines = [_so_far(*each) for each in zip(boards, pairs, given, strict=True)]
    stored = line_rows(lines)
    current = np.cumsum([len(line.moves) for line in lines], dtype=np.intp) - 1

    def read(name: str) -> Values:
        if name in STORED:
            return stored[name]
        values = stored[name].copy()
        values[current] = [each.opponent_clock for each in given]
        return values

    rows = Rows(len(stored), read, [*STORED, "opponent_clock"])
    return {name: rows.numbers(name)[current] for name in names}


def _so_far(board: chess.Board, ratings: Sequence[int | None], clocks: Clocks) -> Line:
    known = [rating or None for rating in ratings]
    return Line(
        board.root(),
        [*board.move_stack, chess.Move.null()],  # the move to come is not known
        [*clocks.earlier, clocks.clock],
        clocks.base_seconds,
        clocks.increment_seconds,
        known[::-1] if len(board.move_stack) % 2 else known,
    )


def _values(line: Line, name: str) -> Iterable[Any]:
    count = len(line.moves)
    match name:
        case "move":
            return (encode_move(move) if move else NO_MOVE for move in line.moves)
        case "ply":
            return range(count)
        case "clock":
            return [*[None] * count, *line.clocks][len(line.clocks) :]
        case "increment_seconds" if len(line.clocks) == count:
            control = line.base_seconds, line.increment_seconds
            return islice(cycle(own_increment(x, *control) for x in line.clocks[:2]), count)
        case "eval":
            return line.evals or [None] * count
        case "opponent":
            return islice(cycle(line.player[::-1]), count)
        case "opponent_elo":
            return islice(cycle(line.elo[::-1]), count)
        case "elo" | "player" | "outcome":
            return islice(cycle(getattr(line, name)), count)
    return [getattr(line, name)] * count


def _tokens(lines: Sequence[Line]) -> Iterator[bytes]:
    """A measure asks about one game's positions in turn, so a line carries on from the last."""
    start, board, encoded = None, chess.Board(), list[bytes]()
    for line in (line for line in lines if line.moves):
        played = list(line.moves[:-1])
        if line.start != start or played[: len(board.move_stack)] != board.move_stack:
            start, board = line.start, line.start.copy(stack=False)
            encoded = [encode_board(board)]
        for move in played[len(board.move_stack) :]:
            board.push(move)
            encoded.append(encode_board(board))
        yield from encoded
