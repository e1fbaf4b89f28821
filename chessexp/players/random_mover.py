"""The floor of every measure: a legal move at random."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import chess

from chessexp.players.base import Clocks, Player, Policy, playable_moves

if TYPE_CHECKING:
    from chessexp.notation.arrays import Ratings


class RandomPlayer(Player):
    """Plays each legal move with the same probability."""

    name = "random"
    has_policy = True

    def __init__(self, seed: int = 0) -> None:
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self.seed, self._rng = seed, random.Random(seed)

    def moves(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[chess.Move]:
        return [self._rng.choice(playable_moves(board)) for board in boards]

    def policies(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[Policy]:
        return [dict.fromkeys(moves, 1 / len(moves)) for moves in map(playable_moves, boards)]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "seed": self.seed}
