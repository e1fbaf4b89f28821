"""Time per move on one core, for several players on the same positions in one run.

    python benchmarks/move_time.py pretrained "uci:chessexp uci pretrained" "uci:OTHER_ENGINE"

Positions come from the embedded games, each with its whole history. Players take turns on every
position, so that a busy moment of the machine falls on all of them. A `uci:` player's time is
what its host sees: the pipes, reading the move list and the answer.
"""

import argparse
import json
import os
import random
import statistics
import time
from contextlib import ExitStack
from itertools import islice

import chess

from chessexp.cli.flags import PLAYER_HELP
from chessexp.errors import exit_on_error
from chessexp.players.loading import load_player


def sample_positions(count: int) -> list[chess.Board]:
    """Return one position from each of the first `count` games."""
    from chessexp.datamodules.preparing.games import read_games
    from chessexp.datamodules.sample_games import SAMPLE_PATH

    rng, boards = random.Random(0), []
    for game in islice(read_games(SAMPLE_PATH), count):
        board = game.start.copy()
        for move in game.moves[: rng.randrange(len(game.moves))]:
            board.push(move)
        boards.append(board)
    return boards


def keep_to_one_core() -> None:
    """Confine this process, and the engines that it starts."""
    os.environ["OMP_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def time_moves(specs: list[str], boards: list[chess.Board]) -> list[dict[str, str | float]]:
    with ExitStack() as stack:
        players = [stack.enter_context(load_player(spec)) for spec in specs]
        for player in players:
            player.move(chess.Board())  # an engine loads its model on first use
        timings: list[list[float]] = [[] for _ in players]
        for board in boards:
            for player, milliseconds in zip(players, timings, strict=True):
                started = time.perf_counter()
                player.move(board)
                milliseconds.append(1000 * (time.perf_counter() - started))
    return [
        {
            "player": spec,
            "median_ms": statistics.median(milliseconds),
            "p95_ms": statistics.quantiles(milliseconds, n=20, method="inclusive")[-1],
            "max_ms": max(milliseconds),
        }
        for spec, milliseconds in zip(specs, timings, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "players", metavar="PLAYER", nargs="*", default=["pretrained"], help=PLAYER_HELP
    )
    parser.add_argument("--positions", type=int, default=300, help="default: 300")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    keep_to_one_core()
    boards = sample_positions(args.positions)
    rows = time_moves(args.players, boards)
    if args.json:
        print(json.dumps({"positions": len(boards), "players": rows}))
        return
    print(f"ms a move over {len(boards)} positions, on one core\n  median     95%     max  player")
    for row in rows:
        print("{median_ms:8.1f}{p95_ms:8.1f}{max_ms:8.1f}  {player}".format_map(row))


if __name__ == "__main__":
    with exit_on_error():
        main()
