"""Games as the rows that their shards would hold, and prepared rows as games again."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import chess
import numpy as np

from chessexp.config.data import NO_HOLDOUT, Holdout
from chessexp.datamodules.loading.row_groups import numbers
from chessexp.datamodules.loading.selection import Selection, held_out_rows
from chessexp.datamodules.manifest import read_manifest
from chessexp.notation.arrays import Line, line_rows
from chessexp.notation.clocks import Clocks, clocks_at
from chessexp.notation.columns import STORED, Rows
from chessexp.notation.games import Game
from chessexp.notation.moves import decode_move
from chessexp.notation.tags import read_date, read_player, write_date
from chessexp.notation.tokens import decode_board

_WHITE_AND_BLACK_OUTCOMES = {"1-0": (1, -1), "0-1": (-1, 1), "1/2-1/2": (0, 0)}


def game_rows(games: Iterable[Game]) -> Rows:
    """Return one row for each move of each game, in order."""
    return line_rows([_line(game) for game in games])


def game_clocks(game: Game) -> list[Clocks]:
    """Return what to tell a player before each move, so that it sees what training would."""
    # As in the column `opponent_clock`, the last move has the opponent's clock from a move before.
    readings = [*game.clocks, *game.clocks[-2:][:1]]
    control = game.base_seconds, game.increment_seconds
    return [clocks_at(ply, readings, *control) for ply in range(len(game.moves))]


def _line(game: Game) -> Line:
    order = 1 if game.start.turn == chess.WHITE else -1
    return Line(
        game.start,
        game.moves,
        game.clocks,
        game.base_seconds,
        game.increment_seconds,
        elo=(game.white_elo, game.black_elo)[::order],
        player=[read_player(game.tags.get(side)) or "" for side in ("White", "Black")][::order],
        outcome=_WHITE_AND_BLACK_OUTCOMES.get(game.result, (None, None))[::order],
        game_id=game.game_id,
        date=read_date(game.tags),
        evals=game.evals,
    )


_RESULTS = {1: "1-0", 0: "1/2-1/2", -1: "0-1"}  # by White's outcome


def read_prepared_games(folder: Path, split: str, holdout: Holdout = NO_HOLDOUT) -> Iterator[Game]:
    """Yield the split's games in stored order, apart from those that `holdout` leaves out.

    Of the tags, shards hold only the players and the date.
    """
    yield from read_selected_games(held_out_rows([read_manifest(folder)], split, None, holdout))


def read_selected_games(selection: Selection) -> Iterator[Game]:
    """Yield each game whose first row is selected."""
    for index, group in selection.scan(*STORED):
        is_first = numbers(group, "ply") == 0
        table = group.filter(selection.kept(index)[is_first][np.cumsum(is_first) - 1])
        starts = np.flatnonzero(numbers(table, "ply") == 0).tolist()
        moves, clocks, evals = (table[name].to_pylist() for name in ("move", "clock", "eval"))
        players, increments = table["player"].to_pylist(), table["increment_seconds"].to_pylist()
        extents = (slice(*ends) for ends in pairwise([*starts, len(table)]))
        for first_row, rows in zip(table.take(starts).to_pylist(), extents, strict=True):
            # A berserker's rows have no increment, so the game's is the larger of the two sides'.
            first_row["increment_seconds"] = max(increments[rows][:2], key=lambda each: each or 0)
            yield _game(first_row, moves[rows], clocks[rows], evals[rows], players[rows][:2])


def _game(
    first_row: dict[str, Any],
    moves: Sequence[int],
    clocks: list[float | None],
    evals: list[float | None],
    players: Sequence[str | None],
) -> Game:
    start = decode_board(first_row["tokens"])
    ratings = {start.turn: first_row["elo"], not start.turn: first_row["opponent_elo"]}
    outcome, sign = first_row["outcome"], 1 if start.turn == chess.WHITE else -1
    tags = dict(zip(("White", "Black")[::sign], [*players, first_row["opponent"]], strict=False))
    tags["Date"] = first_row["date"] and write_date(first_row["date"])
    return Game(
        game_id=first_row["game_id"],
        start=start,
        moves=[decode_move(move) for move in moves],
        white_elo=ratings[chess.WHITE],
        black_elo=ratings[chess.BLACK],
        result="*" if outcome is None else _RESULTS[sign * outcome],
        tags={name: value for name, value in tags.items() if value},
        base_seconds=first_row["base_seconds"],
        increment_seconds=first_row["increment_seconds"],
        clocks=clocks if any(clock is not None for clock in clocks) else [],
        evals=evals if any(pawns is not None for pawns in evals) else [],
    )
