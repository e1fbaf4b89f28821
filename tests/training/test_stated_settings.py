"""A stated setting is obeyed or refused, and a file that one names counts by its content."""

import shutil
from pathlib import Path

import pytest
import yaml
from lightning.pytorch import Callback

import chessexp
from chessexp.config.compose import load_config
from chessexp.config.ignored import ignored_settings
from chessexp.config.run_config import RunConfig
from chessexp.datamodules.preparing.prepare import data_folders, ensure_prepared
from chessexp.errors import ChessexpError
from chessexp.studies.sweeping.running import run_study
from chessexp.studies.sweeping.sweep_file import Sweep
from chessexp.training.doctor.trials import Trials
from chessexp.training.identity import identify
from chessexp.training.launch import check
from tests.support import ROOT, SAMPLE
from tests.training.package_support import Package
from tests.training.reference_runs import SETS
from tests.training.test_defaults import BRIEF, FIRST
from tests.wandb_support import read_offline_runs

PREPARED = {
    **{"min_elo": 2000, "max_games": 20, "time_controls": None, "keep_bots": True},
    **{"keep_abandoned": True, "sample_fraction": 0.5, "sample_seed": 3},
}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    return ensure_prepared({"source": SAMPLE, "dir": tmp_path_factory.mktemp("set"), **PREPARED})[0]


@pytest.mark.parametrize(
    "setting",
    [
        *("min_elo=0", "min_elo=2400", "max_games=null", "time_controls=[blitz]"),
        *("keep_bots=false", "keep_abandoned=false", "sample_fraction=1.0", "sample_seed=0"),
    ],
)
@pytest.mark.slow
def test_a_setting_that_a_set_was_not_prepared_with_is_refused(strong, setting):
    key, value = setting.split("=")
    given = {key: yaml.safe_load(value)}
    Path("experiment").mkdir()
    Path("experiment/mine.yaml").write_text("# @package _global_\n" + yaml.dump({"data": given}))
    place = f"data.dir={strong}"
    for data in (
        load_config([place, f"data.{setting}"]).data,
        load_config([place, "experiment=mine"], config_dir=Path()).data,
        load_config([place]).data.but(**given),
        {"dir": strong, **given},
    ):
        with pytest.raises(ChessexpError, match=rf"was prepared with data\.{key}="):
            ensure_prepared(data)


@pytest.mark.parametrize("typed", ["data.min_elo=2000", "experiment=first_attempt"])
def test_a_floor_is_refused_for_a_set_without_one(typed):
    with pytest.raises(ChessexpError, match=r"data\.min_elo=0, not 2000"):
        chessexp.train([FIRST, typed])


def test_a_study_cannot_compare_floors_on_one_prepared_set():
    sweep = Sweep("floors", grid={"data.min_elo": [0, 2000]}, seeds=[1])
    listing = run_study(sweep, [*BRIEF, FIRST], stages=["train"], dry_run=True)
    assert "prepared with data.min_elo=0, not 2000" in str(listing["jobs"][1])


@pytest.mark.slow
def test_the_config_and_wandb_record_what_the_data_is(strong):
    folder = chessexp.train([*BRIEF, f"data.dir={strong}", "logger=wandb"])["folder"]
    config = yaml.safe_load(Path(folder, "config.yaml").read_text())
    [run] = read_offline_runs(folder)
    for data in (config["data"], run.config["data"]):
        assert PREPARED.items() <= data.items()
        assert (data["sets"][0]["source"], data["sets"][0]["games"]) == ([str(SAMPLE)], 20)
    assert chessexp.train(config)["folder"] == folder


def test_sets_that_were_prepared_differently_are_each_recorded(strong):
    folder = chessexp.train([*BRIEF, f"data.dir=[{strong},{SETS / 'first'}]"])["folder"]
    data = yaml.safe_load(Path(folder, "config.yaml").read_text())["data"]
    assert (data["min_elo"], [each["min_elo"] for each in data["sets"]]) == (0, [2000, 0])


def test_the_default_floor_in_an_earlier_releases_config_is_not_a_choice():
    [path] = (SETS.parent / "release-2/outputs/train").glob("encoder-*/config.yaml")
    stored = yaml.safe_load(path.read_text())
    assert stored["data"]["min_elo"] == 2000
    stored["data"]["dir"] = str(SETS / "first")
    assert data_folders(RunConfig.of(stored).data) == [SETS / "first"]


SGD, COSINE = "optim._target_=torch.optim.SGD", "torch.optim.lr_scheduler.CosineAnnealingLR"


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("optim=adamw optim.momentum=0.9", "optim.momentum"),
        (f"{SGD} optim.beta1=0.8", "optim.beta1"),
        (f"{SGD} optim=muon", "optim"),
        (f"optim.scheduler._target_={COSINE} optim.warmup_steps=5", "optim.warmup_steps"),
        (
            "trainer.val_check_interval=5 trainer.check_val_every_n_epoch=2",
            "trainer.check_val_every_n_epoch",
        ),
        ("trainer.gradient_clip_val=1 optim.clip_norm=2", "optim.clip_norm"),
        ("model=encoder model.bind_squares=true model.head=conditional", "model.head"),
        ("model=fixed size.width=16 size.layers=1", "size.width"),
        ("model=fixed size=base", "size"),
        ("model=fixed size.layers=3", "size.layers"),
        ("model=mine size.heads=2", "size.heads"),
        (f"+data.month=2024-01 data.source={SAMPLE}", "data.month=2024-01"),
    ],
)
@pytest.mark.slow
def test_a_setting_without_effect_is_refused(typed, key, tmp_path, monkeypatch):
    conf = Package(tmp_path, monkeypatch).conf
    (conf / "model/fixed.yaml").write_text("name: mine\nwidth: 8")
    with pytest.raises(ChessexpError, match=f"^{key} would have no effect"):
        chessexp.train(typed.split(), config_dir=conf)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "typed",
    [
        f"{SGD} optim.momentum=0.9 optim.lr=0.1",
        "optim.momentum=0.9",
        "size.width=16 model.width=32",
        "model=mine size.width=16 size.heads=2",
        "experiment=demo model=mine",
        f"experiment=pretrained_2 optim.scheduler._target_={COSINE} init_from=null",
        *(f"experiment={path.stem}" for path in sorted(ROOT.glob("conf/experiment/*.yaml"))),
    ],
)
@pytest.mark.slow
def test_settings_that_are_read_or_give_way_to_typed_ones_pass(typed, tmp_path, monkeypatch):
    conf = Package(tmp_path, monkeypatch).conf
    assert ignored_settings(load_config(typed.split(), config_dir=conf)) == {}


@pytest.mark.slow
def test_a_study_needs_one_run_that_reads_a_setting():
    def listed(grid, *typed):
        sweep = Sweep("s", settings={"optim.momentum": 0.9}, grid=grid, seeds=[1])
        jobs = run_study(sweep, [*BRIEF, FIRST, *typed], stages=["train"], dry_run=True)["jobs"]
        return [job["state"] for job in jobs].count("pending")

    assert listed({"optim": ["adamw", "muon"]}) == 2
    assert listed({"optim": ["adamw", "muon"]}, "optim=adamw") == 1
    with pytest.raises(ChessexpError, match=r"optim\.momentum would have no effect"):
        listed({"optim.lr": [0.1, 0.2]}, "optim=adamw")


@pytest.mark.slow
def test_a_teacher_counts_by_its_content(tmp_path, monkeypatch):
    package = Package(tmp_path, monkeypatch)
    package.edit("residual: bool = True", "residual: bool = True, teacher: str = ''")

    def identity(teacher):
        typed = [FIRST, "model=mine", f"+model.teacher={teacher}"]
        return identify(check(load_config(typed, config_dir=package.conf))).hash

    Path("run").mkdir()
    file = shutil.copy(ROOT / "models/weights/pretrained-2.safetensors", "run/model.safetensors")
    first = identity(file)
    assert identity("run") == identity("pretrained:2") == first != identity("pretrained:1")
    shutil.copy(ROOT / "models/weights/pretrained-3.safetensors", file)
    assert identity(file) != first


class Copy(Callback):
    def __init__(self, source, to):
        self.source, self.to = Path(source), Path(to)

    def on_train_end(self, trainer, pl_module):
        with self.to.open("a") as log:
            log.write(self.source.read_text())


@pytest.mark.slow
def test_a_callbacks_input_counts_by_its_content_and_its_output_does_not():
    def folder(*more):
        callback = f"+callbacks.copy={{_target_:{__name__}.Copy,source:in.txt,to:out.txt}}"
        return chessexp.train([*BRIEF, FIRST, "model=decoder", callback, *more])["folder"]

    Path("in.txt").write_text("a")
    first = folder()
    Path("in.txt").write_text("b")
    second = folder()  # its output is there before it begins
    assert first != second == folder()
    Path("in.txt").write_text("a")
    assert (folder(), Path("out.txt").read_text()) == (first, "ab")
    with pytest.raises(ChessexpError, match=r"callbacks\.copy\.source was"):
        folder(f"hydra.run.dir={second}")


def test_the_doctor_gives_no_size_to_a_model_without_one(tmp_path, monkeypatch):
    conf = Package(tmp_path, monkeypatch).conf
    trials = Trials(tmp_path, (), conf)
    assert "size.layers=1" in trials.lines("run", "model=encoder", "size.layers=1")
    assert "size.layers=1" not in trials.lines("run", "model=mine", "size.layers=1")
