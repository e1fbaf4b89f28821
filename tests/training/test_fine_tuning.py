"""`init_from`: its rate, the settings that files choose, and sets of a few dozen games."""

import pytest
import yaml

from chessexp.cli.main import main
from chessexp.config.compose import compose_config, load_config
from chessexp.datamodules.manifest import read_manifest
from chessexp.errors import ChessexpError
from chessexp.models.model_file import load_model, save_model
from chessexp.training.launch import train
from chessexp.training.starting_model import starting_model
from tests.datamodules.loader_support import make_games, prepare_games
from tests.models.model_support import SETTINGS, scrambled
from tests.training.training_support import callback, curve

GLOBAL = "# @package _global_\n"


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    path = tmp_path_factory.mktemp("start") / "model.safetensors"
    save_model(path, scrambled("squares"), SETTINGS["squares"])
    return path


@pytest.fixture(scope="module")
def few_games(tmp_path_factory):
    folder = prepare_games(make_games(12), tmp_path_factory.mktemp("few") / "shards")
    assert not read_manifest(folder).split_games("validation")
    return folder


@pytest.fixture
def typed(start, few_games, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short = ["trainer.max_steps=4", "data.batch_size=4", "trainer.log_every_n_steps=1"]
    return [f"init_from={start}", f"data.dir={few_games}", "logger=csv", *short]


def with_file(folder, name, text, *overrides):
    path = folder / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return load_config([name.replace("/", "="), *overrides], config_dir=folder)


@pytest.mark.parametrize(
    ("overrides", "rate"),
    [
        ("", 4e-3),
        ("init_from=x", 4e-4),
        ("init_from=x optim=adamw", 3e-4),
        ("init_from=x optim.lr=3e-3", 3e-3),
        ("init_from=x experiment=pretrained_gpu", 2e-3),
    ],
)
@pytest.mark.slow
def test_fine_tuning_lowers_only_a_rate_that_nobody_chose(overrides, rate):
    assert load_config(overrides.split()).optim.lr == rate


@pytest.mark.parametrize(
    ("name", "text", "rate"),
    [
        ("experiment/mine", GLOBAL + "optim: {lr: 3.0e-3}", 3e-3),
        ("experiment/mine", GLOBAL + "defaults: [{override /optim: muon}]", 4e-4),
        ("optim/mine", "defaults: [adamw, _self_]\nlr: 0.01", 0.01),
        ("optim/mine", "defaults: [adamw, _self_]\nbeta1: 0.8", 3e-4),
    ],
)
@pytest.mark.slow
def test_a_rate_in_a_users_file_is_chosen(tmp_path, name, text, rate):
    assert with_file(tmp_path, name, text, "init_from=x").optim.lr == rate


def test_an_experiment_adds_the_clock_as_typed_settings_do(start, tmp_path):
    text = f"{GLOBAL}init_from: {start}\nmodel: {{clock: true, think_weight: 0.15}}"
    model = starting_model(with_file(tmp_path, "experiment/mine", text)).config.model.to_dict()
    assert model == SETTINGS["squares"] | {"clock": True, "think_weight": 0.15}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size: {layers: 7}", r"model\.layers=\d, not 7"),
        ("model: {dropout: 0.3}", r"model\.dropout=.*not 0\.3"),
        ("defaults: [{override /model: encoder}]", r"model\.name=squares, not encoder"),
    ],
)
def test_an_experiment_that_contradicts_the_weights_is_refused(start, tmp_path, text, message):
    config = with_file(tmp_path, "experiment/mine", GLOBAL + text, f"init_from={start}")
    with pytest.raises(ChessexpError, match=message):
        starting_model(config)


@pytest.mark.slow
def test_a_few_games_train_without_validation_unless_a_callback_needs_it(typed, capsys, tmp_path):
    main(["train", *typed, "data.mix=[2]", "hydra.run.dir=run"])
    printed = capsys.readouterr()
    assert "not validated" in printed.out
    assert "none of these is" in printed.err
    assert load_model(tmp_path / "run").training["mix"] == [2]
    with pytest.raises(ChessexpError, match="no validation games"):
        train(compose_config([*typed, "callbacks=early_stopping"]))


@pytest.mark.slow
def test_a_run_that_began_at_the_rate_for_random_weights_resumes_at_it(typed, tmp_path, capsys):
    typed = [*typed, "optim=adamw", "checkpoint.every_steps=2", "optim.decay_fraction=0"]
    with pytest.raises(RuntimeError, match="on purpose"):
        train(compose_config([*typed, "optim.lr=3e-3", callback("Crash", step=3)]))
    [folder] = (tmp_path / "outputs/train").iterdir()
    with pytest.raises(ChessexpError, match=r"optim\.lr was 0\.003"):  # that rate was asked for
        train(compose_config([*typed, f"hydra.run.dir={folder}"]))

    # As an earlier release stored it: the rate was its default.
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["run"]["stated"].remove("optim.lr")
    del config["run"]["in_files"], config["run"]["scratch_lr"]
    (folder / "config.yaml").write_text(yaml.safe_dump(config))

    summary = train(compose_config(typed))
    assert (summary["folder"], summary["resumed_from_step"]) == (str(folder), 2)
    assert set(curve(folder, "train/lr").values()) == {3e-3, 0}
    assert load_model(folder).training["optim"]["lr"] == 3e-3
    assert "keeps it" in capsys.readouterr().err
