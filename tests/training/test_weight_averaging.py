"""Lightning's weight averaging, on a network whose buffers are tables of integers."""

import pytest
import torch
from lightning.pytorch import Callback

import chessexp
from chessexp.models.registry import build_model
from tests.training.reference_runs import COMMON


class CheckTables(Callback):
    checks = 0

    def on_validation_batch_start(self, trainer, pl_module, *_, **__):
        size = {"width": 16, "layers": 2, "heads": 2}
        fresh = build_model({"name": "squares", "lookahead": True, **size})
        for name, table in fresh.named_buffers():
            assert torch.equal(pl_module.network.get_buffer(name), table), name
        CheckTables.checks += 1


@pytest.mark.slow
def test_the_averaged_network_is_validated_with_its_tables_intact(tmp_path):
    average = "{_target_:lightning.pytorch.callbacks.EMAWeightAveraging,decay:0.99}"
    check = f"{{_target_:{__name__}.CheckTables,watches_only:true}}"
    callbacks = f"+callbacks.average={average}", f"+callbacks.check={check}"
    chessexp.train([*COMMON[:-1], *callbacks, "model.lookahead=true", f"hydra.run.dir={tmp_path}"])
    assert CheckTables.checks
