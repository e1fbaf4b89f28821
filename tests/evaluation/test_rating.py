import json
import os
import random
import re
import shutil

import chess
import chess.pgn
import numpy as np
import pytest

from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.evaluation.rating import FitFile, estimate_rating
from chessexp.evaluation.rating_formula import Side, fit_formula
from chessexp.models.model_paths import pretrained_path
from chessexp.players.baselines import RandomPlayer
from tests.evaluation.evaluation_support import command_json, command_output
from tests.support import run_chessexp

OPERA = """[White "Morphy, Paul"] [Black "Allies"] [WhiteElo "2600"] [BlackElo "1500"]
1. e4 e5 2. Nf3 d6 3. d4 Bg4 4. dxe5 Bxf3 5. Qxf3 dxe5 6. Bc4 Nf6 7. Qb3 Qe7 8. Nc3 c6 9. Bg5 b5
10. Nxb5 cxb5 11. Bxb5+ Nbd7 12. O-O-O Rd8 13. Rxd7 Rxd7 14. Rd1 Qe6 15. Bxd7+ Nxd7 16. Qb8+ Nxb8
17. Rd8# 1-0

"""


def made_up_sides(rng, rating, games, seconds=300):
    """Return games of one player, whose style is worth 150 points more or less than they are."""
    style = rating + rng.normal(0, 150)

    def moves(count):
        return np.c_[rng.normal((style - 1600) / 5000, 0.3, count), rng.normal(1, 1, count)]

    lengths = rng.integers(10, 50, games)
    return [Side(moves(n), rng.normal(0, 0.3, (n, 2)), 0, seconds) for n in lengths]


@pytest.fixture(scope="module")
def formula():
    rng = np.random.default_rng(0)
    ratings = rng.normal(1600, 300, 3000)
    sides = [made_up_sides(rng, rating, 1)[0] for rating in ratings]
    return fit_formula(sides, ratings, np.full(3000, 1 / 3000), timed=True)


@pytest.mark.parametrize(("games", "mean_error"), [(1, 190), (10, 130), (50, 120)])
def test_intervals_cover_players_whose_style_misleads_in_every_game(formula, games, mean_error):
    rng = np.random.default_rng(games)
    ratings = rng.normal(1600, 300, 200)
    found, low, high = np.array([formula.estimate(made_up_sides(rng, r, games)) for r in ratings]).T
    assert 0.9 <= np.mean((low < ratings) & (ratings < high)) <= 0.99
    assert np.mean(abs(found - ratings)) < mean_error  # guessing: 240


def test_a_pace_that_the_fit_never_saw_is_an_ordinary_one(formula):
    sides = made_up_sides(np.random.default_rng(0), 1800, 5)
    slow = [side._replace(seconds=5400) for side in sides]
    assert formula.estimate(slow) == pytest.approx(formula.estimate(sides), abs=15)


def test_moves_that_say_nothing_give_no_fit():
    rng = np.random.default_rng(0)
    sides = made_up_sides(rng, 1600, 400)
    with pytest.raises(ChessexpError, match="says nothing"):
        fit_formula(sides, rng.normal(1600, 300, 400), np.full(400, 1 / 400), timed=False)


class PawnLover(RandomPlayer):
    """The stronger, the likelier to move a pawn."""

    def policies(self, boards, ratings=None, clocks=None):
        return [self.at(board, own) for board, (own, _) in zip(boards, ratings, strict=True)]

    @staticmethod
    def at(board, rating):
        boost = 2 ** ((rating - 1700) / 150)
        odds = {m: boost if board.is_zeroing(m) else 1 for m in board.legal_moves}
        total = sum(odds.values())
        return {move: own / total for move, own in odds.items()}


def pawn_game(rng, ratings):
    board = chess.Board()
    while board.ply() < 14 and not board.is_game_over():
        policy = PawnLover.at(board, ratings[board.ply() % 2])
        board.push(rng.choices(list(policy), list(policy.values()))[0])
    game = chess.pgn.Game.from_board(board)
    game.headers.update(White="W", Black="B", WhiteElo=str(ratings[0]), BlackElo=str(ratings[1]))
    return f"{game}\n\n"


def test_a_fit_is_made_for_any_model_and_holds_for_its_weights_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("chessexp.evaluation.rating.load_player", lambda _: PawnLover(0))
    rng, rated, own = random.Random(0), tmp_path / "rated.pgn", tmp_path / "own.pgn"
    rated.write_text("".join(pawn_game(rng, rng.sample(range(1000, 2200), 2)) for _ in range(100)))
    own.write_text("".join(pawn_game(rng, (2000, 1200)) for _ in range(8)))
    (model := tmp_path / "my model.safetensors").write_text("weights")

    def rating_of(name):
        return command_json(capsys, "rating", own, "--player", name, "--model", model)

    with pytest.raises(SystemExit, match=r"no rating fit.*RATED.pgn --fit --model '.*my model"):
        rating_of("w")
    with pytest.raises(SystemExit, match="needs 100 distinct games"):
        main(["rating", str(own), "--fit", "--model", str(model)])
    fitted = command_json(capsys, "rating", rated, "--fit", "--model", model)
    assert fitted["mean_error"] < 0.7 * fitted["guessing_error"]
    for name, truth in (("w", 2000), ("b", 1200)):
        found = rating_of(name)
        assert found["rating"] == pytest.approx(truth, abs=250)
        assert found["games"] == 8

    # A fit that another machine or release wrote is known by its content.
    elsewhere = shutil.copy(pretrained_path().with_suffix(".rating.json"), tmp_path)
    command_json(capsys, "rating", rated, "--fit", "--model", model, "--fit-file", elsewhere)
    assert FitFile(str(model), elsewhere).read() == FitFile(str(model)).read()

    model.write_text("other weights")
    with pytest.raises(SystemExit, match=r"made for other weights\. Make one"):
        rating_of("w")
    stored = json.loads((file := tmp_path / "my model.rating.json").read_text())
    file.write_text(json.dumps(stored | {"untimed": stored["untimed"] | {"usual": []}}))
    with pytest.raises(SystemExit, match=r"is damaged.*Make one"):
        rating_of("w")


@pytest.mark.parametrize("model", ["pretrained", "pretrained:1", "pretrained:2"])
def test_the_shipped_weights_have_their_fit(model):
    assert FitFile(model).read().timed


@pytest.mark.slow
def test_rating_tags_and_duplicates_change_nothing_and_torch_is_not_needed(tmp_path, capsys):
    tagged, bare = tmp_path / "tagged.pgn", tmp_path / "bare.pgn"
    tagged.write_text(OPERA * 3)
    bare.write_text(re.sub(r'\[\w+Elo "\d+"\]', "", OPERA))
    timed = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = run_chessexp("rating", tagged, "--player", "paul morphy", "--json", env=timed)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert "torch" not in imported
    found = json.loads(done.stdout)
    assert found == estimate_rating(bare, "paul morphy")
    assert (found["games"], found["moves"]) == (1, 17)
    assert found["low"] < found["rating"] < found["high"]

    elsewhere = shutil.copy(pretrained_path().with_suffix(".rating.json"), tmp_path)
    printed = command_output(capsys, "rating", bare, "--player", "allies", "--fit-file", elsewhere)
    assert int(re.match(r"allies plays like a (\d+)", printed)[1]) < found["rating"]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ([], "Add --fit-file"),
        (["--model", pretrained_path(), "--overwrite"], "Add --fit-file"),
        (["--fit-file", pretrained_path().with_suffix(".rating.json")], "installation"),
        (["--fit-file", "rated.pgn", "--overwrite"], "is an input"),
        (["--fit-file", "notes.json"], "add --overwrite"),
    ],
)
def test_a_fit_replaces_no_input_nor_the_installed_fit(tmp_path, monkeypatch, words, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rated.pgn").write_text(OPERA)
    (tmp_path / "notes.json").write_text("{}")
    files = [*tmp_path.iterdir(), pretrained_path().with_suffix(".rating.json")]
    before = [file.read_bytes() for file in files]
    with pytest.raises(SystemExit, match=reason):
        main(["rating", "rated.pgn", "--fit", *map(str, words)])
    assert [file.read_bytes() for file in files] == before
