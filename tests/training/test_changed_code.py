import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest

import chessexp
from chessexp.config.compose import compose_config
from chessexp.errors import ChessexpError
from chessexp.training.launch import train
from tests.training.package_support import Package
from tests.training.training_support import TINY, callback, curve, same_weights

pytestmark = pytest.mark.slow

LOSS_EDIT = ("1.0 * move", "2.0 * move")


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Package(tmp_path, monkeypatch)


@pytest.fixture
def run(package, shards):
    def folder(*more):
        typed = [*TINY, "model=mine", f"data.dir={shards}", "trainer.max_steps=4", *more]
        return Path(train(compose_config(typed, config_dir=package.conf))["folder"])

    return folder


def test_an_edit_trains_again_and_names_the_file(run, package, capsys):
    first = run()
    package.edit("the played move", "a comment")
    package.edit("A small network.", "A docstring.")
    package.edit("len(list(game.mainline_moves()))", "game.end().ply()")  # the measure
    assert run() == first

    package.edit("0.1", "9.0", package.helper)
    assert run("run.reuse=true") == first
    capsys.readouterr()
    second = run()
    assert f"{package.helper} changed" in capsys.readouterr().err
    assert not same_weights(first, second)
    package.edit("9.0", "0.1", package.helper)
    assert run() == first


def test_an_edit_to_an_architecture_counts_though_another_one_subclasses_it(run, package):
    package.edit("def plies(", "class Wider(Net):\n    pass\n\n\ndef plies(")
    wider = "wider = mine:Wider\n[chessexp.measures]"
    package.edit("[chessexp.measures]", wider, package.info / "entry_points.txt")
    first = run()
    package.edit(*LOSS_EDIT)
    assert not same_weights(first, run())


def test_a_raised_training_version_trains_again(run, monkeypatch, capsys):
    first = run()
    monkeypatch.setattr("chessexp.code_digests.TRAINING_VERSION", 1000)
    assert run() != first
    assert "training version changed" in capsys.readouterr().err


def test_a_false_setting_names_another_run(run):
    assert run("+model.residual=true") == run() != run("+model.residual=false")


def test_a_fresh_run_overwrites_nothing_and_becomes_the_one_to_continue(run):
    first = run()
    written = (first / "model.safetensors").stat().st_mtime_ns
    second = run("run.fresh=true")
    assert first != second == run()
    with pytest.raises(ChessexpError, match="would overwrite"):
        run("run.fresh=true", f"hydra.run.dir={first}")
    assert (first / "model.safetensors").stat().st_mtime_ns == written


def test_a_fixed_folder_stops_at_an_edit_unless_told_to_resume(run, package, capsys):
    fixed = ["hydra.run.dir=run", "checkpoint.every_steps=2"]
    with pytest.raises(RuntimeError, match="on purpose"):
        run(*fixed, callback("Crash", step=3))
    package.edit(*LOSS_EDIT)
    with pytest.raises(ChessexpError, match=r"mine\.py changed.*run\.reuse=true"):
        run(*fixed)
    summary = json.loads((run(*fixed, "run.reuse=true") / "summary.json").read_text())
    assert "resumes under the changed code" in capsys.readouterr().err
    assert (summary["resumed_from_step"], summary["code_changed"]) == (2, [str(package.file)])
    for edit in (LOSS_EDIT[::-1], LOSS_EDIT):  # the result is of neither version
        package.edit(*edit)
        with pytest.raises(ChessexpError, match="changed"):
            run(*fixed)


def test_a_callbacks_code_counts(run, package):
    (package.folder / "nudging.py").write_text(
        "from lightning.pytorch import Callback\nclass Nudge(Callback):\n    amount = 1\n"
    )
    nudged = "+callbacks.nudge._target_=nudging.Nudge"
    folders = {run(), run(nudged)}
    package.edit("= 1", "= 2", package.folder / "nudging.py")
    with pytest.raises(ChessexpError, match="changed after Python imported it"):
        run(nudged)
    importlib.reload(sys.modules["nudging"])
    assert len(folders | {run(nudged)}) == 3


def test_muon_and_weight_decay_reach_a_network_without_blocks(run):
    adamw = run("optim.lr=4e-3")
    assert not same_weights(adamw, run("optim=muon"))
    assert not same_weights(adamw, run("optim.lr=4e-3", "optim.weight_decay=0"))


def test_each_part_of_a_loss_is_logged(run, package):
    package.edit("1.0 * move", "0.0 * move")
    folder = run("trainer.log_every_n_steps=2", "trainer.accumulate_grad_batches=2")
    size = curve(folder, "train/size")
    assert list(size) == [2, 4]
    assert curve(folder, "train/loss") == pytest.approx({s: 0.1 * v for s, v in size.items()})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (('"size": size', '"size": self.conv.bias'), r"Net in mine gives 'size' as shape \(16,\)"),
        (('"loss": 1.0', '"total": 1.0'), "Name the total 'loss'"),
        (("legal_moves), legal_moves)", "legal_moves), legal_moves)[:, :1]"), "one value for each"),
        (("import nn", "import nnn"), "'mine' of the package chess-mine cannot be imported"),
        (("Embedding(13, width)", "Embedding(13)"), "of the package chess-mine failed"),
    ],
)
def test_a_faulty_architecture_is_named(run, package, edit, message):
    package.edit(*edit)
    with pytest.raises(ChessexpError, match=message):
        run()


def test_a_model_says_which_package_it_needs(run, package):
    folder = run()
    shutil.rmtree(package.info)
    for path in (folder, *folder.glob("checkpoints/*")):
        with pytest.raises(ChessexpError, match="Install the package 'chess-mine'"):
            chessexp.load(path)
