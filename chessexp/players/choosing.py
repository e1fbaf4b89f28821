"""From a policy to the move that is played, and the time that is taken over it."""

import random
from collections.abc import Sequence

import chess

from chessexp.notation.think_times import draw_seconds
from chessexp.players.base import Clocks, Policy
from chessexp.players.endings import DRAW, MATE, exact_score
from chessexp.players.material import material_balance
from chessexp.players.strength import Level

# A repetition is kept when every other move is this much less likely, since the alternative to
# a perpetual check is often a mate.
PLAUSIBLE_SHARE = 0.01
RESERVE_SECONDS = 5  # with no more on the clock, it moves at once
CLOCK_SHARE = 0.1  # of the rest, the most that one move may take
LONGEST_UNTIMED_SECONDS = 15

# These make play at an `elo` look human: no random moves, varied openings, won endings finished.
LEVEL_SHARE = 0.02  # of the likeliest move's probability; a high temperature adds no others
OPENING_PLIES, OPENING_SHARE = 8, 0.1
WINNING_LEAD = 4  # pawns
WON_ENDING_TEMPERATURE = 0.5
BASIC_MATE_PLIES = 60  # it may wander as people do, so long as the mate still comes by then


def draw_move(policy: Policy, temperature: float, rng: random.Random) -> chess.Move:
    top = max(policy, key=policy.__getitem__)
    if not temperature or not policy[top]:
        return top
    weights = [(p / policy[top]) ** (1 / temperature) for p in policy.values()]
    return rng.choices(list(policy), weights)[0]


def draw_pause(chances: Sequence[float], clocks: Clocks | None, rng: random.Random) -> float:
    """Draw a thinking time, capped so that no series of them can run out the clock."""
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


def draw_at_level(
    board: chess.Board, policy: Policy, level: Level, rng: random.Random
) -> chess.Move:
    board = board.copy(stack=board.halfmove_clock)  # another thread may be reading it
    # A search, and the tablebases of three pieces, take repetition into account themselves.
    if level.nodes == 1 and board.occupied.bit_count() > 3:
        policy = without_repetitions(board, policy)
    return draw_move(*_candidates(board, policy, level.temperature), rng)


def _candidates(board: chess.Board, policy: Policy, temperature: float) -> tuple[Policy, float]:
    """Return the moves to draw from, and the temperature to draw them at."""
    share, lead = LEVEL_SHARE, material_balance(board, board.turn)
    if temperature < 1 and _is_early(board):
        temperature, share = 1.0, OPENING_SHARE
    if lead >= WINNING_LEAD and not _has_pieces(board, not board.turn):
        policy, temperature = _finishing(board, policy), min(temperature, WON_ENDING_TEMPERATURE)
    elif lead > 0:
        policy = {m: p for m, p in policy.items() if not _stalemates(board, m)} or policy
    least = share * max(policy.values())
    return {move: p for move, p in policy.items() if p >= least}, temperature


def _is_early(board: chess.Board) -> bool:
    """A puzzle's FEN may also say move 1, but then more than two pieces are gone."""
    return board.ply() < OPENING_PLIES and board.occupied.bit_count() >= 30


def _has_pieces(board: chess.Board, color: chess.Color) -> bool:
    return bool(board.occupied_co[color] & ~board.kings & ~board.pawns)


def _stalemates(board: chess.Board, move: chess.Move) -> bool:
    board.push(move)
    is_stalemate = board.is_stalemate()
    board.pop()
    return is_stalemate


def _has_repeated(board: chess.Board) -> bool:
    earlier = board.copy(stack=board.halfmove_clock)
    while earlier.move_stack:
        if earlier.is_repetition(2):
            return True
        earlier.pop()
    return False


def _finishing(board: chess.Board, policy: Policy) -> Policy:
    """Keep a mate, or else the moves that leave time for one, or at least do not draw."""
    scores, ends_at = {}, {}
    for move in policy:
        board.push(move)
        scores[move] = score = exact_score(board)
        if score is not None and score > DRAW:
            ends_at[move] = 0 if score == MATE else board.halfmove_clock + MATE - score
        board.pop()
    kept = [move for move, end in ends_at.items() if not end]
    if not kept and ends_at and board.occupied.bit_count() == 3:
        # The defender could force a third repetition, except on the shortest way.
        latest = max(0 if _has_repeated(board) else BASIC_MATE_PLIES, min(ends_at.values()))
        kept = [move for move, end in ends_at.items() if end <= latest]
    kept = kept or [move for move, score in scores.items() if score is None or score > DRAW]
    return {move: policy[move] for move in kept} or policy
