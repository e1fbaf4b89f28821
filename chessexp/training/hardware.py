"""The Trainer's arguments for the devices at hand."""

import ctypes
import platform
import sys
from typing import Any

import torch
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from chessexp.config.trainer import TrainerSettings
from chessexp.errors import ChessexpError
from chessexp.training.cuda import cuda_obstacle
from chessexp.training.processes import (
    is_first_rank,
    started_by_srun,
    started_by_torchrun,
    started_on_this_node,
)

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def on_this_machine(trainer: TrainerSettings) -> TrainerSettings:
    """Return the settings with `devices=auto` counted, having checked that the devices work."""
    if choose_accelerator(trainer.accelerator, 1) == "cuda":
        trainer = _on_usable_cards(trainer)
    if trainer.devices == "auto":
        trainer = trainer.but(devices=started_on_this_node() or 1)
    device_arguments(trainer)
    return trainer


def _on_usable_cards(trainer: TrainerSettings) -> TrainerSettings:
    counted = trainer
    if trainer.devices == "auto":
        counted = trainer.but(devices=started_on_this_node() or torch.cuda.device_count())
    cards = counted.devices if isinstance(counted.devices, list) else range(counted.device_count)
    present = [card for card in cards if card < torch.cuda.device_count()]
    if not (obstacle := cuda_obstacle(present, launch=counted.world_size == 1)):
        return counted
    if trainer.accelerator != "auto":
        raise ChessexpError(f"The GPU cannot be used: {obstacle} Or set trainer.accelerator=cpu.")
    if is_first_rank():
        print(f"warning: training on the CPU. The GPU cannot be used: {obstacle}", file=sys.stderr)
    return trainer.but(accelerator="cpu")


def device_arguments(trainer: TrainerSettings) -> dict[str, Any]:
    listed = trainer.devices if isinstance(trainer.devices, list) else None
    needed = max(listed) + 1 if listed else trainer.device_count
    accelerator = choose_accelerator(trainer.accelerator, needed)
    precision: str = trainer.precision
    if precision == "auto":
        precision = "bf16-mixed" if computes_in_bf16(accelerator) else "32-true"
    strategy = "auto"
    if trainer.world_size > 1:
        strategy = "ddp" if trainer.strategy == "auto" else trainer.strategy
    return {
        "accelerator": accelerator,
        # On a CPU, a list stands for that many processes.
        "devices": listed if listed and accelerator != "cpu" else trainer.device_count,
        "num_nodes": trainer.num_nodes,
        "strategy": strategy,
        "precision": precision,
    }


def choose_accelerator(wanted: str, devices: int) -> str:
    gpus = torch.cuda.device_count()
    if wanted == "cpu" or (wanted == "auto" and not gpus):
        return "cpu"
    accelerator = "mps" if wanted == "mps" else "cuda"
    present = int(torch.backends.mps.is_available()) if wanted == "mps" else gpus
    if devices > present:
        raise ChessexpError(
            f"trainer.devices={devices} needs that many {accelerator} devices, and torch sees "
            f"{present}. Lower it, or set trainer.accelerator=cpu."
        )
    return accelerator


def computes_in_bf16(accelerator: str) -> bool:
    """Tell whether bf16 is native. Where it is emulated it is several times slower than fp32."""
    if accelerator == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return accelerator == "cpu" and torch.cpu._is_avx512_bf16_supported()


def cluster_environment() -> Any:
    """Name the environment, as Lightning would take any shell inside an allocation for srun."""
    if started_by_torchrun():
        return TorchElasticEnvironment()
    return SLURMEnvironment(auto_requeue=False) if started_by_srun() else LightningEnvironment()


def keep_constants_local(module: nn.Module) -> None:
    """Spare DDP from broadcasting, at every step, the buffers that are no part of the state.

    Those are tables that each rank builds alike. BatchNorm's statistics are state, and still go.
    """
    state = module.state_dict().keys()
    constants = [name for name, _ in module.named_buffers() if name not in state]
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(module, constants)


def keep_freed_memory() -> None:
    """Have glibc reuse large tensors' memory. By default every step faults it in afresh."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
