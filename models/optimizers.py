"""The optimiser and learning-rate schedule that `optim=` describes."""

from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from chessexp.errors import ChessexpError
from chessexp.models.blocks import Block
from chessexp.models.muon import MuonAdamW


def build_optimizer(network: nn.Module, optim: Mapping[str, Any]) -> Optimizer:
    """Decay the weights of linear layers only. Muon takes those inside a `Block`."""
    _check(optim)
    in_blocks = {m for b in network.modules() if isinstance(b, Block) for m in b.modules()}
    linear = [module for module in network.modules() if isinstance(module, nn.Linear)]
    decayed = {module.weight for module in linear}
    hidden = {module.weight for module in linear if module in in_blocks}
    weights = list(network.parameters())
    decay = optim["weight_decay"]
    groups: list[dict[str, Any]] = [
        {"params": [w for w in weights if w in hidden], "weight_decay": decay},
        {"params": [w for w in weights if w in decayed and w not in hidden], "weight_decay": decay},
        {"params": [w for w in weights if w not in decayed], "weight_decay": 0.0},
    ]
    betas = (optim["beta1"], optim["beta2"])
    if optim["name"] == "muon":
        groups[0]["muon"] = True
        return MuonAdamW(groups, optim["lr"], betas, optim["momentum"])
    return AdamW(groups, optim["lr"], betas, fused=True)


def _check(optim: Mapping[str, Any]) -> None:
    if optim["name"] not in ("adamw", "muon"):
        raise ChessexpError(
            f"optim.name={optim['name']} is unknown. Use optim=adamw or optim=muon."
        )
    for key, value in optim.items():
        if key != "name" and not (isinstance(value, int | float) and value >= 0):
            raise ChessexpError(f"optim.{key}={value} cannot work. Use a number, 0 or more.")
        if key in ("beta1", "beta2", "momentum") and value >= 1:
            raise ChessexpError(f"optim.{key}={value} never forgets. Use a number below 1.")


def rate_factor(step: int, total_steps: int, warmup_steps: int, decay_fraction: float) -> float:
    """Rise linearly, hold, then fall linearly to zero over the last `decay_fraction` of the run.

    A short run warms up for a tenth of its steps at most.

    >>> [rate_factor(step, 1000, 100, 0.5) for step in (0, 99, 500, 750, 1000)]
    [0.01, 1.0, 1.0, 0.5, 0.0]
    """
    rising = (step + 1) / max(1, min(warmup_steps, total_steps // 10))
    falling = (total_steps - step) / max(1, decay_fraction * total_steps)
    return max(0.0, min(1.0, rising, falling))


def build_scheduler(optimizer: Optimizer, optim: Mapping[str, Any], total_steps: int) -> LambdaLR:
    warmup, decay = optim["warmup_steps"], optim["decay_fraction"]
    return LambdaLR(optimizer, lambda step: rate_factor(step, total_steps, warmup, decay))
