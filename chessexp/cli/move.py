"""`chessexp move`"""

import argparse
import math
from collections import Counter
from collections.abc import Sequence

from chessexp.cli.options import CommandParser, integer, print_json
from chessexp.cli.player_options import add_player_options, open_player, print_table
from chessexp.errors import ChessexpError
from chessexp.notation.time_controls import TimeControl, parse_time_control


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("move", example='chessexp move pretrained --moves "e4 c5"')
    add_player_options(parser)
    parser.add_argument("--fen", default="startpos", help="the position (default: the start)")
    parser.add_argument("--moves", default="", help="moves to play from it, in SAN or UCI")
    parser.add_argument(
        "--top", type=integer(1), metavar="N", help="candidates to list (default: 5; all in JSON)"
    )
    group = parser.add_argument_group("for a player that reads the clocks")
    for flag, whose in (("--clock", "mover's"), ("--opponent-clock", "opponent's")):
        group.add_argument(flag, type=seconds, metavar="S", help=f"the {whose} seconds left")
    group.add_argument(
        "--time-control",
        type=time_control,
        default=(None, None),
        metavar="BASE+INCREMENT",
        help="in seconds, such as 180+2",
    )
    options = parser.parse_args(arguments)

    from chessexp.notation.parsing import parse_fen, play_moves
    from chessexp.players.base import Clocks, playable_moves

    board = play_moves(parse_fen(options.fen), options.moves)
    playable_moves(board)  # refuses a finished game before a model is loaded
    given = Clocks(options.clock, options.opponent_clock, *options.time_control)
    clocks = None if given == Clocks() else given
    with open_player(options) as player:
        policy = player.policy(board, clocks=clocks) if player.has_policy else None
        move = player.choose(board, policy, clocks) if policy else player.move(board, clocks=clocks)
        about = player.describe()
    candidates = [
        {"move": candidate.uci(), "san": board.san(candidate), "probability": probability}
        for candidate, probability in Counter(policy or {move: 1.0}).most_common(options.top)
    ]
    if options.json:
        answer = {"move": move.uci(), "san": board.san(move), "candidates": candidates}
        print_json({**answer, "fen": board.fen(), "player": about})
        return
    print(f"{board.san(move)} ({move.uci()})")
    if player.has_policy:
        rows = [(c["san"], f"{c['probability']:.1%}") for c in candidates[: options.top or 5]]
        print()
        print_table(["candidate", "probability"], rows)


def seconds(text: str) -> float:
    if not 0 <= (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"must be 0 or more seconds, not {text}")
    return value


def time_control(text: str) -> TimeControl:
    try:
        return parse_time_control(text, playable=False)
    except ChessexpError:
        raise argparse.ArgumentTypeError(f"must be in seconds, such as 180+2, not {text}") from None
