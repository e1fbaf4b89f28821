import json
import math
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from filelock import FileLock
from safetensors.torch import load_file

from chessexp.cli.main import main
from chessexp.config.compose import compose_config
from chessexp.config.training import TrainerSettings
from chessexp.datamodules.manifest import read_manifest
from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model
from chessexp.training import hardware
from chessexp.training.launch import train
from chessexp.training.run_folder import RunRecord
from tests.support import SAMPLE, refusal, run_chessexp
from tests.training.training_support import (
    TINY,
    checkpoint_steps,
    curve,
    environment,
    overrides,
    prepare_sample,
    run,
    same_weights,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(shards, tmp_path_factory):
    return Path(run(shards, tmp_path_factory.mktemp("run"))["folder"])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_the_run_folder_describes_the_run(finished, shards):
    summary = json.loads((finished / "summary.json").read_text())
    stored = load_model(finished)
    assert summary["model"] == stored.settings["name"] == "decoder"
    assert summary["parameters"] == sum(p.numel() for p in stored.network.parameters())
    assert summary["train_positions"] == read_manifest(shards).split_positions("train")
    assert (summary["positions_seen"], summary["resumed_from_step"]) == (640, 0)
    assert summary["metrics"]["val/loss"] == curve(finished, "val/loss")[40]
    assert list(curve(finished, "val/top1")) == [10, 20, 30, 40]
    assert all(seen == 16 * step for step, seen in curve(finished, "positions_seen").items())
    assert checkpoint_steps(finished) == [35, 40]
    assert yaml.safe_load((finished / "config.yaml").read_text())["model"]["width"] == 16


def test_it_learns_and_completes_its_schedule(finished):
    losses, rates = curve(finished, "train/loss"), curve(finished, "train/lr")
    assert losses[40] < losses[4] - 0.5
    assert (max(rates.values()), rates[40]) == (compose_config(TINY).optim.lr, 0)


def test_a_seed_reproduces_a_run_whatever_is_logged(finished, shards, tmp_path):
    run(shards, tmp_path / "again", "trainer.val_check_interval=7", "checkpoint.every_steps=99")
    run(shards, tmp_path / "zero", "seed=0")
    assert same_weights(finished, tmp_path / "again")
    assert not same_weights(finished, tmp_path / "zero")
    assert list(curve(tmp_path / "again", "val/loss"))[-2:] == [35, 40]


def test_a_finished_run_is_left_alone_even_if_its_data_moved(finished, shards, tmp_path):
    before = contents(finished)
    assert run(shutil.copytree(shards, tmp_path / "moved"), finished)["steps"] == 40
    assert contents(finished) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model=encoder", 'model.name was "decoder" and is now "encoder"'),
        ("size.width=32", "model.width"),
        ("data.filter.winner_only=true", "data.filter.winner_only"),
        ("seed=2", "seed"),
        ("optim.lr=0.1", "optim.lr"),
        ("trainer.max_steps=20", "40 steps, not 20"),
        ("trainer.max_steps=47", "40 steps, not 47.*ckpt_path"),
    ],
)
def test_a_folder_is_refused_to_other_settings(finished, shards, change, message):
    before = contents(finished)
    with pytest.raises(ChessexpError, match=message):
        run(shards, finished, change)
    assert contents(finished) == before


def test_a_folder_is_refused_to_other_rows(finished, tmp_path):
    with pytest.raises(ChessexpError, match="data rows"):
        run(prepare_sample(tmp_path, 500), finished)


def test_a_folder_that_is_in_use_or_holds_a_strangers_model_is_refused(shards, tmp_path):
    with FileLock(tmp_path / ".training.lock"), pytest.raises(ChessexpError, match="Another"):
        run(shards, tmp_path)
    (tmp_path / "model.safetensors").write_text("precious")
    with pytest.raises(ChessexpError, match=r"no run\.json"):
        run(shards, tmp_path)
    assert (tmp_path / "model.safetensors").read_text() == "precious"


def test_a_checkpoint_goes_on_to_a_larger_budget_only_in_another_folder(finished, shards, tmp_path):
    before = contents(finished)
    longer = "trainer.max_steps=42", f"ckpt_path={max(finished.glob('checkpoints/*.ckpt'))}"
    with pytest.raises(ChessexpError, match="40 steps, not 42"):
        run(shards, finished, *longer)
    summary = run(shards, tmp_path, *longer)
    assert (summary["steps"], summary["resumed_from_step"]) == (42, 40)
    assert contents(finished) == before


def test_a_run_that_an_earlier_release_extended_still_opens(
    finished, shards, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(finished, tmp_path / "outputs/train/decoder-0123abcd")
    record = RunRecord.read(folder)
    record.earlier_steps, record.length = [2], {"trainer.max_steps": 2}
    record.write(folder)
    assert run(shards, folder)["steps"] == 40
    assert run(shards, "auto", "trainer.max_steps=2")["folder"] != str(folder)


def test_the_default_folder_depends_only_on_what_affects_the_result(shards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def folder(*more):
        typed = [*TINY, f"data.dir={shards}", "trainer.max_steps=1", *more]
        return Path(train(compose_config(typed))["folder"])

    first = folder()
    assert first.parent == tmp_path / "outputs" / "train"
    assert folder("checkpoint.keep=5", "judge.match_games=2", "trainer.threads=1") == first
    assert len({first, folder("seed=2"), folder("trainer.max_steps=2")}) == 3


def test_epochs_are_passes_over_what_the_filter_keeps(shards, tmp_path):
    more = ["trainer.max_steps=null", "budget.epochs=3", "data.filter.subset_size=160"]
    summary = run(shards, tmp_path, *more)
    assert (summary["train_positions"], summary["steps"], summary["passes"]) == (160, 30, 3)


def test_fine_tuning_starts_from_the_file_and_takes_its_architecture(finished, shards, tmp_path):
    typed = [f"init_from={finished}", f"data.dir={shards}", "logger=csv", "trainer.max_steps=2"]
    typed += ["data.batch_size=16", "data.max_validation_positions=101"]
    frozen = train(compose_config([*typed, "optim.lr=0", f"hydra.run.dir={tmp_path / 'a'}"]))
    train(compose_config([*typed, "model=decoder", f"hydra.run.dir={tmp_path / 'b'}"]))
    assert frozen["model"] == "decoder"
    assert same_weights(finished, tmp_path / "a")
    assert not same_weights(finished, tmp_path / "b")
    with pytest.raises(ChessexpError, match=r"has model\.name=decoder, not squares"):
        train(compose_config([*typed, "model=squares"]))


@pytest.mark.parametrize(("model", "optim"), [("encoder", "adamw"), ("squares", "muon")])
def test_bf16_training_and_a_16_bit_file(shards, tmp_path, model, optim):
    more = ["trainer.precision=bf16-mixed", "store_half=true", "trainer.max_steps=2"]
    summary = run(shards, tmp_path, f"model={model}", f"optim={optim}", *more)
    assert summary["precision"] == "bf16-mixed"
    assert math.isfinite(summary["metrics"]["val/loss"])
    weights = load_file(tmp_path / "model.safetensors").values()
    assert {tensor.dtype for tensor in weights} == {torch.float16}


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16-mixed"), (False, "32-true")])
def test_bf16_is_chosen_only_where_it_is_native(monkeypatch, native, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert hardware.device_arguments(TrainerSettings(accelerator="cpu"))["precision"] == precision


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("data.source=missing.pgn", "missing.pgn"),
        ("size.heads=3", "heads"),
        ("optim.lr=-1", "optim.lr"),
        ("data.filter.min_ply=x", "min_ply"),
        ("init_from=nowhere", "no model"),
        ("trainer.num_nodes=2", "hydra/launcher=slurm"),
        ("trainer.accelerator=gpu trainer.devices=16", "torch sees"),
        ("+callbacks.x._target_=no.such.Class", "callbacks.x"),
        ("callbacks=early_stopping +callbacks.early_stopping.patiense=1", r"mean .*\.patience"),
    ],
)
def test_a_mistake_fails_before_any_work(tmp_path, monkeypatch, mistake, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ChessexpError, match=message):
        train(compose_config([*TINY, *mistake.split()]))
    assert not list(tmp_path.iterdir())


def test_the_commands_take_paths_as_typed(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "Müller, G (1).pgn.zst")
    data = ["data.source=Müller, G (1).pgn.zst", "data.dir=year=2024/", "data.max_games=600"]
    done = run_chessexp(
        "prepare", *data, cwd=tmp_path, env=environment(PYTHONPROFILEIMPORTTIME="1")
    )
    assert read_manifest(tmp_path / "year=2024").games_kept == 600
    assert "pyarrow" in done.stderr
    assert "torch" not in done.stderr
    done = run_chessexp("train", *overrides("year=2024/", "2024_01"), cwd=tmp_path)
    assert done.stdout.startswith(f"{tmp_path / '2024_01'}: top-1 ")
    assert "trainer.max_steps" in refusal("train", "trainer.max_step=1", cwd=tmp_path)


def test_the_settings_can_be_printed(capsys):
    main(["train", "size.width=48", "--cfg", "job"])
    assert yaml.safe_load(capsys.readouterr().out)["model"]["width"] == 48
