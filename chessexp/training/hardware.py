"""The Trainer's arguments for the devices at hand."""

import ctypes
import platform
from typing import Any

import torch
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from chessexp.config.trainer import TrainerSettings
from chessexp.errors import ChessexpError
from chessexp.training.processes import started_by_srun, started_by_torchrun, started_on_this_node

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def on_this_machine(trainer: TrainerSettings) -> TrainerSettings:
    """Return the settings with `devices=auto` counted, having checked that the devices exist."""
    if trainer.devices == "auto":
        on_gpus = choose_accelerator(trainer.accelerator, 1) == "cuda"
        found = torch.cuda.device_count() if on_gpus else 1
        trainer = trainer.but(devices=started_on_this_node() or found)
    device_arguments(trainer)
    return trainer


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


def keep_freed_memory() -> None:
    """Have glibc reuse large tensors' memory. By default every step faults it in afresh."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
