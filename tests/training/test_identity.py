import copy
import itertools
import random

import pytest

from chessexp.config.compose import compose_config, load_config, resolve
from chessexp.config.run_config import RunConfig
from chessexp.config.section import targets_in
from chessexp.config.training import TrainerSettings
from chessexp.models.registry import find_architecture, setting_defaults
from chessexp.training.identity import Identity, identity_settings

EARLY_STOPPING = {"_target_": "lightning.pytorch.callbacks.EarlyStopping", "monitor": "val/loss"}
DECIDING = {
    "seed": [0, 2],
    "store_half": [True],
    "calibrate_forecast": [True],
    "model.width": [32],
    "model.ratings": [False],
    "model.attack_bias": [False],
    "model.history": [0, 4],
    "model.outcome_weight": [0],
    "optim.lr": [0, 0.1],
    "optim.name": ["muon"],
    "optim.clip_norm": [None, 0.5],
    "optim.scheduler": [{"_target_": "torch.optim.lr_scheduler.CosineAnnealingLR"}],
    "data.batch_size": [64],
    "data.shuffle_window": [1000],
    "data.holdout.after": ["2024-06-30", "2024-07-01"],
    "data.holdout.players": [0.05],
    "data.balance": ["elo"],
    "data.filter.winner_only": [True],
    "data.filter.min_material": [0],
    "data.filter.subset_seed": [0],
    "data.filter.where": [{"pieces": {"max": 10}}, {"pieces": {"min": 10}}],
    "budget.epochs": [2],
    "trainer.precision": ["32-true", "bf16-mixed"],
    "trainer.max_time": ["00:01:00:00"],
    "trainer.min_steps": [5],
    "trainer.overfit_batches": [1, 2],
    "trainer.limit_train_batches": [3],
    "trainer.gradient_clip_val": [0, 0.5],
    "trainer.gradient_clip_algorithm": ["value"],
    "trainer.sync_batchnorm": [True],
    "callbacks.own": [
        EARLY_STOPPING,
        EARLY_STOPPING | {"check_finite": False},
        {"_target_": "mine.Freeze"},
    ],
}
NON_IDENTITY = {
    "logger.mode": ["disabled"],
    "logger.tags": [["a"]],
    "judge.match_games": [4],
    "checkpoint.every_steps": [7],
    "checkpoint.monitor": ["val/top1"],
    "run.name": ["other"],
    "run.reuse": [True],
    "run.dir": ["a", "/somewhere"],
    "data.workers": [3],
    "data.dir": ["moved"],
    "trainer.accelerator": ["gpu"],
    "trainer.devices": [2, "auto", [0, 1]],
    "trainer.num_nodes": [2],
    "trainer.threads": [1],
    "trainer.compile": [True],
    "trainer.accumulate_grad_batches": [4],
    "trainer.log_every_n_steps": [1],
    "trainer.enable_progress_bar": [False],
    "trainer.profiler": ["simple"],
    "callbacks.watch": [
        {"_target_": "lightning.pytorch.callbacks.ModelCheckpoint"},
        {"_target_": "chessexp.training.callbacks.measuring.OpeningRank"},
        {"_target_": "mine.Plot", "watches_only": True},
    ],
}


@pytest.fixture(scope="module")
def identity_of():
    base = RunConfig.of(resolve(compose_config(["optim=adamw"])))
    defaults = setting_defaults(find_architecture("squares"))

    def identity(changes):
        settings = base.to_dict()
        for key, value in changes.items():
            *groups, last = key.split(".")
            place = settings
            for group in groups:
                place = place[group]
            place[last] = value
        config = RunConfig.of(settings)
        return Identity(identity_settings(config, defaults), config.length(), {})

    return identity


def some(rng, choices):
    return {key: rng.choice(choices[key]) for key in rng.sample(list(choices), rng.randint(0, 4))}


def test_configs_share_an_identity_exactly_when_the_identity_settings_agree(identity_of):
    rng = random.Random(0)
    singles = [{key: value} for key, values in DECIDING.items() for value in values]
    choices = [{}, *singles, *(some(rng, DECIDING) for _ in range(100))] * 2
    found = [(chosen, identity_of(chosen | some(rng, NON_IDENTITY))) for chosen in choices]
    hashes = [identity.hash for _, identity in found]
    for (i, (first, one)), (j, (second, other)) in itertools.combinations(enumerate(found), 2):
        assert (one == other) == (hashes[i] == hashes[j]) == (first == second), (first, second)


def test_validation_counts_only_where_it_can_end_the_run(identity_of):
    often = {"trainer.val_check_interval": 5, "data.max_validation_positions": 50}
    stopping = {"callbacks.own": EARLY_STOPPING}
    assert identity_of(often) == identity_of({})
    for key, value in often.items():
        assert identity_of(stopping | {key: value}) != identity_of(stopping)


def test_a_watching_callback_counts_once_another_monitors_its_metric(identity_of):
    stopping = {"callbacks.own": EARLY_STOPPING | {"monitor": "openings/mean_rank"}}
    ranks = {"_target_": "chessexp.training.callbacks.measuring.OpeningRank"}
    few, many = (stopping | {"callbacks.ranks": ranks | {"lines": n}} for n in (1, 9))
    assert identity_of(few) != identity_of(many)


def test_a_callback_that_the_first_release_stored_is_built_from_where_it_now_is():
    shipped = load_config(["callbacks=all"]).to_dict()
    stored = copy.deepcopy(shipped)
    for name, kind in (("opening_rank", "OpeningRank"), ("stockfish_match", "StockfishMatch")):
        stored["callbacks"][name]["_target_"] = f"chessexp.training.{name}.{kind}"
    assert list(targets_in(RunConfig.of(stored).callbacks)) == list(
        targets_in(shipped["callbacks"])
    )


def test_spellings_of_one_value_are_one_run(identity_of):
    one = identity_of({"trainer.precision": 32, "budget.epochs": 2, "model.mlp_ratio": 3})
    other = {"trainer.precision": "32-true", "budget.epochs": 2.0, "model.mlp_ratio": 3.0}
    assert one.hash == identity_of(other).hash


def test_every_argument_of_lightnings_trainer_is_taken_or_explained():
    import inspect

    from lightning.pytorch import Trainer

    from chessexp.config.training import NOT_OFFERED

    ours = {*TrainerSettings.model_fields, *NOT_OFFERED} - {"threads", "compile"}
    assert ours == set(inspect.signature(Trainer).parameters)
