from types import SimpleNamespace

from chessexp.migrations import upgrade_checkpoint
from chessexp.training.callbacks.progress import Progress


def resumed(state, devices):
    progress = Progress(log_every=1, validate_every=1, show_bar=False)
    progress.setup(SimpleNamespace(world_size=devices), None, "fit")
    progress.load_state_dict(state)
    return progress


def test_each_part_of_a_run_is_counted_on_its_own_devices(monkeypatch):
    monkeypatch.setattr(
        "chessexp.training.callbacks.progress.time", SimpleNamespace(perf_counter=lambda: 0)
    )
    on_four = resumed({"training": 90, "validation": 10, "device": 100}, devices=4)
    on_four.training_seconds += 10
    on_two = resumed(on_four.state_dict(), devices=2)
    on_two.validation_seconds += 1
    assert on_two.device_seconds == 100 + 4 * 10 + 2 * 1


def test_a_checkpoint_without_device_time_is_counted_on_the_present_devices():
    stored = {"progress": {}, "callbacks": {"Progress": {"training": 90, "validation": 10}}}
    state = upgrade_checkpoint(stored, devices=2)["callbacks"]["Progress"]
    assert resumed(state, devices=2).device_seconds == 200
