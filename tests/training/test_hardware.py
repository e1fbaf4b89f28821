import runpy
import signal

import pytest
import torch
from lightning.pytorch import Callback
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from chessexp.config.compose import load_config
from chessexp.config.training import TrainerSettings
from chessexp.errors import ChessexpError
from chessexp.models.interface import loss_parts
from chessexp.models.registry import build_model
from chessexp.training import processes
from chessexp.training.doctor.trials import first_batch
from chessexp.training.hardware import (
    explaining_memory,
    has_kernels,
    keep_constants_local,
    on_this_machine,
)
from tests.cuda_support import show_unusable_card
from tests.training.training_support import run

BRIEF = ["trainer.max_steps=2", "trainer.precision=auto"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("driver", "too old (found version 11040). Check"),
        ("architecture", "GTX 1080 (sm_61)"),
        ("busy", "device busy. Check"),
    ],
)
@pytest.mark.slow
def test_an_unusable_card_is_passed_over_in_one_line(
    shards, tmp_path, monkeypatch, capsys, fault, cause
):
    show_unusable_card(monkeypatch.setattr, fault)
    assert run(shards, tmp_path, *BRIEF, "trainer.accelerator=auto")["accelerator"] == "cpu"
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "GPU" in line]
    assert cause in line
    with pytest.raises(ChessexpError, match=r"GPU cannot be used.*trainer.accelerator=cpu"):
        on_this_machine(TrainerSettings(accelerator="gpu"))


def test_a_run_on_the_cpu_never_touches_the_card(shards, tmp_path, monkeypatch):
    show_unusable_card(monkeypatch.setattr, "driver")
    assert run(shards, tmp_path, *BRIEF)["steps"] == 2
    assert torch.cuda.is_available()


def test_kernels_serve_later_cards_of_their_generation_and_ptx_all_later_ones(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "compute_100"])
    cards = (70, 75, 89, 90, 120)
    assert [card for card in cards if has_kernels(card)] == [75, 89, 120]


class Greedy(Callback):
    def on_train_batch_start(self, *_):
        torch.empty(2**60, dtype=torch.uint8)


def test_running_out_of_memory_names_the_setting(shards, tmp_path):
    greedy = f"+callbacks.greedy._target_={__name__}.Greedy"
    with pytest.raises(ChessexpError, match=r"16 positions at once.*accumulate_grad_batches=2 "):
        run(shards, tmp_path, greedy)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("Tried to allocate 2.00 GiB."),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate(handle)"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8 GiB)"),
    ],
)
def test_a_full_gpu_is_told_a_number_of_micro_batches_that_divides_the_batch(error):
    trainer = TrainerSettings(devices=2, accumulate_grad_batches=3)
    with (
        pytest.raises(ChessexpError, match=r"GPU .* 15 positions .*accumulate_grad_batches=9 "),
        explaining_memory(90, trainer),
    ):
        raise error


def test_the_gpu_recipe_leaves_room_on_a_card_of_8_gib(shards):
    config = load_config(["experiment=pretrained_gpu", f"data.dir={shards}"])
    network = build_model(config.model.to_dict())

    def saved_bytes(positions):
        sizes = {}

        def note(tensor):
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss_parts(network, first_batch(config.data, positions, network))
        return sum(sizes.values())

    piece = config.data.batch_size // config.trainer.accumulate_grad_batches
    assert 2**30 < piece * (saved_bytes(4) - saved_bytes(2)) / 2 < 5.5 * 2**30


def test_ddp_broadcasts_batchnorms_statistics_and_no_constant_table(tmp_path):
    squares = build_model(load_config(["model=squares"]).model.to_dict())
    module = nn.Sequential(squares, nn.BatchNorm1d(4))
    keep_constants_local(module)
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        sent = list(DistributedDataParallel(module).named_module_buffers)
    finally:
        torch.distributed.destroy_process_group()
    assert list(squares.buffers())
    assert sent == ["1.running_mean", "1.running_var", "1.num_batches_tracked"]


def test_a_system_without_sigusr2_still_stops_on_the_others(monkeypatch):
    monkeypatch.delattr(signal, "SIGUSR2")
    assert runpy.run_path(processes.__file__)["STOP_SIGNALS"] == (signal.SIGINT, signal.SIGTERM)
