"""Programs written against the first release keep working."""

import importlib
from pathlib import Path

import pytest

from chessexp.moved import MOVED

NAMES = [line.split() for line in (Path(__file__).parent / "golden/names-1.txt").open()]


def found(path):
    module, _, name = path.partition(":")
    imported = importlib.import_module(f"chessexp.{module}")
    return getattr(imported, name) if name else imported


def test_every_released_function_and_class_can_be_imported():
    modules = {module: found(module) for module, *_ in NAMES}
    lost = [(m, name) for m, *names in NAMES for name in names if not hasattr(modules[m], name)]
    assert not lost


def test_an_old_path_gives_the_very_same_object():
    for old, new in MOVED.items():
        assert found(old) is found(new) or new.startswith(f"{old}."), old
    assert found("datamodules.pgn.tags") is found("datamodules.preparing.pgn.tags")
    with pytest.raises(AttributeError, match="no_such_name"):
        found("evaluation.matches:no_such_name")


def test_a_program_that_drives_a_run_by_its_plain_config_still_does(shards, tmp_path):
    from chessexp.training import run_folder
    from chessexp.training.compose import compose_config
    from chessexp.training.fitting import Training, open_data
    from chessexp.training.launch import checked, settle
    from chessexp.training.settings import length, total_steps, world_size
    from tests.training.training_support import overrides

    config = checked(compose_config(overrides(shards, tmp_path, "trainer.max_steps=2")))
    settle(config, [shards])
    steps = total_steps(config, open_data(config).steps_per_epoch)
    assert (length(config), steps, world_size(config)) == (("trainer.max_steps", 2), 2, 1)
    identity = run_folder.identity(config, [shards])
    assert run_folder.check_same_run(tmp_path, identity, steps) is None
    run_folder.begin_run(config, identity, steps)
    Training(config).fit()
    assert run_folder.check_same_run(tmp_path, identity, steps)["steps"] == 2
    assert run_folder.read_versioned(tmp_path / "summary.json")["positions_seen"] == 32
