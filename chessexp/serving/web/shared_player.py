"""One player for all tabs. Each request gets a copy under its own game's settings."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import chess

from chessexp.players.base import Player
from chessexp.serving.web.games import Json, WebGame, named_move

CANDIDATES = 5


class SharedPlayer:
    def __init__(self, player: Player) -> None:
        self._player, self._lock = player, threading.Lock()

    def reply(self, game: WebGame) -> chess.Move:
        with self._playing(game) as player:
            return player.move(game.board)

    def think_seconds(self, game: WebGame) -> float | None:
        """Return a person's time over the reply; None if the player cannot predict it."""
        with self._playing(game) as player:
            return player.think_seconds(game.board)

    def opinion(self, game: WebGame) -> Json:
        """Return what the game's model considers or, given a record, what its players would."""
        board, record = game.board, game.record
        with self.predicting() if record else self._playing(game) as player:
            if record:
                ratings = [record.ratings(board.turn)]
                clocks = [record.clocks_at(len(board.move_stack))]
                [policy] = player.policies([board], ratings, clocks=clocks)
                [forecast] = forecasts(player, [board], ratings, clocks)
            else:
                policy, [forecast] = player.policy(board), forecasts(player, [board])
        likeliest = sorted(policy, key=policy.__getitem__, reverse=True)[:CANDIDATES]
        return {
            "candidates": [
                named_move(board, move) | {"probability": policy[move]}
                for move in likeliest
                if policy[move]
            ],
            "policy": {move.uci(): probability for move, probability in policy.items()},
            "forecast": forecast,
        }

    def settings(self, game: WebGame) -> Json:
        """Return those of the game's settings that this player heeds, named as in a PGN's tags."""
        if game.elo and self._player.has_strengths:
            return {"Elo": game.elo}
        if not self._player.is_network:
            return {}
        imitated = {"RatingImitated": game.rating} if game.rating else {}
        return imitated | {"Temperature": f"{game.temperature:g}"}

    @contextmanager
    def predicting(self) -> Iterator[Player]:
        """Yield the player for predicting human moves: without search, at the game's ratings."""
        with self._lock:
            player = self._player
            yield player.with_settings(rating=None, nodes=1) if player.is_network else player

    @contextmanager
    def _playing(self, game: WebGame) -> Iterator[Player]:
        changes: dict[str, Any] = {}
        if game.elo and self._player.has_strengths:
            changes = {"elo": game.elo}
        elif self._player.is_network:  # it keeps what else it was loaded with, such as nodes
            changes = {"temperature": game.temperature, "rating": game.rating}
        if self._player.samples_moves:  # so that one tab's moves do not depend on another's
            changes["seed"] = hash((game.seed, len(game.board.move_stack)))
        with self._lock:
            yield self._player.with_settings(**changes) if changes else self._player


def forecasts(
    player: Player, boards: list[chess.Board], ratings: Any = None, clocks: Any = None
) -> list[dict[str, float] | None]:
    """Return the chances of "white", "draw" and "black" on each board; None without such a head."""
    rows = player.outcomes(boards, ratings, clocks=clocks)
    if rows is None:
        return [None] * len(boards)
    names = chess.COLOR_NAMES
    return [
        {names[not board.turn]: loss, "draw": draw, names[board.turn]: win}
        for board, (loss, draw, win) in zip(boards, rows, strict=True)
    ]
