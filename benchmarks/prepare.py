"""Time `prepare` on one core, beside a python-chess loop that does the same job and `zstd -dc`.

    python benchmarks/prepare.py GAMES.pgn.zst

GAMES needs ratings and should be in the format of the Lichess dumps. Its games are repeated to
make the larger inputs. Every run is a process of its own, so that its peak memory is its own.
Seconds are CPU time, user and system, of all its threads: other work on the machine adds none.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chess.pgn
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.games import read_games
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.datamodules.preparing.sources import find_parts
from chessexp.datamodules.schema import SCHEMA, hash_game
from chessexp.notation.moves import encode_move
from chessexp.notation.tags import read_player, read_rating
from chessexp.notation.time_controls import read_time_control
from chessexp.notation.tokens import encode_board

MEGABYTE = 10**6
REJECTED_SHARE = 0.95
CLOCK = re.compile(r"\[%clk (\d+):(\d+):([\d.]+)\]")


def with_chessexp(source: Path, folder: Path, min_elo: int) -> tuple[int, int]:
    settings = {"min_elo": min_elo, "keep_bots": True, "keep_abandoned": True}
    ensure_prepared({"source": source, "dir": folder, **settings})
    manifest = read_manifest(folder)
    return manifest.games_kept, manifest.positions


class RowVisitor(chess.pgn.BaseVisitor[list[dict[str, Any]]]):
    """python-chess at its fastest: no game tree, and a rejected game's moves are skipped.

    It fills every column but `legal_moves`, `date`, `opponent` and `eval`, which it is spared.
    """

    def __init__(self, min_elo: int) -> None:
        self.min_elo = min_elo
        self.tags: dict[str, str] = {}
        self.rows: list[dict[str, Any]] = []

    def visit_header(self, tagname: str, tagvalue: str) -> None:
        self.tags[tagname] = tagvalue

    def end_headers(self) -> Any:
        tag = self.tags.get
        ratings = [read_rating(tag(name)) for name in ("BlackElo", "WhiteElo")]
        if min(rating or 0 for rating in ratings) < self.min_elo:
            return chess.pgn.SKIP
        base, increment = read_time_control(tag("TimeControl"))
        outcomes = {"1-0": (-1, 1), "0-1": (1, -1), "1/2-1/2": (0, 0)}.get(tag("Result", "*"))
        self.sides: list[dict[str, Any]] = [
            {
                "elo": ratings[side],
                "opponent_elo": ratings[1 - side],
                "player": read_player(tag(name)),
                "outcome": outcomes and outcomes[side],
                "base_seconds": base,
                "increment_seconds": increment,
                "clock": base,
            }
            for side, name in enumerate(("Black", "White"))
        ]
        return None

    def begin_variation(self) -> Any:
        return chess.pgn.SKIP

    def visit_move(self, board: chess.Board, move: chess.Move) -> None:
        self.mover = self.sides[board.turn == chess.WHITE]
        row = {"tokens": encode_board(board), "move": encode_move(move), "ply": len(self.rows)}
        self.rows.append(self.mover | row)

    def visit_comment(self, comment: Any) -> None:
        if self.rows and (clock := CLOCK.search(str(comment))):
            self.mover["clock"] = int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])

    def result(self) -> list[dict[str, Any]]:
        if self.rows:
            moves = np.array([row["move"] for row in self.rows], np.int16)
            game_id = hash_game(np.frombuffer(self.rows[0]["tokens"], np.uint8), moves)
            for row in self.rows:
                row["game_id"] = game_id
        return self.rows


def with_python_chess(source: Path, folder: Path, min_elo: int) -> tuple[int, int]:
    games = positions = 0
    rows: list[dict[str, Any]] = []
    folder.mkdir()
    with (
        zstandard.open(source, "rt", encoding="utf-8", errors="replace") as text,
        pq.ParquetWriter(folder / "rows.parquet", SCHEMA, compression="zstd") as writer,
    ):
        while (game := chess.pgn.read_game(text, Visitor=lambda: RowVisitor(min_elo))) is not None:
            rows += game
            games, positions = games + bool(game), positions + len(game)
            if len(rows) >= 16_384:
                writer.write_table(pa.Table.from_pylist(rows, SCHEMA))
                rows = []
        writer.write_table(pa.Table.from_pylist(rows, SCHEMA))
    return games, positions


CONTENDERS: dict[str, Callable[[Path, Path, int], tuple[int, int]]] = {
    "chessexp": with_chessexp,
    "python-chess": with_python_chess,
}


def measure_here(contender: str, source: str, min_elo: str) -> None:
    pa.array([0])  # Arrow finishes its imports on first use, which is no contender's work
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        games, positions = CONTENDERS[contender](Path(source), Path(scratch, "set"), int(min_elo))
        seconds = time.process_time() - start
    # getrusage would report the parent's peak if that were higher.
    peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(json.dumps({"games": games, "positions": positions, "seconds": seconds, "peak": peak}))


def measure(contender: str, source: Path, size: int, min_elo: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--measure", contender, str(source), str(min_elo)]
    run = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    run["rate"] = run["positions"] / run["seconds"]
    print(
        f"| {contender} | {min_elo} | {size / MEGABYTE:,.0f} | {run['games']:,} "
        f"| {run['seconds']:.2f} | {run['rate']:,.0f} | {size / MEGABYTE / run['seconds']:,.1f} "
        f"| {run['peak'] / MEGABYTE:,.0f} |",
        flush=True,
    )
    return run


def time_zstd(source: Path, size: int) -> float:
    before = os.times()
    subprocess.run(["zstd", "-dc", source], stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    seconds = sum(after[2:4]) - sum(before[2:4])  # the children's user and system time
    megabytes = size / MEGABYTE
    print(f"| zstd -dc | | {megabytes:,.0f} | | {seconds:.2f} | | {megabytes / seconds:,.1f} | |")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", type=Path)
    parser.add_argument(
        "--megabytes", type=int, default=1000, help="of text, when 95%% is rejected"
    )
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    texts = (chunks for part in find_parts(arguments.games) for _, chunks in part.texts())
    text = b"".join(chunk for chunks in texts for chunk in chunks) + b"\n"
    weaker = [min(x.white_elo or 0, x.black_elo or 0) for x in read_games(arguments.games)]
    min_elo = int(np.quantile(weaker, REJECTED_SHARE))
    # Packed as the dumps are. Each copy is a frame, so that repeating makes nothing easier.
    frame = zstandard.compress(text, level=19)

    with tempfile.TemporaryDirectory() as scratch:

        def repeated(megabytes: float) -> tuple[Path, int]:
            copies = max(1, -int(-megabytes * MEGABYTE // len(text)))
            path = Path(scratch, f"{copies}.pgn.zst")
            path.write_bytes(frame * copies)
            return path, copies * len(text)

        print("| | `min_elo` | MB of text | games kept | CPU s | positions/s | MB/s | peak MB |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        loop = measure("python-chess", *repeated(0), 0)
        small = measure("chessexp", *repeated(arguments.megabytes / 40), 0)
        large = measure("chessexp", *repeated(arguments.megabytes / 4), 0)
        measure("python-chess", *repeated(arguments.megabytes / 100), min_elo)
        sparse = measure("chessexp", *repeated(arguments.megabytes), min_elo)
        floor = time_zstd(*repeated(arguments.megabytes))

    rejected = np.mean(np.array(weaker) < min_elo)
    print(f"\nAll games kept: {large['rate'] / loop['rate']:.1f} times the loop's positions/s.")
    print(f"{rejected:.1%} rejected: {sparse['seconds'] / floor:.1f} times the time of zstd -dc.")
    print(f"Ten times the input: {large['peak'] / small['peak']:.2f} times the peak memory.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure_here(*sys.argv[2:])
    else:
        main()
