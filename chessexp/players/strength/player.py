"""A network that plays at one level, whatever ratings it is told."""

from collections.abc import Sequence
from typing import Any

import chess

from chessexp.notation.arrays import Ratings
from chessexp.players.base import Clocks, Policy
from chessexp.players.choosing import draw_move, without_repetitions
from chessexp.players.network import NetworkPlayer
from chessexp.players.strength.habits import shaped_choice
from chessexp.players.strength.table import Level


class LevelPlayer(NetworkPlayer):
    """Shares the network of `source`, which stays as it is. `elo` is the level's, if known."""

    def __init__(self, source: NetworkPlayer, level: Level, elo: int | None = None) -> None:
        super().__init__(
            source.backend,
            source.name,
            seed=source.seed,
            batch_size=source.batch_size,
            strengths=source.strengths,
            **level._asdict(),
        )
        self.elo, self._source = elo, source

    def at_elo(self, elo: int | None) -> NetworkPlayer:
        player = self._source.at_elo(elo)
        player.reseed(self.seed)
        return player

    def choose(self, board: chess.Board, policy: Policy) -> chess.Move:
        board = board.copy(stack=board.halfmove_clock)  # another thread may be reading it
        if self.nodes == 1 and board.occupied.bit_count() > 3:  # else the draw has been weighed
            policy = without_repetitions(board, policy)
        return draw_move(*shaped_choice(board, policy, self.temperature), self._rng)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"elo": self.elo}

    def _told(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None,
        clocks: Sequence[Clocks | None] | None,
    ) -> tuple[Sequence[Ratings], Sequence[Clocks | None]]:
        return super()._told(boards, None, clocks)
