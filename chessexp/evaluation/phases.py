"""The phases of a game, told from one position."""

import chess

PHASES = ("opening", "middlegame", "endgame")


def game_phase(board: chess.Board) -> str:
    """Return the phase by Lichess's counts of pieces other than kings and pawns.

    >>> game_phase(chess.Board()), game_phase(chess.Board("r3k3/8/8/8/8/8/8/4K2R w - - 0 1"))
    ('opening', 'endgame')
    """
    pieces = (board.occupied & ~board.kings & ~board.pawns).bit_count()
    if pieces <= 6:
        return "endgame"
    return "opening" if pieces > 10 and board.fullmove_number <= 12 else "middlegame"
