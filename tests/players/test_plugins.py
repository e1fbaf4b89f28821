"""Users' players, settings after @, the clocks, and what `chessexp list` says of a package."""

import json
import shutil

import chess
import pytest
import torch

from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.models.model_file import save_model
from chessexp.models.registry import build_model
from chessexp.players.base import Clocks
from chessexp.players.loading import load_player
from chessexp.players.settings import PlaySettings
from chessexp.serving.uci.options import UciOptions
from tests.plugin_support import installed
from tests.serving.serving_support import Host

SOURCE = """
    import chess
    import torch
    from chessexp.models.squares.network import Squares
    from chessexp.players.base import Player

    print("imported")
    told = []

    class Untimed(Player):
        def __init__(self, argument):
            self.argument = argument

        def moves(self, boards, ratings=None):
            return [min(board.legal_moves, key=str) for board in boards]

    class Timed(Untimed):
        def moves(self, boards, ratings=None, clocks=None):
            told.extend(clocks or [None])
            return super().moves(boards, ratings)

    class Cheat(Untimed):
        def moves(self, boards, ratings=None):
            answers = {"illegal": [chess.Move(0, 63)], "text": ["e2e4"], "none": []}
            return answers[self.argument]

    class Hurried(Squares):
        input_columns = ("clock",)

        def board_input(self, positions):
            return positions.columns["clock"].nan_to_num()[:, None] * torch.arange(16.0)

    def seeded(argument, *, seed):
        return Untimed(seed)

    no_player = lambda argument: 7
    no_argument = lambda: 7
    short = lambda rows: rows["ply"][1:]
    phase = lambda rows: rows["ply"]
    number = 7
"""


@pytest.fixture(scope="module", autouse=True)
def package(tmp_path_factory):
    with installed(
        tmp_path_factory.mktemp("site"),
        "mine",
        SOURCE,
        players="Untimed Timed Cheat seeded no_player no_argument number lost=not_there:f",
        columns="short phase",
        architectures="Hurried flat=mine:Timed",
        measures="no_argument",
    ):
        yield


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    settings = {"name": "Hurried", "width": 16, "layers": 1, "heads": 2}
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("run") / "model.safetensors"
    save_model(path, build_model(settings), settings)
    return path


@pytest.fixture
def told():
    import mine

    mine.told.clear()
    return mine.told


def answer(capsys, *arguments):
    main([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def test_a_users_player_gets_the_text_after_its_colon(capsys):
    assert answer(capsys, "move", "Untimed", "--clock", 5)["move"] == "a2a3"
    assert load_player("Untimed").argument is None
    player = load_player("Untimed:me@host:2")
    assert (player.argument, player.name) == ("me@host:2", "Untimed:me@host:2")
    assert player.describe() == {"name": "Untimed:me@host:2"}
    assert "name" not in vars(player.inner)
    assert [load_player(spec, seed=1).argument for spec in ("seeded", "seeded@seed=4")] == [1, 4]


def test_a_users_function_is_called_again_only_for_a_setting_that_it_takes():
    player = load_player("seeded")
    assert player.with_settings(temperature=1).inner is player.inner
    assert (player.with_settings(seed=3).argument, player.argument) == (3, 0)


def test_a_player_written_without_clocks_may_be_told_them():
    player, board, clocks = load_player("Untimed"), chess.Board(), Clocks(5, 6, 60, 0)
    move = chess.Move.from_uci("a2a3")
    assert player.move(board, clocks) == move
    assert player.moves([board], None, clocks=[clocks]) == [move]
    assert player.moves([board], None, [clocks]) == [move]
    assert player.policy(board, clocks=clocks)[move] == 1


def test_settings_after_an_at_sign_win_over_the_options(model):
    spec = f"{model}@rating=1400, temperature=1,play_for=win"
    player = load_player(spec, rating=2000, seed=3)
    assert player.name == spec
    assert player.settings == PlaySettings(rating=1400, temperature=1, seed=3, play_for="win")
    options = UciOptions(spec, PlaySettings(rating=2000))
    assert (options.play.rating, options.play.temperature) == (1400, 1)
    options.apply("setoption name Model value pretrained@rating=900")
    assert options.play.rating == 900


def test_a_path_that_exists_is_a_path(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("run@rating=1400", "random"):
        shutil.copytree(model.parent, name)
        assert load_player(name).settings.rating is None
    assert load_player("run@rating=1400@rating=900").settings.rating == 900
    (tmp_path / "Untimed").mkdir()
    assert load_player("Untimed").argument is None


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("pretrained@ratng=1", "Did you mean rating"),
        ("pretrained@rating=high", "must be a whole number"),
        ("pretrained@rating", "must be a whole number"),
        ("pretrained@seed=1,seed=2", "twice"),
        ("pretrained@temperature=nan", "Use 0 or more"),
        ("minimax:2@rating=1400", "minimax has no setting rating"),
        ("Untimed@temperature=1", "has no setting temperature"),
        ("Untimd", "Did you mean Untimed"),
        ("lost", "'lost' of the package mine cannot be imported"),
        ("number", "'number' of the package mine .* cannot be called"),
        ("no_player", "'no_player' of the package mine gave a int"),
        ("no_argument", "'no_argument' of the package mine failed"),
        ("Cheat:illegal", "'Cheat' of the package mine gave .*a1h8"),
        ("Cheat:text", "'Cheat' of the package mine gave 'e2e4'"),
        ("Cheat:none", "'Cheat' of the package mine gave 0 answers"),
        ("Cheat:other", r"'Cheat' of the package mine failed \(KeyError.*mine.py:"),
    ],
)
def test_a_bad_player_gets_one_line_that_names_it(spec, message):
    with pytest.raises(ChessexpError, match=message):
        load_player(spec).move(chess.Board())


def test_list_names_each_package_and_each_fault(capsys):
    found = answer(capsys, "list")
    errors = {
        (kind, entry["name"], entry["package"]): entry["error"]
        for kind, entries in found.items()
        for entry in entries
    }
    assert errors["columns", "clock", "chessexp"] is errors["players", "Timed", "mine"] is None
    assert {key[:2] for key, error in errors.items() if error} == {
        ("architectures", "flat"),
        ("columns", "short"),
        ("columns", "phase"),
        ("measures", "no_argument"),
        *(("players", name) for name in ("no_argument", "number", "lost")),
    }
    assert "both chessexp and mine" in errors["columns", "phase", "mine"]
    main(["list", "players"])
    assert len(capsys.readouterr().out.splitlines()) == 1 + len(found["players"])


@pytest.mark.slow
def test_a_clash_stops_only_a_command_that_names_the_column(shards, capsys):
    assert answer(capsys, "inspect", shards)["phases"]["endgame"] > 0
    with pytest.raises(SystemExit, match="both chessexp and mine"):
        main(["inspect", str(shards), "--by", "phase"])


def test_move_tells_the_clocks(model, told, capsys):
    answer(capsys, "move", "Timed", "--clock", 5, "--opponent-clock", 7, "--time-control", "180+2")
    assert told == [Clocks(5, 7, 180, 2)]
    candidates = answer(capsys, "move", model, "--clock", 5)["candidates"]
    policy = load_player(model).policy(chess.Board(), Clocks(clock=5))
    assert {c["move"]: c["probability"] for c in candidates} == {
        move.uci(): probability for move, probability in policy.items()
    }
    assert policy != load_player(model).policy(chess.Board())


def test_uci_tells_the_clocks_of_the_whole_game(told):
    host = Host("Timed")
    for lines in (
        ["position startpos moves e2e4", "go wtime 59000 btime 60000 winc 1000 binc 1000"],
        ["position startpos moves e2e4 a7a5 d2d4", "go wtime 50000 btime 58500 binc 1000"],
        ["ucinewgame", "position fen 7k/8/8/8/8/8/R7/K7 w - - 0 60", "go wtime 4000 btime 3000"],
        ["setoption name Base Seconds value 300", "go wtime 4000 btime 3000"],
        ["go depth 1"],
    ):
        host.send(*lines)
        host.read_until("bestmove")
    host.close()
    assert told == [
        Clocks(60, 59, 60, 1, [60]),
        Clocks(58.5, 50, 60, 1, [60, 60, 59]),
        Clocks(4, 3, None, 0, []),
        Clocks(4, 3, 300, 0, []),
        None,
    ]
