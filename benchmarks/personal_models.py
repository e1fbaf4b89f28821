"""Move matching before and after `personalise`, for files named after their player.

python benchmarks/personal_models.py player_a.pgn.zst player_b.pgn.zst
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import fmean

from chessexp.training.personalising import personalise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--games", type=int, default=300, help="to learn from and to stop by")
    parser.add_argument("--held-out", type=int, default=100)
    options = parser.parse_args()
    sizes = {"max_games": options.games + options.held_out, "held_out": options.held_out}
    gains = []
    for file in options.files:
        start = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            report = personalise(file, file.name.partition(".")[0], folder, **sizes)
        del report["output"]
        print(json.dumps(report | {"cpu_seconds": round(time.process_time() - start)}), flush=True)
        gains.append(report["gain"])
    print(f"mean gain: {100 * fmean(gains):+.1f} points")


if __name__ == "__main__":
    main()
