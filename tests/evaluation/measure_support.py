"""A user's package of measures, installed for one test."""

import importlib
import sys

import pytest

SOURCE = '''
def agreement(player, games):
    """How often the player's move is the human's."""
    pairs = []
    for game in games:
        nodes = list(game.mainline())[SKIP:]
        hits = [player.move(node.parent.board().copy(stack=0)) == node.move for node in nodes]
        pairs.append((sum(hits), len(hits)))
    print("a stray print")
    return {"agreed": pairs, "missed": [(count - hits, count) for hits, count in pairs]}


agreement.lower_is_better = ["missed"]
SKIP = 10


def early(rows):
    return rows["ply"] < 14
'''


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Give a function that installs a module's source as the package `lab`, anew each time."""
    (site := tmp_path / "site").mkdir()
    (info := site / "lab-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(source=SOURCE, measures=("agreement",), columns=(), players=()):
        (site / "measure_lab.py").write_text(source)
        groups = {"measures": measures, "columns": columns, "players": players}
        (info / "entry_points.txt").write_text(
            "".join(
                f"[chessexp.{group}]\n" + "".join(f"{n} = measure_lab:{n}\n" for n in names)
                for group, names in groups.items()
            )
        )
        sys.modules.pop("measure_lab", None)
        importlib.invalidate_caches()
        return site

    yield install
    sys.modules.pop("measure_lab", None)
