"""Solving puzzles, and the rating that the solved ones imply."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import chess
import numpy as np
from tqdm import tqdm

from chessexp.errors import ChessexpError
from chessexp.evaluation.metrics import Metric, Tally, estimate, tally
from chessexp.evaluation.puzzles.puzzle_file import Puzzle
from chessexp.evaluation.statistics import Estimate, wilson
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.base import Player

PUZZLES_SOLVED = Metric("puzzles_solved", "puzzles solved", "%", 1, main=True, interval="wilson")
PUZZLES_AT_ONCE = 256
RATING_BAND = 400


@dataclass(frozen=True)
class PuzzleResults:
    player: dict[str, Any]
    attempts: list[dict[str, Any]]  # `puzzle_id`, `rating` and `solved`, in the file's order

    def to_json(self) -> dict[str, Any]:
        rated = [attempt for attempt in self.attempts if attempt["rating"] is not None]
        rated.sort(key=lambda attempt: attempt["rating"])
        bands = groupby(rated, lambda attempt: attempt["rating"] // RATING_BAND * RATING_BAND)
        rating = puzzle_rating([attempt["rating"] for attempt in rated], _summary(rated)["solved"])
        return {
            "player": self.player,
            **_summary(self.attempts),
            **rating.fields("rating"),
            "bands": {
                f"{low}-{low + RATING_BAND - 1}": _summary(list(band)) for low, band in bands
            },
        }


def tally_attempts(attempts: list[dict[str, Any]]) -> Tally:
    return tally((row, attempt["solved"], 1) for row, attempt in enumerate(attempts, 1))


def _summary(attempts: list[dict[str, Any]]) -> dict[str, Any]:
    solved = sum(attempt["solved"] for attempt in attempts)
    rate = estimate(tally_attempts(attempts), PUZZLES_SOLVED)
    return {"puzzles": len(attempts), "solved": solved, **rate.fields("rate")}


def puzzle_rating(ratings: Sequence[int], solved: int) -> Estimate:
    """Return the Elo rating that is expected to solve that many, between 0 and `MAX_RATING`.

    It is the rating of greatest likelihood. Its interval is that of the share solved, carried
    over, which does not assume that the player fails in the pattern that Elo predicts.
    """
    from scipy.optimize import brentq  # slow to import

    if not len(ratings):
        return Estimate(None)
    difficulty = np.array(ratings)

    def expected(rating: float) -> float:
        return float(np.mean(1 / (1 + 10 ** ((difficulty - rating) / 400))))

    def rating_for(share: float) -> float:
        share = min(max(share, expected(0)), expected(MAX_RATING))
        return float(brentq(lambda rating: expected(rating) - share, 0, MAX_RATING))

    share = solved / len(ratings)
    return Estimate(*map(rating_for, (share, *wilson(share, len(ratings)))))


def solve_puzzles(player: Player, puzzles: Iterable[Puzzle]) -> PuzzleResults:
    """Count a puzzle as solved if the player finds every move of it, or any mate on the way."""
    attempts = []
    waiting = iter(tqdm(puzzles, "puzzles", unit=" puzzles", disable=None, leave=False))
    while batch := list(islice(waiting, PUZZLES_AT_ONCE)):
        attempts += [
            {"puzzle_id": puzzle.puzzle_id, "rating": puzzle.rating, "solved": solved}
            for puzzle, solved in zip(batch, _attempt(player, batch), strict=True)
        ]
    if not attempts:
        raise ChessexpError("There is no puzzle to solve. Give a file with at least one row.")
    return PuzzleResults(player.describe(), attempts)


def _attempt(player: Player, puzzles: list[Puzzle]) -> list[bool]:
    solved = [False] * len(puzzles)
    boards: dict[int, chess.Board] = {i: puzzle.start.copy() for i, puzzle in enumerate(puzzles)}
    while boards:
        for index, board in boards.items():
            if line := puzzles[index].moves:
                board.push(line[len(board.move_stack)])  # the opponent's move
        answers = player.moves(list(boards.values()))
        for (index, board), move in zip(list(boards.items()), answers, strict=True):
            solution = puzzles[index].moves
            board.push(move)
            found = move in puzzles[index].answers or board.move_stack == solution
            solved[index] = found or board.is_checkmate()
            if solved[index] or not solution or move != solution[len(board.move_stack) - 1]:
                del boards[index]
    return solved
