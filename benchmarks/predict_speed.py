"""`predict`'s speed on a file of FENs against the network's own, and its memory as it goes.

python benchmarks/predict_speed.py --positions 100000

Times are CPU time on one core. The network's own is that spent inside its batched passes during the
same run, so a busy moment of the machine falls on both. Memory is read from Linux's /proc.
"""

import argparse
import resource
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

from move_time import keep_to_one_core

from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.evaluation.predicting import game_positions, predict_file
from chessexp.players.loading import load_player


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player", nargs="?", default="pretrained")
    parser.add_argument("--positions", type=int, default=100_000)
    args = parser.parse_args()
    keep_to_one_core()
    player: Any = load_player(args.player)
    network, passes = player.backend.log_probs, []

    def timed(*inputs: Any) -> Any:
        started = time.process_time()
        answer = network(*inputs)
        passes.append((time.process_time() - started, resident_megabytes()))
        return answer

    player.backend.log_probs = timed
    with tempfile.TemporaryDirectory() as folder:
        fens = Path(folder, "fens.txt")
        positions = game_positions(str(SAMPLE_PATH), print, needs_history=False)
        with fens.open("w") as file:
            file.writelines(f"{each.board.fen()}\n" for each in islice(positions, args.positions))
        del positions
        started = time.process_time()
        count = predict_file(player, fens, Path(folder, "out.parquet"))["positions"]
        whole = time.process_time() - started
    alone = sum(seconds for seconds, _ in passes)
    print(
        f"{count / whole:.0f} positions/s: {alone / whole:.0%} of the network's {count / alone:.0f}"
    )
    print("MB at each fifth:", *(passes[len(passes) * k // 5 - 1][1] for k in range(1, 6)))


def resident_megabytes() -> int:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() // 10**6


if __name__ == "__main__":
    main()
