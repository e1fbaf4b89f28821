"""From a policy to the move that is played, and the time that is taken over it."""

import random
from collections.abc import Sequence

import chess

from chessexp.notation.think_times import draw_seconds
from chessexp.players.base import Clocks, Policy
from chessexp.players.material import material_balance

# A repetition is kept when every other move is this much less likely, since the alternative to
# a perpetual check is often a mate.
PLAUSIBLE_SHARE = 0.01
RESERVE_SECONDS = 5  # with no more on the clock, it moves at once
CLOCK_SHARE = 0.1  # of the rest, the most that one move may take
LONGEST_UNTIMED_SECONDS = 15


def draw_move(policy: Policy, temperature: float, rng: random.Random) -> chess.Move:
    top = max(policy, key=policy.__getitem__)
    if not temperature or not policy[top]:
        return top
    weights = [(p / policy[top]) ** (1 / temperature) for p in policy.values()]
    return rng.choices(list(policy), weights)[0]


def draw_pause(chances: Sequence[float], clocks: Clocks | None, rng: random.Random) -> float:
    """Return a person's time from its distribution. No run of such times empties the clock."""
    if clocks is None or clocks.clock is None:
        return min(draw_seconds(chances, None, rng), LONGEST_UNTIMED_SECONDS)
    spare = max(clocks.clock - RESERVE_SECONDS, 0)
    longest = min(spare, CLOCK_SHARE * spare + (clocks.increment_seconds or 0))
    return min(draw_seconds(chances, clocks.clock, rng), longest)


def without_repetitions(board: chess.Board, policy: Policy) -> Policy:
    """Drop the moves that return to an earlier position, if the mover leads in material."""
    if board.halfmove_clock < 3 or material_balance(board, board.turn) <= 0:
        return policy
    trial = board.copy(stack=board.halfmove_clock)
    fresh = {}
    for move, probability in policy.items():
        trial.push(move)
        if not trial.is_repetition(2):
            fresh[move] = probability
        trial.pop()
    plausible = fresh and max(fresh.values()) >= PLAUSIBLE_SHARE * max(policy.values())
    return fresh if plausible else policy
