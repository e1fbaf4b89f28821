import os

import pytest

from chessexp.startup import collect_garbage_less_often, show_messages

# Set before torch or wandb is imported, and inherited by every process that a test starts.
os.environ.update(
    OMP_NUM_THREADS="1",
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    HF_DATASETS_OFFLINE="1",
)
collect_garbage_less_often()
show_messages()

# They take minutes. Begun last, one would run on while the other worker had nothing to do.
LONGEST_FILES = ("test_new_architecture.py", "test_slurm.py", "test_manual.py", "test_doctor.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """600 games of the embedded sample, prepared."""
    from tests.training.training_support import prepare_sample

    return prepare_sample(tmp_path_factory.mktemp("shards"), 600)


@pytest.fixture
def as_released(monkeypatch):
    """Take this checkout's code for released, whether or not its table of digests is current."""
    from chessexp import code_digests

    table = code_digests.installed_digests()
    monkeypatch.setattr(code_digests, "released_digests", lambda: table)
