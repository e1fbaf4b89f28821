"""A user's package, importable and registered, without touching the environment."""

import importlib
import os
import sys

from tests.support import ROOT

NETWORK = '''\
"""A small network."""
from torch import nn

from chessexp.models.blocks import normalise_over_legal
from chessexp.models.squares.board import read_board
from {name}_rates import WEIGHT


class Net(nn.Module):
    def __init__(self, width: int, residual: bool = True):
        super().__init__()
        self.residual = residual
        self.pieces = nn.Embedding(13, width)
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.moves = nn.Conv2d(width, 64, 1)

    def scores(self, positions, moves):
        x = self.pieces(read_board(positions.tokens).pieces).mT.unflatten(2, (8, 8))
        pairs = self.moves(x * self.residual + self.conv(x)).flatten(1).log_softmax(1)
        return pairs.gather(1, moves.long().clamp(min=0) % 4096)

    def loss(self, positions, targets):
        move = -self.scores(positions, targets.move[:, None]).mean()  # the played move
        size = self.conv.weight.square().mean()
        return {{"loss": 1.0 * move + WEIGHT * size, "size": size}}

    def log_probs(self, positions, legal_moves):
        return normalise_over_legal(self.scores(positions, legal_moves), legal_moves)


def plies(player, games):
    return {{"plies": [(len(list(game.mainline_moves())), 1) for game in games]}}
'''


class Package:
    """`NAME.py` offers the architecture `NAME` and the measure `plies`, and imports a helper."""

    def __init__(self, folder, monkeypatch, name="mine"):
        self.folder, self.name = folder / "site", name
        self.file, self.helper = (self.folder / f"{name}{end}.py" for end in ("", "_rates"))
        self.info = self.folder / f"chess_{name}-1.0.dist-info"
        for path, text in {
            self.file: NETWORK.format(name=name),
            self.helper: "WEIGHT = 0.1\n",
            self.info / "METADATA": f"Metadata-Version: 2.1\nName: chess-{name}\nVersion: 1.0\n",
            self.info / "entry_points.txt": f"[chessexp.architectures]\n{name} = {name}:Net\n"
            f"[chessexp.measures]\nplies = {name}:plies\n",
            folder / f"conf/model/{name}.yaml": f"name: {name}\nwidth: ${{size.width}}\n",
        }.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.conf = folder / "conf"
        monkeypatch.syspath_prepend(self.folder)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(self.folder), str(ROOT)]))
        monkeypatch.setattr(sys, "dont_write_bytecode", True)  # an edit may keep size and time
        self.forget()

    def edit(self, old, new, path=None):
        path = path or self.file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        self.forget()

    def forget(self):
        for name in (self.name, f"{self.name}_rates"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
