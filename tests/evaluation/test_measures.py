import sys

import pytest

import chessexp
from chessexp.errors import ChessexpError
from tests.datamodules.loader_support import make_games, prepare_games
from tests.evaluation.measure_support import install as install

GAMES = make_games(40, seed=3)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measures") / "data"
    prepare_games(GAMES, folder)
    return folder


def measured(source, *, split="train", most=2):
    return chessexp.measure("mine", "random", games=source, max_games=most, split=split)


@pytest.mark.parametrize("prepared", [False, True], ids=["pgn", "prepared-folder"])
def test_a_measure_gets_games_with_their_tags_and_clocks(install, data, prepared):
    keeps = "def mine(player, games):\n mine.games = games\n return {'n': [(1, 1)] * len(games)}"
    install(keeps, "mine")
    measured(data if prepared else data.with_suffix(".pgn"), most=None)
    given = sys.modules["lab"].mine.games
    originals = {(g.board().fen(), *g.mainline_moves()): g for g in GAMES}
    assert len(given) >= 35
    for game in given:
        original = originals[game.board().fen(), *game.mainline_moves()]
        for tag in ("White", "Black", "Result", "WhiteElo", "BlackElo", "TimeControl"):
            unknown = "-" if tag == "TimeControl" else "?"
            assert game.headers.get(tag, unknown) == original.headers[tag]
        clocks = [node.clock() for node in original.mainline()]
        if prepared:
            clocks[-2:] = None, None
        assert [node.clock() for node in game.mainline()] == clocks


@pytest.mark.parametrize(
    "pairs",
    ["[(True, 2), (0, 0)]", "np.array([[1, 2], [0, 0]])", "zip(np.array([1, 0]), [2.0, 0])"],
)
def test_pairs_may_come_in_any_sequence(install, data, pairs):
    install(f"import numpy as np\nmine = lambda player, games: {{'n': {pairs}}}", "mine")
    result = measured(data)
    assert (result["n"], result["n_low"]) == (0.5, None), "the game without a count is left out"
    assert result["metrics"]["n"]["value"] == 0.5


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("1 / 0", "raised ZeroDivisionError at lab.py, line 1: division by zero"),
        ("{'n': (1 / 0 for game in games)}", "raised ZeroDivisionError"),
        ("__import__('sys').exit(3)", "raised SystemExit"),
        ("0.5", "returned 0.5"),
        ("{}", "returned {}"),
        ("{'n': 0.5}", "the value 0.5"),
        ("{'n': [(1, 1)]}", "1 entries for 2 games"),
        ("{'n': [0.5, 0.5]}", "0.5 for game 1"),
        ("{'n': [(1, 1), (float('nan'), 1)]}", r"\(nan, 1\) for game 2"),
        ("{'n': [(1, 1), ('1', 1)]}", "for game 2"),
        ("{'n': [(1, -1), (1, 1)]}", "for game 1"),
        ("{'n': [(1, 0), (1, 1)]}", "for game 1"),
        ("{1: [(1, 1)] * 2}", "the metric 1"),
        ("{'top1': [(1, 1)] * 2}", "'top1', which belongs to the measure 'move_matching'"),
        ("{'val/loss': [(1, 1)] * 2}", "belongs to training"),
        ("{'n': [(1, 1)] * 2}\nmine.lower_is_better = ['m']", "'m' in lower_is_better"),
        ("None\nmine = 3", "cannot be called"),
        ("None\nimport no_such_module", "cannot be imported"),
    ],
)
def test_a_faulty_measure_is_named_in_one_line(install, data, answer, reason):
    install(f"mine = lambda player, games: {answer}", "mine")
    with pytest.raises(ChessexpError, match=f"^The measure 'mine' of the package lab .*{reason}"):
        measured(data)


def test_a_measure_cannot_take_the_name_of_the_settings_file(install):
    install("settings = print", "settings")
    with pytest.raises(ChessexpError, match="cannot be stored"):
        chessexp.measure("settings", "random")
