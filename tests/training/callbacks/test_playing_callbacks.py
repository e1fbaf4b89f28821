import csv
import json
import os
import random
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from safetensors.torch import load_file

from chessexp.config.compose import compose_config, load_config
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.move_matching import match_moves
from chessexp.models.model_file import MODEL_FILE
from chessexp.notation.batches import Batch
from chessexp.players import engines
from chessexp.players.loading import load_player
from chessexp.training.callbacks import playing_callback
from chessexp.training.callbacks.measuring import MeasureCallback, OpeningRank, StockfishMatch
from chessexp.training.launch import train
from chessexp.training.lightning_module import ChessModule
from tests.evaluation.measure_support import SOURCE
from tests.evaluation.measure_support import install as install
from tests.models.model_support import random_batch, scrambled
from tests.players.player_support import faulty_engine, living_engines
from tests.support import CHESSEXP, ROOT, SAMPLE, random_boards, run_chessexp
from tests.wandb_support import read_offline_runs

pytestmark = [
    pytest.mark.engine,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:::lightning"),
]


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    data = [f"data.source={SAMPLE}", f"data.dir={tmp_path_factory.mktemp('data')}"]
    data.append("data.min_elo=2000")
    size = ["model=encoder", "optim=adamw", "size.width=16", "size.layers=1", "size.heads=2"]
    return [*data, "data.max_games=400", "data.batch_size=16", *size, "trainer.max_steps=5"]


@pytest.fixture(scope="module")
def all_callbacks():
    ranks = [f"book={SAMPLE}", "max_games=50", "lines=1", "positions=10", "every_steps=2"]
    match = ["level=1", "games=2", "every_steps=3"]
    return [
        "callbacks=[opening_rank,stockfish_match,measure]",
        "callbacks.measure.every_steps=3",
        "callbacks.measure.max_games=2",
        *(f"callbacks.opening_rank.{setting}" for setting in ranks),
        *(f"callbacks.stockfish_match.{setting}" for setting in match),
    ]


def test_two_ranks_play_once_and_log_to_wandb(small_run, all_callbacks, tmp_path, install):
    folder = tmp_path / "run"
    (starts := tmp_path / "starts").touch()
    (engine := tmp_path / "counted-engine").write_text(
        f"#!/bin/sh\necho $RANK$LOCAL_RANK >> {starts}\n"
        f"exec {engines.find_engine('fairy-stockfish')}\n"
    )
    engine.chmod(0o755)
    environment = {**os.environ, "CHESSEXP_FAIRY_STOCKFISH": str(engine)}
    overrides = [*small_run, *all_callbacks, "trainer.devices=2", "trainer.accelerator=cpu"]
    overrides.append("callbacks.measure.names=[agreement,move_matching]")
    # It raises on any rank that lacks the scalar.
    stop = "_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:measure/agreement/missed"
    overrides.append(f"+callbacks.stop={{{stop}}}")
    environment["PYTHONPATH"] = os.pathsep.join([str(install()), str(ROOT)])
    run_chessexp("train", *overrides, f"hydra.run.dir={folder}", env=environment)

    assert "1" not in starts.read_text()
    assert sorted(path.name for path in (folder / "games").iterdir()) == [
        *(f"opening_rank-{step:08d}.pgn" for step in (2, 4, 5)),
        *(f"stockfish_match-{step:08d}.pgn" for step in (3, 5)),
    ]
    [run] = read_offline_runs(folder)
    for key, steps in (("openings/book_top1", [2, 4, 5]), ("match/score", [3, 5])):
        seen = [row["positions_seen"] for row in run.history if key in row]
        assert seen == [16 * step for step in steps]
    assert run.values("match/score_low")[-1] <= run.values("match/score")[-1]

    games = list(load_games(folder / "games" / "stockfish_match-00000005.pgn"))
    table = json.loads((run.files / run.values("match/games.path")[-1]).read_text())
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    assert [row["result"] for row in rows] == [game.result for game in games]
    assert [row["white"] for row in rows] == ["step 5", "stockfish:1"]
    assert run.values("match/replays.count") == [2, 2]
    pages = [page.read_text() for page in (run.files / "media" / "html").rglob("*.html")]
    assert sum(f"step 5 – stockfish:1: <b>{games[0].result}" in page for page in pages) == 1
    ranks = json.loads((run.files / run.values("openings/ranks.path")[-1]).read_text())
    assert ranks["data"][0][:3] == ["main line", "white", 1]

    with (folder / "metrics.csv").open() as file:
        scores = [float(row["match/score"]) for row in csv.DictReader(file) if row["match/score"]]
    assert scores == run.values("match/score")
    assert len(run.values("measure/agreement/agreed_low")) == 2
    assert len(run.values("measure/move_matching/top1/phase=opening")) == 2


def test_measures_see_validation_games_and_a_failing_one_costs_only_itself(
    small_run, tmp_path, install
):
    broken = "def broken(player, games):\n    raise KeyError('Clock')"
    install(f"{SOURCE}\n{broken}", "agreement broken")
    names = "callbacks.measure.names=[broken,agreement]"
    overrides = [*small_run, "callbacks=measure", names, "logger=csv", "model=encoder"]
    with pytest.warns(UserWarning, match="'broken' of the package lab raised KeyError"):
        summary = train(compose_config([*overrides, f"hydra.run.dir={tmp_path}/run"]))
    expected = match_moves(
        load_player(tmp_path / "run"), summary["data_dirs"][0], split="validation"
    )
    expected = expected.to_json()
    assert 0 < expected["top1"] == pytest.approx(summary["metrics"]["measure/agreement/agreed"])


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"names": ["move_maching"]}, "Did you mean move_matching"),
        ({"names": []}, "names is empty"),
        ({"names": "puzzles"}, "callbacks.measure.puzzles=FILE"),
        ({"names": "match", "max_games": 0}, "callbacks.measure.max_games must be"),
        ({"names": "move_matching", "games": "test.pgn"}, "validation games"),
    ],
)
def test_a_bad_measure_callback_is_refused(settings, advice):
    with pytest.raises(ChessexpError, match=advice):
        MeasureCallback(**settings).check()


def test_the_final_weights_are_those_of_a_run_without_callbacks(small_run, all_callbacks, tmp_path):
    for name, callbacks in (("plain", []), ("watched", all_callbacks)):
        overrides = [*small_run, *callbacks, "logger=csv", f"hydra.run.dir={tmp_path / name}"]
        summary = train(compose_config(overrides))
    assert {"match/score", "openings/book_top1", "measure/move_matching/top1"} <= summary[
        "metrics"
    ].keys()
    plain, watched = (load_file(tmp_path / name / MODEL_FILE) for name in ("plain", "watched"))
    torch.testing.assert_close(plain, watched, rtol=0, atol=0)


def fit(callback, folder, network=None):
    """Train for two steps, with nothing but the callback."""
    optim = load_config(["optim=adamw"]).optim
    network = (network or scrambled("squares")).train()
    module = ChessModule(network, optim, total_steps=2, batch_size=4, seed=0)
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    trainer = Trainer(
        accelerator="cpu",
        max_steps=2,
        limit_val_batches=0,
        callbacks=[callback],
        default_root_dir=folder,
        **quiet,
    )
    trainer.fit(module, iter([Batch(*random_batch(random_boards(4))[:2])] * 2))
    return module


def test_random_state_and_training_mode_are_restored(tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    class Greedy(OpeningRank):
        def measure(self, player, trainer):
            assert not any(module.training for module in player.network.modules())
            return {"drawn": random.random() + np.random.rand() + torch.rand(()).item()}

        def on_train_batch_end(self, trainer, pl_module, *arguments):
            before = states()
            super().on_train_batch_end(trainer, pl_module, *arguments)
            assert states() == before
            assert all(module.training for module in pl_module.network.modules())

    assert "drawn" in fit(Greedy(every_steps=1), tmp_path).latest_metrics


def test_an_engine_failure_is_a_warning_and_training_goes_on(tmp_path):
    callback = StockfishMatch(1, opponent=faulty_engine(tmp_path, "die", good_moves=2), games=2)
    with pytest.warns(UserWarning, match="stockfish_match skipped step .* died"):
        module = fit(callback, tmp_path)
    assert module.global_step == 2
    assert "match/score" not in module.latest_metrics
    assert not living_engines(tmp_path)


def test_a_match_that_would_keep_other_ranks_waiting_too_long_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(playing_callback, "MAX_SECONDS", -1)
    with pytest.warns(UserWarning, match="fewer games"):
        assert fit(StockfishMatch(opponent="random"), tmp_path).global_step == 2


def test_no_engine_outlives_ctrl_c(small_run, tmp_path):
    engine = faulty_engine(tmp_path, "hang")
    match = ["callbacks=stockfish_match", f'callbacks.stockfish_match.opponent="{engine}"']
    command = [
        *CHESSEXP,
        "train",
        *small_run,
        *match,
        "logger=csv",
        f"hydra.run.dir={tmp_path}/run",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as training:
        while not (tmp_path / "engine.py.failing").exists():
            assert training.poll() is None, training.stderr.read()
            time.sleep(0.1)
        assert living_engines(tmp_path, patience=0)
        os.killpg(training.pid, signal.SIGINT)
        errors = training.stderr.read()
    assert training.returncode != 0
    assert "Traceback" not in errors
    assert "SIGINT asked the run to stop" in errors  # and not the engine's timeout
    assert not living_engines(tmp_path)


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("stockfish_match.level=3", "apt-get install fairy-stockfish"),
        ("stockfish_match.level=9", "level is 9"),
        ("stockfish_match.every_steps=0", "every_steps is 0"),
        ("opening_rank.book=missing.pgn", "missing.pgn"),
    ],
)
def test_a_missing_engine_or_a_bad_setting_fails_before_training(
    small_run, override, advice, tmp_path, monkeypatch
):
    monkeypatch.delenv("CHESSEXP_FAIRY_STOCKFISH", raising=False)
    monkeypatch.setattr(engines, "which_engine", lambda program: None)
    overrides = [
        *small_run,
        "callbacks=all",
        f"callbacks.{override}",
        f"hydra.run.dir={tmp_path}/run",
    ]
    with pytest.raises(ChessexpError, match=advice):
        train(compose_config(overrides))
    assert not (tmp_path / "run").exists()
