import pytest

from tests.serving.serving_support import save_untrained_model


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    return save_untrained_model(tmp_path_factory.mktemp("my models") / "tiny one.safetensors")
