"""The API, the command, the judge and the callback are one measure."""

import sys
from types import SimpleNamespace

import chess
import pytest
import torch
import yaml

import chessexp
from chessexp.config.judging import SHORT_KEYS, JudgeSettings
from chessexp.config.run_config import CheckpointSettings
from chessexp.errors import ChessexpError
from chessexp.evaluation import measures
from chessexp.evaluation.judging import Judge, load_stage, read_judgement
from chessexp.evaluation.matches.playing import GAMES
from chessexp.evaluation.measures import find_measure, find_metric, known_metrics, registry
from chessexp.migrations import upgrade_targets
from chessexp.models.model_file import save_model
from chessexp.models.registry import build_model
from chessexp.training.callbacks.measuring import MeasureCallback, OpeningRank, StockfishMatch
from chessexp.training.callbacks.monitoring import BestModel
from tests.datamodules.loader_support import make_games, prepare_games
from tests.evaluation.evaluation_support import command_json, command_output
from tests.evaluation.measure_support import install as install
from tests.support import ROOT, code_blocks

MODEL = {"name": "encoder", "width": 16, "layers": 1, "heads": 2}
ENDS = ("", "_low", "_high")
FULL_MEASURE = '''
import chess
from chessexp.evaluation.measuring import Measure, MeasureSettings, Result
from chessexp.evaluation.metrics import Metric, tally


class Settings(MeasureSettings):
    tries: int = 3
    """how often it is asked"""


class KnightsMeasure(Measure):
    """Count the knight moves from the start."""

    Settings = Settings
    metrics = (Metric("knights", "knight moves", "%", higher_is_better=False, interval="wilson"),)

    def run(self, player):
        moves = player.moves([chess.Board()] * self.settings.tries)
        knights = tally((n, move.from_square < 8, 1) for n, move in enumerate(moves))
        return Result({"tries": len(moves)}, {"knights": knights})
'''


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("one-measure")
    prepare_games(make_games(300, seed=2), home / "data")
    torch.manual_seed(0)
    save_model(home / "model.safetensors", build_model(MODEL), MODEL)
    mates = "k7/8/1K6/8/8/8/8/7R w - - bm Rh8#;\nk7/8/1K6/8/8/8/8/6R1 w - - bm Rg8#;\n"
    (home / "suite.epd").write_text(mates)
    return home


def logged(callback, player, folder, *sets):
    """Return what the callback would log at a step."""
    datamodule = SimpleNamespace(folders=sets, holdout={})
    trainer = SimpleNamespace(
        global_step=1, default_root_dir=folder, loggers=[], datamodule=datamodule
    )
    callback.check()
    callback.on_fit_start(trainer, None)
    with chessexp.load(str(player)) as loaded:
        return callback.measure(loaded, trainer)


def flags(settings):
    return [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]


def cases(home):
    """Return each built-in measure's settings under its own names, and under the judge's keys."""
    games = {"games": str(home / "data"), "split": "validation"}
    book, suite = str(home / "data.pgn"), str(home / "suite.epd")
    return {
        "move_matching": (games, {}),
        "openings": ({"book": book, "lines": 2}, {"book": book, "opening_lines": 2}),
        "match": ({"opponent": "random", "games": 4}, {"opponent": "random", "match_games": 4}),
        "collapse": (
            games | {"positions": 3, "nodes": 300},
            {"collapse_positions": 3, "collapse_nodes": 300},
        ),
        "puzzles": ({"file": suite}, {"puzzles": suite}),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.engine] if name == "collapse" else [])
        for name in registry().built_in
    ],
)
def test_the_api_the_command_the_judge_and_the_callback_agree(name, home, tmp_path, capsys):
    (own, keys), model = cases(home)[name], str(home / "model.safetensors")
    result = chessexp.measure(name, model, **own)
    fields = [metric.name + end for metric in find_measure(name)[1].metrics for end in ENDS]
    assert any(result[field] is not None for field in fields if field.endswith("_low"))

    command = "evaluate" if name == "move_matching" else name
    assert command_json(capsys, "measure", name, model, *flags(own)) == result
    assert command_json(capsys, command, model, *flags(own)) == result

    # The judge takes test games, and the callback validation games.
    settings = JudgeSettings(stages=[name], data=[{"dir": home / "data"}], **keys)
    Judge(model, "weights", tmp_path, settings).bring_up_to_date()
    tested = chessexp.measure(name, model, **own | {"split": "test"}) if "split" in own else result
    assert read_judgement(tmp_path, name).summary == tested

    scalars = logged(MeasureCallback([name], **keys), model, tmp_path, home / "data")
    assert [scalars[f"measure/{name}/{field}"] for field in fields] == [result[f] for f in fields]


@pytest.mark.slow
def test_a_clean_sweep_has_one_interval(tmp_path):
    result = chessexp.measure("match", "minimax:2", opponent="random", games=4)
    preset = logged(StockfishMatch(opponent="random", games=4), "minimax:2", tmp_path)
    callback = MeasureCallback("match", opponent="random", match_games=4)
    general = logged(callback, "minimax:2", tmp_path)
    assert (result["wins"], result["score_low"]) == (4, pytest.approx(0.51, abs=0.001))
    for end in ENDS:
        assert preset[f"match/score{end}"] == result[f"score{end}"] == result[f"match_score{end}"]
        assert general[f"measure/match/match_score{end}"] == result[f"score{end}"]


def test_the_opening_preset_logs_the_commands_figures(home, tmp_path):
    settings = {"book": str(home / "data.pgn"), "max_games": 30, "lines": 3, "positions": 9}
    result = chessexp.measure("openings", "minimax:1", **settings)
    scalars = logged(OpeningRank(**settings), "minimax:1", tmp_path)
    assert len(scalars) == 9
    assert scalars == {key: result[key.removeprefix("openings/")] for key in scalars}
    assert [result[f"mean_rank{e}"] for e in ENDS] == [result[f"opening_rank{e}"] for e in ENDS]


def test_the_config_files_show_the_measures_own_defaults():
    def conf(path):
        return yaml.safe_load((ROOT / "conf" / path).read_text(encoding="utf-8"))

    shown = JudgeSettings.of(conf("judge/default.yaml"))
    for name in SHORT_KEYS:
        in_file, unset = (load_stage(name, judge).settings for judge in (shown, JudgeSettings()))
        assert in_file == (unset.but(games=GAMES) if name == "match" else unset)
    for preset, name in ((OpeningRank, "openings"), (StockfishMatch, "match")):
        settings = conf(f"callbacks/{preset.name}.yaml")[preset.name]
        del settings["_target_"]
        own = preset(**settings).measures[0].settings
        assert own.to_dict() == load_stage(name, shown).settings.to_dict()


@pytest.fixture(params=["module", "plugin"])
def knights(request, tmp_path, monkeypatch, install):
    if request.param == "plugin":
        install(f"{FULL_MEASURE}\nknights = KnightsMeasure", "knights")
        yield
        return
    (tmp_path / "knights.py").write_text(FULL_MEASURE)
    monkeypatch.setattr(measures, "__path__", [*measures.__path__, str(tmp_path)])
    assert known_metrics()["knights"].stage == "knights"
    yield
    del sys.modules["chessexp.evaluation.measures.knights"]


def test_one_file_gives_a_command_a_stage_and_a_callback(knights, tmp_path, capsys):
    result = chessexp.measure("knights", "random", tries=40)
    assert 0 < result["knights_low"] < result["knights"] < result["knights_high"] < 1
    assert command_json(capsys, "measure", "knights", "random", "--tries", 40) == result
    assert "knight moves" in command_output(capsys, "measure", "knights", "random")
    assert "how often it is asked" in command_output(capsys, "measure", "knights", "--help")

    def judged(tries):
        settings = JudgeSettings(stages=["knights"], measures={"knights": {"tries": tries}})
        return Judge("random", None, tmp_path, settings).bring_up_to_date()

    assert (judged(3), judged(3), judged(40)) == (["knights"], [], ["knights"])
    stored = read_judgement(tmp_path, "knights")
    assert (stored.summary, stored.lower_is_better) == (result, ["knights"])
    callback = MeasureCallback("knights", measures={"knights": {"tries": 40}})
    assert logged(callback, "random", tmp_path)["measure/knights/knights"] == result["knights"]
    assert not find_metric("measure/knights/knights").higher_is_better


def test_the_manuals_measure_runs(install):
    [source] = code_blocks(ROOT / "docs/evaluation.md", "py")
    install(f"{source}\nknights = KnightsMeasure", "knights")
    result = chessexp.measure("knights", "random", tries=400)
    assert result["knights_low"] < 4 / 20 < result["knights_high"]


def test_a_function_has_a_command(home, install, capsys):
    install()
    arguments = ["random", "--games", home / "data.pgn", "--max-games", 6]
    result = command_json(capsys, "measure", "agreement", *arguments)
    assert result["agreed"] + result["missed"] == pytest.approx(1)
    assert result["agreed_low"] < result["agreed"] < result["agreed_high"]
    assert "missed" in command_output(capsys, "measure", "agreement", *arguments)


def test_a_player_can_be_given_as_an_object(home):
    games = {"games": home / "data.pgn", "max_games": 2}
    with chessexp.load("minimax:1") as player:
        result = chessexp.measure("move_matching", player, seed=3, **games)
        assert player.move(chess.Board())
    assert result == chessexp.measure("move_matching", "minimax:1", seed=3, **games)


def best_of(values, monitor, mode=None):
    callback = BestModel(CheckpointSettings(monitor=monitor, mode=mode), lambda: None)
    for step, value in enumerate(values):
        trainer = SimpleNamespace(
            sanity_checking=False, is_global_zero=True, callback_metrics={}, global_step=step
        )
        callback.on_validation_end(trainer, SimpleNamespace(latest_metrics={monitor: value}))
    return callback.result["value"]


@pytest.mark.parametrize(
    ("monitor", "best"),
    [
        ("val/loss", 1),
        ("val/illegal_rate", 1),
        ("val/top1", 3),
        ("match/losses", 1),
        ("match/score_low", 3),
        ("openings/mean_rank", 1),
        ("openings/book_depth", 3),
        ("measure/collapse/loss_behind", 1),
        ("measure/collapse/material_behind_high", 1),
        ("measure/move_matching/log_loss/phase=opening", 1),
        ("measure/agreement/missed", 1),
        ("measure/agreement/missed_low", 1),
        ("measure/agreement/agreed", 3),
    ],
)
def test_the_best_model_is_the_best_by_the_metrics_direction(monitor, best, install):
    install()
    assert best_of([2, 1, 3, 2], monitor) == best


@pytest.mark.parametrize("monitor", ["match/draws", "mine/loss", "measure/match/score_lo"])
def test_a_monitor_without_a_known_direction_needs_a_mode(monitor, tmp_path):
    assert best_of([2, 1, 3], monitor, "min") == 1
    with pytest.raises(ChessexpError, match=r"Set checkpoint\.mode"):
        chessexp.train([f"checkpoint.monitor={monitor}", f"hydra.run.dir={tmp_path}/run"])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "command",
    [
        ["match", "random", "random", "--games", 1],
        pytest.param(["ladder", "random", "--games", 1, "--last", 1], marks=pytest.mark.engine),
    ],
)
@pytest.mark.slow
def test_a_match_replaces_only_its_own_games(command, tmp_path, capsys):
    (old := tmp_path / "old.pgn").write_text("1. e4 *\n")
    with pytest.raises(SystemExit, match="--overwrite"):
        command_output(capsys, *command, "--pgn", old)
    assert old.read_text() == "1. e4 *\n"
    for more in (["--overwrite"], []):
        command_output(capsys, *command, "--pgn", old, *more)
        assert "chessexp match" in old.read_text()


def test_a_match_never_replaces_its_openings(tmp_path):
    (openings := tmp_path / "openings.pgn").write_text("1. e4 *\n")
    with pytest.raises(ChessexpError, match="is an input"):
        chessexp.measure("match", "random", openings=openings, pgn=openings, overwrite=True)
    assert openings.read_text() == "1. e4 *\n"


@pytest.mark.parametrize("package", ["chessexp.training", "chessexp.training.callbacks"])
def test_a_stored_callback_gets_the_target_that_a_new_run_has(package):
    for name, kind in (("opening_rank", "OpeningRank"), ("stockfish_match", "StockfishMatch")):
        stored = {f"callbacks.{name}._target_": f"{package}.{name}.{kind}"}
        today = yaml.safe_load((ROOT / f"conf/callbacks/{name}.yaml").read_text())[name]
        assert upgrade_targets(stored) == {f"callbacks.{name}._target_": today["_target_"]}
