"""The arguments that `uci` and `play` share."""

import argparse

from chessexp.cli.options import PLAYER_HELP, add_elo_option, integer
from chessexp.notation.ratings import MAX_RATING
from chessexp.serving.opinions import MAX_TEMPERATURE


def add_opponent_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "player",
        metavar="PLAYER",
        nargs="?",
        default="pretrained",
        help=f"{PLAYER_HELP} (default: pretrained)",
    )
    add_elo_option(parser)
    parser.add_argument(
        "--temperature",
        type=temperature,
        default=0.0,
        help="0 plays a model's likeliest move, 1 samples from its probabilities (default: 0)",
    )
    parser.add_argument(
        "--rating", type=integer(1, MAX_RATING), help="the rating for a model to imitate"
    )


def temperature(text: str) -> float:
    if not 0 <= (value := float(text)) <= MAX_TEMPERATURE:
        raise argparse.ArgumentTypeError(f"must be from 0 to {MAX_TEMPERATURE}, not {text}")
    return value
