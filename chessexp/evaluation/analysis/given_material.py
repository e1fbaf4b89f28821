"""The material that a move gives away, which Win% cannot see in a lost position."""

import chess
from chess.engine import Score

from chessexp.evaluation.analysis.analyst import MATE_CENTIPAWNS
from chessexp.players.material import balance_after_captures, material_balance

EXCHANGE_PLIES = 8
SOUND_MARGIN = 100  # centipawns


def material_given_away(
    board: chess.Board, move: chess.Move, best: chess.Move, *, before: Score, after: Score
) -> int:
    """Return the pawns' worth that the opponent wins by captures after `move` but not `best`.

    Failing to win material is not giving it away, and neither is a sound sacrifice: one that
    keeps the mover's score (`before`, then `after`) and does not leave the mover worse.
    """
    was, now = (score.score(mate_score=MATE_CENTIPAWNS) for score in (before, after))
    if move == best or now > max(was, 0) - SOUND_MARGIN:
        return 0
    held = min(material_balance(board, board.turn), settled_material(board, best))
    return max(0, held - settled_material(board, move))


def settled_material(board: chess.Board, move: chess.Move) -> int:
    """Return the mover's lead in material once the captures that follow `move` are over.

    >>> board = chess.Board("4k3/8/3p4/4p3/8/8/8/4QK2 w - - 0 1")
    >>> settled_material(board, board.parse_san("Qxe5+"))
    -1
    """
    trial = board.copy(stack=False)
    trial.push(move)
    return -balance_after_captures(trial, EXCHANGE_PLIES)
