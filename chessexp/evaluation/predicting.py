"""From a file of positions to a table of a player's answers, a batch at a time."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import chess
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from tqdm import tqdm

from chessexp.datamodules.loading.game_rows import game_clocks
from chessexp.datamodules.preparing.games import read_games
from chessexp.datamodules.preparing.sifting import Skip
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import ratings_for
from chessexp.formatting import printable
from chessexp.notation.clocks import Clocks
from chessexp.notation.histories import has_history
from chessexp.notation.parsing import parse_fen
from chessexp.notation.ratings import Ratings
from chessexp.notation.tables import Table, read_table
from chessexp.outputs import Outputs, Place
from chessexp.players.base import Player, Policy

log = logging.getLogger(__name__)

Item = TypeVar("Item")
OnSkip = Callable[[str], None]  # called for each line or game that is left out

BATCH = 256
GROUP_ROWS = 16_384  # written at a time
_WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}
_GAME_ORIGIN = {"file": pa.string(), "line": pa.int64(), "game_id": pa.uint64(), "ply": pa.int64()}
_ANSWER = {"fen": pa.string(), "move": pa.string(), "probability": pa.float64()}
_PLAYED = {"played": pa.string(), "played_probability": pa.float64()}


class Position(NamedTuple):
    origin: tuple[Any, ...]  # the values of the output's first columns, which say where it is from
    board: chess.Board
    played: chess.Move | None = None
    ratings: Ratings = (None, None)
    clocks: Clocks | None = None


def predict_file(
    player: Player, source: Place, output: Place, *, overwrite: bool = False
) -> dict[str, Any]:
    """Write a row for each position of `source`, and log whatever is left out.

    The output appears only when it is whole. A source with no readable position is an error.
    """
    if (writer := _WRITERS.get(Path(output).suffix.lower())) is None:
        raise ChessexpError(
            f"Cannot tell the format of {output}. End its name in .parquet or .csv."
        )
    outputs = Outputs("predict", [source], overwrite)
    outputs.check(output)
    source, summary = os.path.expanduser(source), {"positions": 0, "skipped": 0}

    def on_skip(message: str) -> None:
        summary["skipped"] += 1
        # A file's text must not be able to steer the terminal.
        log.warning("Skipped %s", printable(message))

    if table := read_table(source):
        positions = table_positions(table, on_skip, player.needs_history)
        schema = pa.schema({table.unit: pa.int64()} | _ANSWER)
    else:
        positions = game_positions(source, on_skip, player.needs_history)
        schema = pa.schema(_GAME_ORIGIN | _ANSWER | _PLAYED)
    with (
        outputs.writing(output) as partial,
        writer(str(partial), schema) as file,
        tqdm(positions, total=table and table.total, unit=" positions", disable=None) as bar,
    ):
        batches = _batched(bar, BATCH)
        rows = (row[: len(schema)] for batch in batches for row in _answers(player, batch))
        for group in _batched(rows, GROUP_ROWS):
            file.write_table(pa.table([*zip(*group, strict=True)], schema=schema))
            summary["positions"] += len(group)
        if not summary["positions"]:
            raise ChessexpError(
                f"{source} holds no position that can be scored. Give PGN, one FEN a line, or a "
                "table with a column named fen."
            )
    return summary | {"output": str(output), "player": player.describe()}


def table_positions(table: Table, on_skip: OnSkip, needs_history: bool) -> Iterator[Position]:
    for row in table.rows:
        try:
            board = parse_fen(row.cells["fen"])
        except ChessexpError as error:
            on_skip(table.describe(row, error))
            continue
        if needs_history and not has_history(board):
            raise ChessexpError(
                f"This model reads a game's moves, which {table.path} lacks. Give PGN."
            )
        yield Position((row.number,), board)


def game_positions(source: str, on_skip: OnSkip, needs_history: bool) -> Iterator[Position]:
    """Yield every position of a PGN source, with what its players knew."""

    def report(skip: Skip) -> None:
        for line in skip.lines:
            place = skip.place._replace(line=line)
            on_skip(f"{skip._replace(place=place).describe()} ({skip.reason})")

    for game in read_games(source, on_skip=report):
        assert game.place is not None
        file, line, board = game.place.file, game.place.line, game.start.copy()
        if needs_history and not has_history(board):
            on_skip(f"{file}, line {line}: This model cannot read a game that starts from a FEN.")
            continue
        for ply, (move, clocks) in enumerate(zip(game.moves, game_clocks(game), strict=True)):
            origin = (file, line, game.game_id, ply)
            yield Position(origin, board.copy(), move, ratings_for(game, board.turn), clocks)
            board.push(move)


def _batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def _answers(player: Player, batch: list[Position]) -> Iterator[tuple[Any, ...]]:
    is_open = [any(position.board.generate_legal_moves()) for position in batch]
    asked = [position for position, has_move in zip(batch, is_open, strict=True) if has_move]
    policies: Iterator[Policy] = iter(
        player.policies(
            [position.board for position in asked],
            [position.ratings for position in asked],
            clocks=[position.clocks for position in asked],
        )
    )
    for (origin, board, played, _, _), has_move in zip(batch, is_open, strict=True):
        policy = next(policies) if has_move else {}
        best, _ = max(policy.items(), key=itemgetter(1), default=(None, 0))
        shares = [
            policy.get(move, 0.0) if move and player.has_policy else None for move in (best, played)
        ]
        names = [move and move.uci() for move in (best, played)]
        yield *origin, board.fen(), names[0], shares[0], names[1], shares[1]
