import json
import logging
import shutil
import tracemalloc
from itertools import islice

import chess.pgn
import numpy as np
import pytest

import chessexp
from chessexp.cli.main import main
from chessexp.datamodules.preparing.games import read_games
from chessexp.datamodules.sample_games import SAMPLE_PATH
from chessexp.errors import ChessexpError
from chessexp.evaluation import game_sources
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.collapse import choose_probes, measure_collapse
from chessexp.evaluation.game_sources import UnseenGames
from chessexp.evaluation.move_matching import match_moves
from chessexp.models.model_file import load_model, save_model
from chessexp.notation.games import Game
from chessexp.notation.trained_games import MOST_GAMES, TrainedGames
from chessexp.players.base import Player
from chessexp.players.exporting import export_model
from tests.datamodules.loader_support import make_games, prepare_games, stored_games
from tests.evaluation.measure_support import install as install
from tests.training.training_support import run

pytestmark = pytest.mark.slow

BRIEF = ("trainer.max_steps=10", "checkpoint.monitor=val/loss")
GAMES = {"first": make_games(300, seed=2), "second": make_games(150, seed=1)}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("trained")
    for name, games in GAMES.items():
        prepare_games(games, home / name)
    run(home / "first", home / "run", *BRIEF)
    return home


def counts(player, games, **settings):
    result = chessexp.measure("move_matching", player, games=str(games), **settings)
    return result["games"], result["skipped"].get("trained_on", 0)


def split_counts(folder):
    held_out = len(stored_games(folder, "test") | stored_games(folder, "validation"))
    return held_out, len(stored_games(folder, "train"))


def test_the_command_leaves_out_a_runs_own_games(home, capsys):
    def evaluate(*flags):
        main(["evaluate", str(home / "run"), "--games", str(home / "first.pgn"), "--json", *flags])
        printed = capsys.readouterr()
        result = json.loads(printed.out)
        return (result["games"], result["skipped"].get("trained_on", 0)), printed.err

    found, said = evaluate()
    assert found == split_counts(home / "first")
    assert "--include-trained" in said
    assert evaluate("--include-trained", "--max-games=20")[0] == (20, 0)
    assert evaluate("--max-games=2")[0][0] == 2, "the limit counts the games that are scored"
    with pytest.raises(ChessexpError, match=r"Nothing is left .* Add --include-trained"):
        counts(home / "run", home / "first", split="train")
    assert counts(home / "run", home / "second", split="all") == (150, 0)


def test_every_file_of_a_run_knows_its_games_alone(home, tmp_path):
    checkpoint = max((home / "run/checkpoints").glob("*.ckpt"))
    export_model(checkpoint, tmp_path / "export")
    files = [checkpoint, *(home / "run").glob("*.safetensors"), tmp_path / "export/model.onnx"]
    assert len(files) == 4
    for number, file in enumerate(files):
        alone = shutil.copy(file, tmp_path / f"{number}{file.suffix}")
        assert counts(alone, home / "first.pgn") == split_counts(home / "first"), file


def test_a_plugin_and_the_documented_function_leave_them_out(home, install):
    install("count = lambda player, games: {'n': [(1, 1)] * len(games)}", "count")
    held_out, trained = split_counts(home / "first")
    result = chessexp.measure("count", home / "run", games=str(home / "first.pgn"))
    assert (result["games"], result["skipped"]) == (held_out, {"trained_on": trained})
    player = chessexp.load(home / "run").with_settings(temperature=1)
    matching = match_moves(player, home / "first.pgn")
    assert (len(matching.per_game()), matching.skipped["trained_on"]) == (held_out, trained)
    everything = match_moves(player, home / "first.pgn", max_games=9, include_trained=True)
    assert (len(everything.per_game()), everything.skipped) == (9, {})


@pytest.mark.engine
def test_collapse_leaves_them_out(home):
    own = {"games": str(home / "first.pgn"), "positions": 2, "nodes": 500}
    result = chessexp.measure("collapse", home / "run", **own)
    assert result["skipped"] == {"trained_on": split_counts(home / "first")[1]}
    with Analyst(500) as analyst:
        seen, new = (
            choose_probes(home / name, analyst, per_standing=1, split="train") for name in GAMES
        )
        collapse = measure_collapse(chessexp.load(home / "run"), seen + new, analyst)
    assert [row["game_id"] for row in collapse.positions] == [p.game.game_id for p in new]


@pytest.mark.parametrize("start", ["init_from={}", "ckpt_path={}/checkpoints/step-00000005.ckpt"])
def test_the_games_of_a_models_ancestor_count_too(home, tmp_path, start):
    run(home / "second", tmp_path / "run", "trainer.max_steps=7", start.format(home / "run"))
    for name in GAMES:
        assert counts(tmp_path / "run", home / f"{name}.pgn") == split_counts(home / name)


def test_only_the_games_that_the_filter_keeps_are_recorded(home, tmp_path):
    run(home / "first", tmp_path / "run", "trainer.max_steps=1", "data.filter.decisive_only=true")
    games = list(read_games(str(home / "first.pgn")))
    decisive = sum(game.game_id % 100 > 1 and game.result != "1/2-1/2" for game in games)
    assert counts(tmp_path / "run", home / "first.pgn") == (300 - decisive, decisive)


def test_beyond_the_limit_only_held_out_games_are_scored(home, tmp_path, monkeypatch):
    monkeypatch.setattr(game_sources, "MOST_GAMES", 100)
    run(home / "first", tmp_path / "run", "trainer.max_steps=1")
    assert counts(tmp_path / "run", home / "second.pgn") == split_counts(home / "second")
    assert counts(tmp_path / "run", home / "second.pgn", new_games=True) == (150, 0)
    with pytest.raises(ChessexpError, match="Add --new-games"):
        counts(tmp_path / "run", home / "second", split="train")


def test_a_model_without_a_record_is_known_by_its_runs_data_or_says_so_once(home, tmp_path, caplog):
    folder = shutil.copytree(home / "run", tmp_path / "run")
    save_model(folder / "model.safetensors", *load_model(folder)[:2])
    caplog.set_level(logging.INFO, "chessexp")
    assert counts(folder, home / "first.pgn") == split_counts(home / "first")
    assert "no record" not in caplog.text
    (folder / "summary.json").unlink()
    for _ in range(2):
        assert counts(folder, home / "first.pgn", max_games=5) == (5, 0)
    assert caplog.text.count("has no record of its training games") == 1


def test_a_full_record_is_small_and_nearly_exact():
    ids = np.random.default_rng(0).integers(2**64, size=(3, MOST_GAMES), dtype=np.uint64)
    text = TrainedGames.of(ids[0]).encode()
    record = TrainedGames.decode(text, "a model")
    assert len(text) < 4 * MOST_GAMES
    assert record.holds(ids[0]).all()
    assert record.holds(ids[1]).sum() <= 2  # half a false positive is expected, at one in a million
    more = record.followed_by(TrainedGames.of(ids[1, :500]))
    assert more.holds(ids[1, :500]).all()
    assert (more.holds(ids[2]) == (ids[2] % 100 > 1)).all()
    for damaged in (text[:-20], text[:-2000] + '"}', "[]", TrainedGames.of(ids).encode()):
        with pytest.raises(ChessexpError, match="in a model is damaged"):
            TrainedGames.decode(damaged, "a model")


class FirstMove(Player):
    name = "first move"

    def moves(self, boards, ratings=None):
        return [next(iter(board.legal_moves)) for board in boards]


def test_move_matching_keeps_under_a_kilobyte_a_game():
    moves = [chess.Move.from_uci(move) for move in ("e2e4", "e7e5")]
    games = [Game(number, chess.Board(), moves, 1500, 1900, "1-0") for number in range(600)]
    match_moves(FirstMove(), games[:2], skip_plies=0)
    tracemalloc.start()
    result = match_moves(FirstMove(), games, skip_plies=0)
    assert result.to_json()["games"] == len(games)
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/evaluation/*")])
    tracemalloc.stop()
    assert sum(trace.size for trace in kept.traces) < 1000 * len(games)


def test_the_progress_bar_knows_the_number_of_games(home):
    sources = [home / "first.pgn", home / "first", [None] * 300]
    assert [UnseenGames(source, None, split="all").count() for source in sources] == [300] * 3


def test_the_shipped_model_lists_the_embedded_games_that_it_trained_on():
    ids = np.array([game.game_id for game in islice(read_games(SAMPLE_PATH), 500)], np.uint64)
    listed = game_sources.trained_games(chessexp.load("pretrained")).holds(ids)
    assert listed.tolist() == (ids % 100 >= 2).tolist()
