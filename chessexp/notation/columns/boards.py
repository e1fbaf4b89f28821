"""Rows from python-chess's boards and moves, equal to those that a shard would hold."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

import chess
import numpy as np

from chessexp.notation.clocks import CLOCK_COLUMNS, Clocks
from chessexp.notation.columns.rows import STORED, Rows, Values
from chessexp.notation.moves import NO_MOVE, encode_move
from chessexp.notation.tokens import MAX_TOKENS, encode_board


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


def line_rows(lines: Sequence[Line]) -> Rows:
    def read(name: str) -> Values:
        if name == "tokens":
            return np.frombuffer(b"".join(_tokens(lines)), np.uint8).reshape(-1, MAX_TOKENS)
        return np.array([value for line in lines for value in _values(line, name)], STORED[name])

    return Rows(sum(len(line.moves) for line in lines), read)


def play_columns(
    names: Iterable[str],
    boards: Sequence[chess.Board],
    ratings: Sequence[tuple[int | None, int | None]] | None = None,
    clocks: Sequence[Clocks | None] | None = None,
) -> dict[str, Values]:
    """Return each column's numbers for the boards, computed on their games so far."""
    told = [each or Clocks() for each in clocks or [None] * len(boards)]
    if set(names := list(names)) <= set(CLOCK_COLUMNS):
        return {name: np.array([getattr(c, name) for c in told], np.float32) for name in names}
    pairs = ratings or [(None, None)] * len(boards)
    lines = [_so_far(*each) for each in zip(boards, pairs, told, strict=True)]
    stored = line_rows(lines)
    current = np.cumsum([len(line.moves) for line in lines], dtype=np.intp) - 1

    def read(name: str) -> Values:
        if name in STORED:
            return stored[name]
        values = stored[name].copy()
        values[current] = [each.opponent_clock for each in told]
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
