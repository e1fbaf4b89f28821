"""A player from a user's package, whose faults end in one line that names it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import chess

from chessexp.errors import ChessexpError
from chessexp.players.base import Player, playable_moves
from chessexp.plugins import Plugin


def guarded_player(plugin: Plugin, make: Callable[[], Any], name: str) -> Player:
    with plugin.blamed():
        player = make()
    if not isinstance(player, Player):
        raise ChessexpError(
            f"{plugin} gave a {type(player).__name__}, not a Player. Make {plugin.target} return "
            "an instance of a subclass of chessexp.players.base.Player."
        )
    if not hasattr(player, "name"):
        player.name = name
    # On the instance, so that the player keeps its class and whatever else it offers.
    vars(player).update(
        moves=_guarded(plugin, player.moves, _is_legal, "a legal chess.Move"),
        policies=_guarded(plugin, player.policies, _is_policy, "legal moves with shares of 1"),
    )
    return player


def _guarded(
    plugin: Plugin,
    method: Callable[..., Any],
    is_sound: Callable[[Any, list[chess.Move]], bool],
    wanted: str,
) -> Callable[..., Any]:
    def checked(boards: Sequence[chess.Board], *arguments: Any, **keywords: Any) -> list[Any]:
        legal = [playable_moves(board) for board in boards]
        with plugin.blamed():
            answers = list(method(boards, *arguments, **keywords))
        if len(answers) != len(boards):
            raise ChessexpError(
                f"{plugin} gave {len(answers)} answers for {len(boards)} boards. Give one a board."
            )
        for board, moves, answer in zip(boards, legal, answers, strict=True):
            if not is_sound(answer, moves):
                raise ChessexpError(
                    f"{plugin} gave {repr(answer)[:80]} in {board.fen()}. Make it give {wanted}."
                )
        return answers

    return checked


def _is_legal(move: Any, legal: list[chess.Move]) -> bool:
    return isinstance(move, chess.Move) and move in legal


def _is_policy(policy: Any, legal: list[chess.Move]) -> bool:
    if not (isinstance(policy, Mapping) and policy.keys() <= set(legal)):
        return False
    return math.isclose(sum(policy.values()), 1, abs_tol=1e-3)
