"""What keeps weak play a person's: no freak moves, varied openings, and won endings finished."""

import chess

from chessexp.players.base import Policy
from chessexp.players.material import material_balance
from chessexp.players.search.verdicts import DRAW, MATE, verdict

PLAUSIBLE_SHARE = 0.02  # of the likeliest move's probability; a high temperature adds no others
OPENING_PLIES, OPENING_SHARE = 8, 0.1
WINNING_LEAD = 4  # pawns
MOPPING_UP_TEMPERATURE = 0.5
BASIC_MATE_PLIES = 60  # it may wander as people do, so long as the mate still comes by then


def shaped_choice(board: chess.Board, policy: Policy, temperature: float) -> tuple[Policy, float]:
    """Return the moves to draw from, and the temperature to draw them at."""
    share, lead = PLAUSIBLE_SHARE, material_balance(board, board.turn)
    if temperature < 1 and _is_early(board):
        temperature, share = 1.0, OPENING_SHARE
    if lead >= WINNING_LEAD and not _has_pieces(board, not board.turn):
        policy, temperature = _finishing(board, policy), min(temperature, MOPPING_UP_TEMPERATURE)
    elif lead > 0:
        policy = {m: p for m, p in policy.items() if not _stalemates(board, m)} or policy
    least = share * max(policy.values())
    return {move: p for move, p in policy.items() if p >= least}, temperature


def _is_early(board: chess.Board) -> bool:
    """A puzzle's FEN may also say move 1, but then more than a trade's worth of men is gone."""
    return board.ply() < OPENING_PLIES and board.occupied.bit_count() >= 30


def _has_pieces(board: chess.Board, color: chess.Color) -> bool:
    return bool(board.occupied_co[color] & ~board.kings & ~board.pawns)


def _stalemates(board: chess.Board, move: chess.Move) -> bool:
    board.push(move)
    found = board.is_stalemate()
    board.pop()
    return found


def _has_repeated(board: chess.Board) -> bool:
    earlier = board.copy(stack=board.halfmove_clock)
    while earlier.move_stack:
        if earlier.is_repetition(2):
            return True
        earlier.pop()
    return False


def _finishing(board: chess.Board, policy: Policy) -> Policy:
    """Keep a mate, or else the moves that leave time for one, or at least do not draw."""
    verdicts, ends_at = {}, {}
    for move in policy:
        board.push(move)
        verdicts[move] = found = verdict(board)
        if found is not None and found > DRAW:
            ends_at[move] = 0 if found == MATE else board.halfmove_clock + MATE - found
        board.pop()
    kept = [move for move, end in ends_at.items() if not end]
    if not kept and ends_at and board.occupied.bit_count() == 3:
        # The defender could force a third repetition, except on the shortest way.
        latest = max(0 if _has_repeated(board) else BASIC_MATE_PLIES, min(ends_at.values()))
        kept = [move for move, end in ends_at.items() if end <= latest]
    kept = kept or [move for move, found in verdicts.items() if found is None or found > DRAW]
    return {move: policy[move] for move in kept} or policy
