"""The defaults keep every game and use the best recipe, and what was stored keeps its meaning."""

import json
import shutil
from pathlib import Path

import pytest

import chessexp
from chessexp.config.compose import load_config
from chessexp.config.data import DataSettings
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.prepare import data_folders, ensure_prepared
from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model
from chessexp.studies.sweeping.sweep_file import load_sweep
from tests.datamodules.pgn_support import pgn_game
from tests.training.package_support import Package
from tests.training.reference_runs import SETS

BRIEF = [
    *("size.width=8", "data.batch_size=16", "trainer.max_steps=2", "logger=csv"),
    *("trainer.accelerator=cpu", "trainer.limit_val_batches=0"),
]
FIRST = f"data.dir={SETS / 'first'}"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_bare_command_keeps_every_game_and_trains_squares_with_muon():
    Path("games.pgn").write_text("".join(pgn_game(WhiteElo=elo) * 4 for elo in (900, 2400, None)))
    summary = chessexp.train([*BRIEF, "data.source=games.pgn"])
    assert read_manifest(*summary["data_dirs"]).games_kept == 12
    assert summary["model"] == "squares"
    assert load_model(summary["folder"]).training["optim"]["name"] == "muon"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", (0, "squares", "muon", 4e-3, 0.95)),
        ("data=lichess data.month=2024-01", (2000, "squares", "muon", 4e-3, 0.95)),
        ("experiment=first_attempt", (2000, "encoder", "adamw", 3e-3, None)),
        ("optim.name=adamw", (0, "squares", "adamw", 3e-3, None)),
        ("optim._target_=torch.optim.SGD", (0, "squares", "adamw", 3e-3, None)),
        ("optim._target_=torch.optim.SGD +optim.momentum=0.9", (0, "squares", "adamw", 3e-3, 0.9)),
    ],
)
@pytest.mark.slow
def test_what_keeps_the_floor_the_encoder_and_adamws_settings(typed, expected):
    config = load_config(typed.split())
    optim = config.optim
    assert (
        config.data.min_elo,
        config.model.name,
        optim.name,
        optim.lr,
        optim.momentum,
    ) == expected


def test_the_study_of_architectures_by_filter_includes_the_best():
    assert "squares" in load_sweep("architecture_by_filter").grid["model"]


def test_a_network_without_hidden_matrices_trains_unless_muon_is_asked_for(tmp_path, monkeypatch):
    package = Package(tmp_path, monkeypatch)
    package.edit("nn.Conv2d(width, width, 3, padding=1)", "nn.GroupNorm(1, width)")
    typed = [*BRIEF, FIRST, "model=mine"]
    summary = chessexp.train(typed, config_dir=package.conf)
    assert load_model(summary["folder"]).training["optim"]["name"] == "adamw"
    with pytest.raises(ChessexpError, match="no hidden matrices"):
        chessexp.train([*typed, "optim=muon"], config_dir=package.conf)


@pytest.mark.slow
def test_an_encoder_is_fine_tuned_without_naming_it():
    start = chessexp.train([*BRIEF, FIRST, "model=encoder", "optim=adamw"])["folder"]
    assert chessexp.train([*BRIEF, FIRST, f"init_from={start}"])["model"] == "encoder"


@pytest.mark.parametrize(
    ("min_elo", "name"), [(2000, "masters-sample-14537bae"), (0, "masters-sample-ca10ce1e")]
)
def test_a_default_data_folder_has_the_name_that_the_second_release_gave_it(min_elo, name):
    assert data_folders(DataSettings(min_elo=min_elo))[0].name == name


def test_a_manifest_without_a_floor_had_the_first_default():
    manifest = shutil.copytree(SETS / "first", Path("old")) / "manifest.json"
    stored = json.loads(manifest.read_text())
    del stored["settings"]["min_elo"]
    manifest.write_text(json.dumps(stored))
    assert ensure_prepared({"dir": "old", "min_elo": 2000})
    with pytest.raises(ChessexpError, match=r"data\.min_elo=2000, not 0"):
        ensure_prepared({"dir": "old", "source": stored["source"]})


@pytest.mark.usefixtures("as_released")
@pytest.mark.slow
def test_a_run_under_the_earlier_defaults_is_not_taken_for_one_under_these():
    from tests.test_second_release import COMMON, GOLDEN, SQUARES

    [stored] = (GOLDEN / "outputs/train").glob("squares-*")  # its run.json names no optimiser
    typed = [*COMMON, *SQUARES, f"hydra.run.dir={shutil.copytree(stored, 'run')}", "optim.lr=3e-3"]
    assert chessexp.train(typed)["steps"] == 6
    typed.remove("optim=adamw")
    with pytest.raises(ChessexpError, match=r'optim\.name was unset and is now "muon"'):
        chessexp.train(typed)
