"""The private parts of libraries that chessexp leans on. Each test fails when one moves."""

import inspect
import os
import subprocess

import torch
from filelock._identity import host_name, owner_is_stale, process_alive
from hydra._internal.callbacks import Callbacks
from hydra.types import HydraContext
from lightning.pytorch import Trainer

from chessexp.config.compose import Composer, keys_in_files


def test_hydras_launchers_still_take_its_callbacks():
    assert list(inspect.signature(HydraContext).parameters) == ["config_loader", "callbacks"]
    assert hasattr(Callbacks(), "on_job_start")


def test_hydra_still_lists_the_files_of_a_config():
    with Composer("train") as composer:
        keys = keys_in_files(composer.loader, "train", ["experiment=pretrained_gpu"])
    assert {"optim.lr", "model", "size"} <= set(keys)


def test_lightning_still_polls_for_sigterm_by_the_method_that_we_replace():
    loop = Trainer(logger=False, accelerator="cpu").fit_loop.epoch_loop
    assert "self._broadcast_sigterm_tensor()" in inspect.getsource(loop.advance)


def test_lightning_still_stores_the_counters_that_we_rescale():
    state = Trainer(logger=False, accelerator="cpu").fit_loop.state_dict()
    for span in ("total", "current"):
        stages = state["epoch_loop.batch_progress"][span]
        assert stages.keys() == {"ready", "started", "processed", "completed"}


def test_torch_still_tells_whether_the_cpu_has_bf16():
    assert isinstance(torch.cpu._is_avx512_bf16_supported(), bool)


def test_torchs_operations_on_lists_still_work_in_place():
    values = [torch.ones(1)]
    torch._foreach_lerp_(values, [torch.zeros(1)], 0.25)
    torch._foreach_mul_(values, 4)
    torch._foreach_add_(values, [torch.ones(1)], alpha=-1)
    assert values[0].item() == 2


def test_filelock_still_tells_whether_a_process_has_ended():
    with subprocess.Popen(["true"]) as ended:
        pass
    assert (process_alive(os.getpid()), process_alive(ended.pid)) == (True, False)
    assert owner_is_stale(ended.pid, host_name(), None)
    assert not owner_is_stale(ended.pid, "another-node", None)
