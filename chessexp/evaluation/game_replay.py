"""One human game, scored a move at a time against a player's answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import chess
import numpy as np
from numpy.typing import NDArray

from chessexp.datamodules.loading.game_rows import game_clocks
from chessexp.evaluation.game_sources import board_at
from chessexp.evaluation.move_slices import label_moves
from chessexp.evaluation.think_time import GameTimes
from chessexp.notation.games import Game
from chessexp.notation.think_times import mean_seconds
from chessexp.players.base import Policy

SMALLEST_PROBABILITY = 1e-12  # keeps the log loss finite
METRICS = ("top1", "top3", "log_loss")
HABITS = ("captures", "checks", "promotions")
SUMMED = (
    "positions",
    *METRICS,
    *(f"{who}_{habit}" for who in ("player", "human") for habit in HABITS),
)

Sums = NDArray[np.float64]  # one total for each of SUMMED


@dataclass(frozen=True)
class GameScore:
    game_id: int
    slices: dict[tuple[str, str], Sums]  # by (kind, value), such as ("phase", "endgame")
    times: GameTimes | None = None  # if the player predicts them

    def total(self) -> Sums:
        return np.sum([sums for (kind, _), sums in self.slices.items() if kind == "phase"], axis=0)


class Replay:
    """Stands at `ply`, and is scored up to `end`, on the moves of `colors`."""

    def __init__(
        self,
        game: Game,
        ply: int,
        by: Sequence[str],
        min_clock: float | None,
        is_timed: bool,
        colors: Sequence[chess.Color] = chess.COLORS,
    ) -> None:
        self.game, self.ply, self.board = game, ply, board_at(game, ply)
        self.clocks, self.labels = game_clocks(game), label_moves(game, by)
        self.score = GameScore(game.game_id, {}, GameTimes.of(game) if is_timed else None)
        hurried = (
            ply
            for ply, (own, other, *_) in enumerate(self.clocks)
            if min_clock and any(left is not None and left < min_clock for left in (own, other))
        )
        self.end = next(hurried, len(game.moves))
        self.colors = colors
        self._pass_other_side()

    def knows_time(self) -> bool:
        return self.score.times is not None and not math.isnan(self.score.times.spent[self.ply])

    def foresee(self, chances: Sequence[float], use_clocks: bool) -> None:
        assert self.score.times is not None
        clock = self.clocks[self.ply].clock if use_clocks else None
        self.score.times.predicted[self.ply] = mean_seconds(chances, clock)

    def advance(self, policy: Policy) -> None:
        board, human = self.board, self.game.moves[self.ply]
        best = max(policy.values())
        favourites = [_habits(board, move) for move, p in policy.items() if p == best]
        row = np.array(
            [
                1,
                top_k_credit(policy, human, 1),
                top_k_credit(policy, human, 3),
                -math.log(max(policy.get(human, 0), SMALLEST_PROBABILITY)),
                *(sum(habit) / len(favourites) for habit in zip(*favourites, strict=True)),
                *_habits(board, human),
            ]
        )
        for kind, labels in self.labels.items():
            key = kind, labels[self.ply]
            self.score.slices[key] = self.score.slices.get(key, 0) + row
        self._step()
        self._pass_other_side()

    def _pass_other_side(self) -> None:
        if self.ply < self.end and self.board.turn not in self.colors:
            self._step()

    def _step(self) -> None:
        self.board.push(self.game.moves[self.ply])
        self.ply += 1


def top_k_credit(policy: Policy, move: chess.Move, k: int) -> float:
    """Return the chance that `move` is among the first `k` when ties are broken at random."""
    if move not in policy:
        return 0.0
    probabilities, own = list(policy.values()), policy[move]
    ahead = sum(p > own for p in probabilities)
    return min(max((k - ahead) / probabilities.count(own), 0.0), 1.0)


def _habits(board: chess.Board, move: chess.Move) -> tuple[bool, bool, bool]:
    return board.is_capture(move), board.gives_check(move), bool(move.promotion)
