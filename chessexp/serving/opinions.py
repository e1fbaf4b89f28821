"""What a player thinks of one position, as the UCI engine and the browser board show it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import chess

from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.accuracy import LOGIT_PER_CENTIPAWN
from chessexp.players.base import Clocks, Player, Policy, board_after
from chessexp.players.material import material_balance

if TYPE_CHECKING:  # `uciok` does not wait for NumPy
    from chessexp.players.network import NetworkPlayer

MAX_TEMPERATURE = 10
MAX_EXPECTED_SCORE = 0.999  # about 19 pawns on Lichess's curve


class Score(NamedTuple):
    """How the mover stands after a move."""

    centipawns: int
    mates: int = 0  # in so many moves; negative if the mover is mated
    chances: tuple[float, float, float] | None = None  # of a win, a draw and a loss


class Opinion(NamedTuple):
    lines: list[tuple[chess.Move, Score]]  # the move to play, then the next likeliest
    policy: Policy  # empty if the player only names a move


def check_temperature(temperature: float) -> None:
    """Refuse a --temperature that a UCI option or the board's control could not show."""
    if temperature > MAX_TEMPERATURE:
        raise ChessexpError(
            f"--temperature must be from 0 to {MAX_TEMPERATURE}, not {temperature:g}."
        )


def consider(
    player: Player,
    board: chess.Board,
    allowed: Sequence[chess.Move],
    line_count: int,
    clocks: Clocks | None = None,
) -> Opinion:
    """Return the player's choice among the `allowed` moves, and its runners-up."""
    if not player.has_policy:
        return rank_by_material(board, allowed, line_count, first=player.move(board, clocks=clocks))
    whole = player.policy(board, clocks=clocks)
    policy = {move: whole.get(move, 0.0) for move in allowed}
    chosen = player.choose(board, policy, clocks)
    if not player.is_network:
        return rank_by_material(board, allowed, line_count, first=chosen)._replace(policy=policy)
    moves = sorted(policy, key=lambda move: (move != chosen, -policy[move]))[:line_count]
    after = [board_after(board, move) for move in moves]
    their_clocks = clocks and [clocks.after(0)] * len(moves)
    # The move waits for its score, so that takes one pass and follows no line.
    outcomes = cast("NetworkPlayer", player).head_outcomes(after, None, their_clocks)
    forecasts: Sequence[list[float] | None] = outcomes or [None] * len(moves)
    return Opinion(list(zip(moves, map(_score, after, forecasts), strict=True)), policy)


def rank_by_material(
    board: chess.Board,
    allowed: Sequence[chess.Move],
    line_count: int,
    first: chess.Move | None = None,
) -> Opinion:
    """Return `first`, if it is allowed, then the moves that mate or leave the most material."""
    lines = [(move, _score(board_after(board, move), None)) for move in allowed]
    lines.sort(key=lambda line: (line[0] != first, not line[1].mates, -line[1].centipawns))
    return Opinion(lines[:line_count], {})


def centipawns_for(expected_score: float) -> int:
    """Return the advantage at which Lichess expects that score.

    >>> centipawns_for(0.5), centipawns_for(0.75), centipawns_for(0.25)
    (0, 298, -298)
    """
    bounded = min(max(expected_score, 1 - MAX_EXPECTED_SCORE), MAX_EXPECTED_SCORE)
    return round(math.log(bounded / (1 - bounded)) / LOGIT_PER_CENTIPAWN)


def _score(after: chess.Board, forecast: Sequence[float] | None) -> Score:
    if after.is_checkmate():
        return Score(centipawns_for(1), mates=True, chances=(1, 0, 0))
    if after.is_stalemate() or after.is_insufficient_material():
        return Score(0, chances=(0, 1, 0))
    if forecast is None:
        return Score(100 * material_balance(after, not after.turn))
    win, draw, loss = forecast  # the opponent's loss, draw and win
    return Score(centipawns_for(win + draw / 2), chances=(win, draw, loss))
