"""`chessexp uci`: a player as an engine for chess programs."""

from collections.abc import Sequence

from chessexp.cli.options import CommandParser, integer
from chessexp.cli.serving_options import add_opponent_arguments
from chessexp.serving.uci.options import FRESH_SEED, MAX_SEED, UciOptions


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("uci", example="chessexp uci pretrained --rating 1800", json_flag=False)
    add_opponent_arguments(parser)
    parser.add_argument(
        "--seed",
        type=integer(FRESH_SEED, MAX_SEED),
        default=0,
        help=f"for sampling; {FRESH_SEED} draws a new one at each start (default: 0)",
    )
    parser.add_argument(
        "--human-time", action="store_true", help="take as long over a move as a person would"
    )
    args = parser.parse_args(arguments)
    if args.elo is not None and (args.rating or args.temperature):
        parser.error("--elo chooses the rating and the temperature itself")

    from chessexp.serving.uci.engine import serve_on_stdio

    options = UciOptions(args.player, args.temperature, args.seed, args.rating or 0)
    options.human_time = args.human_time
    if args.elo is not None and not options.uci_limitstrength:
        options.uci_limitstrength, options.uci_elo = True, args.elo
    serve_on_stdio(options)
