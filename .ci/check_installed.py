"""Check an installed chessexp: it ships its data files, and the run folder given plays chess."""

import json
import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

import chess

import chessexp

CHECKOUT = Path(__file__).parent.parent
FOLDERS = ("chessexp", "conf", "datamodules", "models", "sweeps")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


assert Path(chessexp.__file__).is_relative_to(sys.prefix), chessexp.__file__

tracked = output_of("git", "-C", CHECKOUT, "ls-files", *FOLDERS).splitlines()
expected = {
    name if name.startswith("chessexp/") else f"chessexp/{name}"
    for name in tracked
    if not (CHECKOUT / name).is_symlink()
}
missing = expected - {str(file) for file in files("chessexp") or []}
assert not missing, f"not installed: {sorted(missing)}"

for player in (sys.argv[1], "pretrained"):
    answer = json.loads(output_of("chessexp", "move", player, "--moves", "e4", "--json"))
    board = chess.Board()
    board.push_san("e4")
    assert chess.Move.from_uci(answer["move"]) in board.legal_moves, answer
