"""`chessexp move`"""

import math
from collections import Counter
from typing import Annotated

from chessexp.cli.flags import Json, Play, PlayerName, between
from chessexp.errors import ChessexpError
from chessexp.formatting import format_table, print_json
from chessexp.players.settings import PlaySettings


def move(
    player: PlayerName,
    /,
    *,
    fen: str = "startpos",
    moves: str = "",
    top: Annotated[int | None, between(1)] = None,
    clock: float | None = None,
    opponent_clock: float | None = None,
    time_control: str | None = None,
    json: Json = False,
    play: Play = PlaySettings(),
) -> None:
    """Ask a player for its move.

    example: chessexp move pretrained --moves "e4 c5"

    :param fen: the position
    :param moves: moves to play from it, in SAN or UCI
    :param top: candidates to list (default: 5; all in JSON)
    :param clock: the mover's seconds left
    :param opponent_clock: the opponent's seconds left
    :param time_control: base and increment in seconds, such as 180+2
    """
    from chessexp.notation.parsing import parse_fen, play_moves
    from chessexp.notation.time_controls import parse_time_control
    from chessexp.players.base import Clocks, playable_moves
    from chessexp.players.loading import load_player

    for flag, seconds in (("--clock", clock), ("--opponent-clock", opponent_clock)):
        if seconds is not None and not 0 <= seconds < math.inf:
            raise ChessexpError(f"{flag} must be 0 or more seconds, not {seconds:g}.")
    control = () if time_control is None else parse_time_control(time_control, playable=False)
    given = Clocks(clock, opponent_clock, *control)
    clocks = None if given == Clocks() else given
    board = play_moves(parse_fen(fen), moves)
    playable_moves(board)  # refuses a finished game before a model is loaded
    with load_player(player, play) as mover:
        policy = mover.policy(board, clocks=clocks) if mover.has_policy else None
        chosen = mover.choose(board, policy, clocks) if policy else mover.move(board, clocks=clocks)
        about = mover.describe()
    candidates = [
        {"move": candidate.uci(), "san": board.san(candidate), "probability": probability}
        for candidate, probability in Counter(policy or {chosen: 1.0}).most_common(top)
    ]
    if json:
        answer = {"move": chosen.uci(), "san": board.san(chosen), "candidates": candidates}
        print_json({**answer, "fen": board.fen(), "player": about})
        return
    print(f"{board.san(chosen)} ({chosen.uci()})")
    if policy:
        rows = [(c["san"], f"{c['probability']:.1%}") for c in candidates[: top or 5]]
        print()
        print(format_table(["candidate", "probability"], rows))
