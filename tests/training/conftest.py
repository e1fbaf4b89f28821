import pytest


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """600 games of the embedded sample, prepared."""
    from tests.training.training_support import prepare_sample

    return prepare_sample(tmp_path_factory.mktemp("shards"), 600)
