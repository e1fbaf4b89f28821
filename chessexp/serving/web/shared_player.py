"""One player for all tabs, set up for the game of whichever is asking."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import chess

from chessexp.players.base import Player, telling
from chessexp.serving.opinions import Network, Searcher
from chessexp.serving.web.games import WebGame
from chessexp.serving.web.json_fields import Json

CANDIDATES = 5


class SharedPlayer:
    def __init__(self, player: Player) -> None:
        self._player, self._lock = player, threading.Lock()
        self.has_strengths: bool = getattr(player, "has_strengths", False)

    def reply(self, game: WebGame) -> chess.Move:
        with self._playing(game) as player:
            return player.move(game.board)

    def think_seconds(self, game: WebGame) -> float | None:
        """Return a person's time over the reply; None if the player has no idea."""
        with self._playing(game) as player:
            return player.think_seconds(game.board) if hasattr(player, "think_seconds") else None

    def opinion(self, game: WebGame) -> Json:
        """Return what the game's model considers or, given a record, what its players would."""
        board, record = game.board, game.record
        with self.predicting() if record else self._playing(game) as player:
            if record:
                ratings = [record.ratings(board.turn)]
                clocks = [record.clocks_at(len(board.move_stack))]
                [policy] = telling(player.policies, clocks)([board], ratings)
                [forecast] = forecasts(player, [board], ratings, clocks)
            else:
                policy, [forecast] = player.policy(board), forecasts(player, [board])
        likeliest = sorted(policy, key=policy.__getitem__, reverse=True)[:CANDIDATES]
        return {
            "candidates": [
                {"move": move.uci(), "san": board.san(move), "probability": policy[move]}
                for move in likeliest
                if policy[move]
            ],
            "policy": {move.uci(): probability for move, probability in policy.items()},
            "forecast": forecast,
        }

    def settings(self, game: WebGame) -> Json:
        """Return those of the game's settings that this player heeds, named as in a PGN's tags."""
        if game.elo and self.has_strengths:
            return {"Elo": game.elo}
        if not isinstance(self._player, Network):
            return {}
        imitated = {"RatingImitated": game.rating} if game.rating else {}
        return imitated | {"Temperature": f"{game.temperature:g}"}

    @contextmanager
    def predicting(self) -> Iterator[Player]:
        """Yield the player as a model of people: in one look, since a search is not a person."""
        with self._lock:
            player = self._at_elo(None)
            if isinstance(player, Searcher):
                player = copy.copy(player)
                player.nodes = 1
            yield player

    @contextmanager
    def _playing(self, game: WebGame) -> Iterator[Player]:
        with self._lock:
            player = self._at_elo(game.elo)
            if isinstance(player, Network) and not (game.elo and self.has_strengths):
                player.temperature, player.rating = game.temperature, game.rating
            if hasattr(player, "reseed"):  # so that a game's luck is its own
                player.reseed(hash((game.seed, len(game.board.move_stack))))
            yield player

    def _at_elo(self, elo: int | None) -> Player:
        player: Any = self._player
        # Where no strength is involved, the player keeps what it was loaded with, such as nodes.
        return player.at_elo(elo) if self.has_strengths and (elo or player.elo) else player


def forecasts(
    player: Player, boards: list[chess.Board], ratings: Any = None, clocks: Any = None
) -> list[dict[str, float] | None]:
    """Return the chances of "white", "draw" and "black" on each board; None without such a head."""
    told = [] if ratings is None else [ratings]
    rows = telling(player.outcomes, clocks)(boards, *told) if isinstance(player, Network) else None
    if rows is None:
        return [None] * len(boards)
    names = chess.COLOR_NAMES
    return [
        {names[not board.turn]: loss, "draw": draw, names[board.turn]: win}
        for board, (loss, draw, win) in zip(boards, rows, strict=True)
    ]
