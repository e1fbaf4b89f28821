import pytest
from pydantic import ValidationError

from chessexp.config.compose import load_config
from chessexp.config.run_config import RUN_FOLDER, RunConfig
from chessexp.errors import ChessexpError
from chessexp.models.registry import check_model_settings


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


def from_yaml(folder, text, *typed):
    write(folder, "experiment/mine.yaml", f"# @package _global_\n{text}")
    return load_config(["experiment=mine", *typed], config_dir=folder)


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("data: {batchsize: 8}", "data.batch_size"),
        ("data: {filter: {winers_only: true}}", "data.filter.winner_only"),
        ("optim: {weight_decya: 0}", "optim.weight_decay"),
        ("size: {widht: 8}", "size.width"),
        ("logger: {projcet: x}", "logger.project"),
        ("judge: {match_game: 4}", "judge.match_games"),
        ("sede: 3", "seed"),
        ("trainer: {precision: bf16-mixd}", "bf16-mixed"),
        ("optim: {name: moun}", "muon"),
    ],
)
@pytest.mark.slow
def test_a_slip_in_a_yaml_file_is_refused_with_the_nearest_word(tmp_path, text, nearest):
    with pytest.raises(ChessexpError, match=rf"Did you mean {nearest}\?"):
        from_yaml(tmp_path, text)


def test_python_gets_the_same_check_and_cannot_change_the_result():
    config = load_config()
    with pytest.raises(ChessexpError, match=r"Did you mean optim\.lr"):
        RunConfig.of(config.to_dict() | {"optim": {"lrr": 1}})
    with pytest.raises(ChessexpError, match="seed must be a whole number, not True"):
        config.but(seed=True)
    with pytest.raises(ValidationError, match="frozen"):
        config.optim.lr = 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ratings": "maybe"}, "model.ratings must be true or false"),
        ({"histroy": 2}, "Did you mean model.history"),
        ({"history": 1.5}, "model.history must be a whole number"),
    ],
)
def test_a_models_settings_are_checked_against_its_signature(settings, message):
    with pytest.raises(ChessexpError, match=message):
        check_model_settings({"name": "squares", "width": 8, "layers": 1, "heads": 1} | settings)


def test_lightnings_arguments_work_with_or_without_a_plus():
    typed = ["+trainer.max_steps=1e3", "trainer.overfit_batches=2", "+trainer.profiler=simple"]
    trainer = load_config([*typed, "trainer.devices=[0,1]", "trainer.precision=16"]).trainer
    assert (trainer.max_steps, trainer.overfit_batches, trainer.profiler) == (1000, 2, "simple")
    assert (trainer.world_size, trainer.precision) == (2, "16-mixed")
    with pytest.raises(ChessexpError, match=r"Set hydra\.run\.dir"):
        load_config(["trainer.default_root_dir=x"])


@pytest.mark.parametrize(
    ("typed", "steps", "between_validations"),
    [
        ("trainer.max_epochs=3 trainer.check_val_every_n_epoch=1", 150, 50),
        ("trainer.max_epochs=3 trainer.max_steps=70 trainer.val_check_interval=0.5", 70, 25),
        ("trainer.max_epochs=3 trainer.limit_train_batches=10", 30, 200),
        ("budget.epochs=4 trainer.overfit_batches=0.1 trainer.val_check_interval=1.0", 20, 5),
    ],
)
@pytest.mark.slow
def test_epochs_are_counted_as_in_lightning(typed, steps, between_validations):
    config = load_config(typed.split())
    assert config.total_steps(50) == steps
    assert config.steps_between_validations(50) == between_validations


def test_a_users_own_keys_are_those_added_by_a_plus_or_read_by_another(tmp_path):
    text = "wide: 48\nsize: {width: '${wide}', depth: 3}\nmodel: {layers: '${size.depth}'}"
    config = from_yaml(tmp_path, text, "+mine.rate=0.5", "optim.lr=${mine.rate}", "+note=hello")
    stored = config.to_dict()
    assert (stored["model"]["width"], stored["model"]["layers"], config.optim.lr) == (48, 3, 0.5)
    assert (stored["note"], stored["mine"]) == ("hello", {"rate": 0.5})
    assert RunConfig.of(stored) == config


def test_hydras_own_values_can_be_interpolated(tmp_path):
    typed = ["+logs=${hydra:runtime.output_dir}/logs", "run.name=${hydra:runtime.choices.size}"]
    assert load_config([*typed, f"hydra.run.dir={tmp_path}"]).logs == f"{tmp_path}/logs"
    unplaced = load_config(typed)
    assert (unplaced.logs, unplaced.run.name) == (f"{RUN_FOLDER}/logs", "tiny")
    assert unplaced.placed(tmp_path).logs == f"{tmp_path}/logs"


def test_a_control_can_match_a_filter_from_the_users_folder(tmp_path):
    write(tmp_path, "data/filter/late.yaml", "defaults: [none, _self_]\nmin_ply: 60")
    write(tmp_path, "data/filter/circle.yaml", "defaults: [none, _self_]\nsame_size_as: circle")
    config = load_config(["data.filter.same_size_as=late"], config_dir=tmp_path)
    assert RunConfig.of(config.to_dict()).data.filter.reference().min_ply == 60
    with pytest.raises(ChessexpError, match="same size as itself"):
        load_config(["data/filter=circle"], config_dir=tmp_path)


def test_bounds_on_columns_compose_in_both_spellings():
    typed = ["data.filter.where={pieces:{max:10},phase:[endgame]}", "+data.filter.where.ply.min=9"]
    assert set(load_config(typed).data.filter.columns()) == {"pieces", "phase", "ply"}
