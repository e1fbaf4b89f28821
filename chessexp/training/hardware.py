"""The devices at hand: choosing them, and explaining an unusable GPU or a lack of memory."""

import ctypes
import logging
import platform
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from chessexp.config.training import TrainerSettings
from chessexp.errors import ChessexpError
from chessexp.training.processes import (
    is_first_rank,
    started_by_srun,
    started_by_torchrun,
    started_on_this_node,
)

log = logging.getLogger(__name__)

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
# Only CUDA's allocator has an error class. Its libraries, MPS and the CPU say it in words.
_ON_THE_CPU = re.compile(r"DefaultCPUAllocator|std::bad_alloc")
_ON_A_GPU = re.compile(r"out of memory|_ALLOC_FAILED|OutOfMemoryError")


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
        log.warning(f"training on the CPU. The GPU cannot be used: {obstacle}")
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


def cuda_obstacle(cards: Iterable[int], *, launch: bool = False) -> str | None:
    """Return why one of these cards cannot compute, with the remedy, or None if all can.

    `launch` also runs a kernel on each. That keeps some of the card's memory until the process
    ends, and all of a card in exclusive mode, so it is only for a process that will use them.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch explains both faults over many lines
            torch.cuda.init()
            for card in cards:
                major, minor = torch.cuda.get_device_capability(card)
                if not torch.version.hip and not has_kernels(10 * major + minor):
                    return (
                        f"torch {torch.__version__} has no kernels for the "
                        f"{torch.cuda.get_device_name(card)} (sm_{major}{minor}). "
                        "Install a build of torch that has."
                    )
                if launch:
                    torch.ones(1, device=f"cuda:{card}").add(1).item()
    except Exception as error:  # torch raises RuntimeError, AssertionError and its own
        cause = re.split(r"(?<=[a-z)])\. |\n", str(error).strip())[0].rstrip(".")
        return (
            f"{cause}. Check the card with nvidia-smi, then update the "
            "driver or install a build of torch for it."
        )
    return None


def has_kernels(capability: int) -> bool:
    """Machine code runs on later cards of its own generation, and PTX on all later cards."""
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        int(number) <= capability and (kind == "compute" or int(number) // 10 == capability // 10)
        for kind, number in built
    )


@contextmanager
def cuda_hidden() -> Iterator[None]:
    """Have torch report no card for a while.

    Even on a CPU, Lightning reads each card's random state and optimisers ask for its stream.
    CUDA_VISIBLE_DEVICES would not do: CUDA reads it once, and the caller may want the card later.
    """
    is_available = torch.cuda.is_available
    if is_available():
        torch.cuda.is_available = lambda: False
    try:
        yield
    finally:
        torch.cuda.is_available = is_available


@contextmanager
def explaining_memory(batch_size: int, trainer: TrainerSettings) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or _ON_THE_CPU.search(str(error)):
            device = "The machine"
        elif _ON_A_GPU.search(repr(error)):
            device = "The GPU"
        else:
            raise
        share, now = batch_size // trainer.world_size, trainer.accumulate_grad_batches
        more = next((n for n in range(2 * now, share + 1) if share % n == 0), None)
        remedy = "Lower size.width or size.layers."
        if more:
            remedy = (
                f"Set trainer.accumulate_grad_batches={more} to take the same batch in smaller "
                "micro-batches, or lower data.batch_size, size.width or size.layers."
            )
        raise ChessexpError(
            f"{device} ran out of memory with {share // now:,} positions at once. {remedy}"
        ) from error
