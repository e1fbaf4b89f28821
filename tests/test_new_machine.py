"""A first night elsewhere: a copied source tree, no wandb, other data, disks and Pythons."""

import errno
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from chessexp.cli.main import main
from chessexp.config.compose import load_config
from chessexp.datamodules.preparing.prepare import data_folders
from chessexp.errors import ChessexpError
from chessexp.version import VERSION
from tests.support import ROOT, SAMPLE, break_flock
from tests.training.training_support import TINY, run

pytestmark = pytest.mark.slow

DEFAULT_LOGGER = [line for line in TINY if not line.startswith("logger")]


@pytest.fixture(scope="module")
def in_bare_tree(tmp_path_factory):
    """Run the command in a copy with no .git, by a Python that has neither chessexp nor wandb."""
    tree, home = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("python")
    for name in ("chessexp", "conf", "datamodules", "models", "sweeps"):
        shutil.copytree(ROOT / name, tree / name, symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", tree)
    venv.create(home, symlinks=True)
    [packages] = home.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "chessexp" not in entry.name and not entry.name.startswith("wandb"):
            (packages / entry.name).symlink_to(entry)
    (tree / "wandb").mkdir()  # as W&B leaves one; Python takes it for a package
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def command(*arguments, typed=""):
        whole = [home / "bin/python", "-m", "chessexp", *arguments]
        done = subprocess.run(
            whole, cwd=tree, env=variables, input=typed, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return command


def test_a_bare_tree_tells_its_version_and_is_examined(in_bare_tree):
    assert in_bare_tree("--version").stdout == f"chessexp {VERSION}\n"
    assert VERSION in in_bare_tree("uci", "random", typed="uci\nquit\n").stdout
    printed = in_bare_tree("doctor", "--only=versions", "--only=wandb", "--json").stdout
    checks = {check["name"]: check for check in json.loads(printed)["checks"]}
    assert checks["versions"]["facts"]["chessexp"] == VERSION
    assert "pip install wandb" in checks["wandb"]["detail"]
    assert "login" not in checks["wandb"]["detail"]


def test_a_bare_tree_trains_in_a_job_and_saves_without_wandb(in_bare_tree, shards, tmp_path):
    settings = [*DEFAULT_LOGGER, f"data.dir={shards}", "trainer.max_steps=2", "seed=1"]
    in_bare_tree("train", "-m", *settings, f"hydra.sweep.dir={tmp_path}")
    [folder] = (path.parent for path in tmp_path.glob("*/model.safetensors"))
    assert json.loads((folder / "summary.json").read_text())["git_commit"] is None
    assert "val/loss" in (folder / "metrics.csv").read_text()
    assert (folder / "job.log").read_text().count("wandb is not installed") == 1


@pytest.mark.parametrize(
    "command",
    [
        ["train", *DEFAULT_LOGGER, "logger=wandb"],
        ["train", *DEFAULT_LOGGER, "logger.mode=offline"],
        ["sync", "study"],
        ["dashboard", "study"],
    ],
)
def test_asking_for_a_missing_wandb_gets_the_remedy(command, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "wandb", None)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=r"^error: wandb is not installed.*pip install wandb"):
        main(command)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "experiment", ["pretrained_gpu", "pretrained_1", "pretrained_3", "pretrained"]
)
def test_a_prepared_set_replaces_an_experiments_games(experiment, shards):
    typed = [f"experiment={experiment}", f"data.dir={shards}"]
    assert data_folders(load_config(typed).data) == [shards]
    with pytest.raises(ChessexpError, match=r"prepared with data.min_elo=\d+, not 1000"):
        data_folders(load_config([*typed, "data.min_elo=1000"]).data)


def test_an_experiments_games_still_fill_a_new_folder_and_check_their_own(shards, tmp_path):
    (tmp_path / "experiment").mkdir()
    mine = f"# @package _global_\ndata: {{source: '{SAMPLE}', min_elo: 2400}}\n"
    (tmp_path / "experiment/mine.yaml").write_text(mine)
    for folder in (tmp_path / "new", shards):
        data = load_config(["experiment=mine", f"data.dir={folder}"], config_dir=tmp_path).data
        assert (data.source, data.min_elo) == (str(SAMPLE), 2400)
    other = {"source": "other.pgn", "min_elo": 2400}
    (tmp_path / "experiment/other.yaml").write_text(f"# @package _global_\ndata: {other}\n")
    data = load_config(["experiment=other", f"data.dir={shards}"], config_dir=tmp_path).data
    assert data_folders(data.but(min_elo=2000)) == [shards]
    with pytest.raises(ChessexpError, match=r"prepared with data.min_elo=2000, not 2400"):
        data_folders(data)
    month = load_config(["data=lichess", "data.month=2024-01", f"data.dir={shards}"]).data
    assert "2024-01" in month.source


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_games_are_prepared_and_trained_on_without_flock(number, tmp_path, monkeypatch):
    break_flock(monkeypatch, number)
    games = [f"data.source={SAMPLE}", "data.max_games=20", "trainer.max_steps=1"]
    assert run(tmp_path / "shards", tmp_path / "run", *games)["steps"] == 1
    assert not list(tmp_path.glob("*/*.lease"))


def test_make_refuses_a_python_without_wheels_before_installing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 15, 0)\n")
    command = ["make", "-f", ROOT / "Makefile", f"PYTHON={sys.executable}", ".venv/bin/python"]
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode
    assert "no wheels for Python 3.15" in done.stderr
    assert not (tmp_path / ".venv").exists()
