from tests.training.conftest import shards

__all__ = ["shards"]
