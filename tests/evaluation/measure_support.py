"""A user's package of measures, installed for one test."""

from contextlib import ExitStack

import pytest

from tests.plugin_support import installed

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
def install(tmp_path_factory):
    """Give a function that installs a source as the package `lab`, in place of the one before."""
    with ExitStack() as current:

        def install(source=SOURCE, measures="agreement", **groups):
            current.close()
            site = tmp_path_factory.mktemp("site")
            return current.enter_context(
                installed(site, "lab", source, measures=measures, **groups)
            )

        yield install
