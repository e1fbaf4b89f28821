"""CUDA cards that torch sees but cannot use, and keeping a CPU run away from them."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch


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
