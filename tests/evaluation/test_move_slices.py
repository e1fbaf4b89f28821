from collections import Counter

import pytest

from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.collapse import Probe, measure_collapse
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.move_matching import match_moves
from chessexp.players.base import Player
from chessexp.players.baselines import RandomPlayer
from tests.datamodules.loader_support import make_games
from tests.evaluation.evaluation_support import command_json
from tests.players.player_support import first_move

CLOCKED = """[TimeControl "60+1"]

1. e4 {[%clk 0:00:59]} e5 {[%clk 0:00:50]} 2. Nf3 {[%clk 0:00:09]} Nc6 {[%clk 0:00:45]}
3. Bb5 {[%clk 0:00:07]} a6 {[%clk 0:00:40]} 1-0
"""


class Listener(Player):
    name = "listener"

    def __init__(self):
        self.told = []

    def moves(self, boards, ratings=None, clocks=None):
        self.told += [each[:4] for each in clocks or ()]
        return [first_move(board) for board in boards]


@pytest.fixture
def clocked(tmp_path):
    (path := tmp_path / "clocked.pgn").write_text(CLOCKED)
    return path


@pytest.mark.engine
def test_a_player_is_told_the_clocks_before_each_move(clocked):
    match_moves(player := Listener(), clocked, skip_plies=2)
    assert player.told[:3] == [(59, 50, 60, 1), (50, 9, 60, 1), (9, 45, 60, 1)]
    match_moves(player := Listener(), clocked, skip_plies=2, use_clocks=False)
    assert player.told == []
    with Analyst(100) as analyst:
        measure_collapse(player, [Probe(next(load_games(clocked)), 4, "level")], analyst)
    assert player.told == [(9, 45, 60, 1)]


def test_slices_hold_the_moves_that_python_chess_puts_in_them(tmp_path, capsys):
    games = make_games(20, seed=5)
    (path := tmp_path / "games.pgn").write_text("\n\n".join(map(str, games)), encoding="utf-8")
    flags = ["--games", path, "--skip-plies", 0, "--by", "player,rating", "--by", "pieces"]
    slices = command_json(capsys, "evaluate", "random", *flags)["slices"]
    counts, chances = Counter(), Counter()
    for game in games:
        for node in game.mainline():
            board = node.parent.board()
            name = game.headers["White" if board.turn else "Black"].replace("?", "unknown")
            counts[name] += 1
            chances[name] += 1 / board.legal_moves.count()
    assert list(slices) == ["phase", "rating", "outcome", "player", "pieces"]
    assert {name: each["positions"] for name, each in slices["player"].items()} == counts
    for name, each in slices["player"].items():
        assert each["top1"] == pytest.approx(chances[name] / counts[name])


def test_numbers_are_sliced_in_rising_bands(clocked):
    slices = match_moves(RandomPlayer(0), clocked, skip_plies=0, by=["clock"]).to_json()["slices"]
    assert [each["positions"] for each in slices["clock"].values()] == [1, 3, 2]


@pytest.mark.parametrize(("name", "reason"), [("clok", "Did you mean clock"), ("tokens", "many")])
def test_a_column_that_cannot_slice_is_refused_before_any_game_is_read(name, reason):
    with pytest.raises(ChessexpError, match=reason):
        match_moves(RandomPlayer(0), "nowhere.pgn", by=[name])
