"""Whole games of `chessexp-uci` on a short clock, under python-chess and under polyglot.

    python -m benchmarks.clocked_games [PLAYER]

The opponent moves at random. It fails on an illegal move or a loss on time.
"""

import argparse
import sys

import chess
import chess.engine

from tests.serving.hosts_support import (
    EXECUTABLE,
    ClockedGame,
    play_under_polyglot,
    play_under_python_chess,
    polyglot,
)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("player", metavar="PLAYER", nargs="?", default="pretrained")
    parser.add_argument("--games", type=int, default=10, help="for each host (default: 10)")
    parser.add_argument("--seconds", type=int, default=15, help="for a game (default: 15)")
    args = parser.parse_args()
    games = {
        host: [ClockedGame(seed % 2 == 0, args.seconds, seed) for seed in range(args.games)]
        for host in ("python-chess", "polyglot")
    }
    with chess.engine.SimpleEngine.popen_uci([EXECUTABLE, args.player], timeout=60) as engine:
        for game in games["python-chess"]:
            play_under_python_chess(engine, game)
    with polyglot(args.player) as process:
        for game in games["polyglot"]:
            verdict = play_under_polyglot(process, game)
            if not game.is_over():
                sys.exit(f"polyglot stopped a game: {verdict}")
    for host, played in games.items():
        print(
            f"{host}: {len(played)} games, {sum(game.board.ply() for game in played)} plies, "
            f"at least {min(game.seconds_left for game in played):.1f} of {args.seconds} s left"
        )
    if any(game.seconds_left <= 0 for played in games.values() for game in played):
        sys.exit("A game was lost on time.")


if __name__ == "__main__":
    main()
