"""The optimiser and learning-rate schedule that `optim=` describes."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from chessexp.config.instantiating import build
from chessexp.config.optim import OptimSettings
from chessexp.errors import ChessexpError
from chessexp.models.blocks import Block
from chessexp.models.muon import MuonAdamW

MUON_MOMENTUM = 0.95
_MATRIX_LAYERS = (
    *(nn.Linear, nn.Bilinear, nn.MultiheadAttention, nn.RNNBase, nn.RNNCellBase),
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d),
)


def build_optimizer(
    network: nn.Module,
    optim: OptimSettings | Mapping[str, Any],
    *,
    fused: bool = True,
    linear_only: bool = False,
) -> Optimizer:
    """Decay the matrices of layers, not embeddings, norms or biases. Muon takes the hidden ones.

    `linear_only` groups the weights as the first release did, for its checkpoints.
    """
    optim = OptimSettings.of(optim)
    hidden, other_matrices, rest = group_weights(network, linear_only)
    if optim.target is not None:
        return _users_optimizer(optim.target, optim, hidden + other_matrices, rest)
    assert optim.lr is not None
    decay, betas = optim.weight_decay or 0.0, (optim.beta1, optim.beta2)
    groups: list[dict[str, Any]] = [
        {"params": hidden, "weight_decay": decay},
        {"params": other_matrices, "weight_decay": decay},
        {"params": rest, "weight_decay": 0.0},
    ]
    if not optim.is_muon:
        return AdamW(groups, optim.lr, betas, fused=fused)
    if not hidden and not linear_only:
        raise ChessexpError(
            f"optim=muon found no hidden matrices in {type(network).__name__}. Use optim=adamw, "
            "or give the class a method hidden_matrices() that returns them."
        )
    groups[0]["muon"] = True
    momentum = MUON_MOMENTUM if optim.momentum is None else optim.momentum
    return MuonAdamW(groups, optim.lr, betas, momentum)


def group_weights(network: nn.Module, linear_only: bool = False) -> list[list[Tensor]]:
    """Return the hidden matrices, the other matrices of layers, and all other weights."""
    matrices = _matrices(network, (nn.Linear,) if linear_only else _MATRIX_LAYERS)
    blocks = [module for module in network.modules() if isinstance(module, Block)]
    hidden = {weight for block in blocks for weight in _matrices(block, (nn.Linear,))}
    if hasattr(network, "hidden_matrices") and not linear_only:
        hidden = set(network.hidden_matrices())  # type: ignore[operator]
    elif not linear_only:
        # The last layer is taken for the head, and the first for the input unless one is embedded.
        embeds = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in network.modules())
        inner = set(matrices[0 if embeds else 1 : -1])
        # Around blocks, linear layers are inputs and heads.
        hidden |= inner - set(_matrices(network, (nn.Linear,))) if blocks else inner
    decayed = hidden | set(matrices)
    weights: list[Tensor] = list(network.parameters())
    return [
        [weight for weight in weights if weight in hidden],
        [weight for weight in weights if weight in decayed - hidden],
        [weight for weight in weights if weight not in decayed],
    ]


def _matrices(network: nn.Module, kinds: tuple[type, ...]) -> list[Tensor]:
    layers = [module for module in network.modules() if isinstance(module, kinds)]
    return [w for layer in layers for w in layer.parameters(recurse=False) if w.ndim >= 2]


def _users_optimizer(
    target: dict[str, Any], optim: OptimSettings, matrices: list[Tensor], rest: list[Tensor]
) -> Optimizer:
    stated = optim.model_dump(include={"lr", "weight_decay", "momentum"}, exclude_none=True)
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": rest, "weight_decay": 0.0}]
    filled = [group for group in groups if group["params"]]
    betas = (optim.beta1, optim.beta2)
    optimizer: Optimizer = build("optim", target, Optimizer, filled, betas=betas, **stated)
    return optimizer


def rate_factor(step: int, total_steps: int, warmup_steps: int, decay_fraction: float) -> float:
    """Rise linearly, hold, then fall linearly to zero over the last `decay_fraction` of the run.

    A short run warms up for a tenth of its steps at most.

    >>> [rate_factor(step, 1000, 100, 0.5) for step in (0, 99, 500, 750, 1000)]
    [0.01, 1.0, 1.0, 0.5, 0.0]
    """
    rising = (step + 1) / max(1, min(warmup_steps, total_steps // 10))
    falling = (total_steps - step) / max(1, decay_fraction * total_steps)
    return max(0.0, min(1.0, rising, falling))


def build_scheduler(
    optimizer: Optimizer, optim: OptimSettings | Mapping[str, Any], total_steps: int
) -> LRScheduler:
    """A user's scheduler is told the run's length, under whichever name it takes it."""
    optim = OptimSettings.of(optim)
    if optim.scheduler is None:
        warmup, decay = optim.warmup_steps, optim.decay_fraction
        return LambdaLR(optimizer, lambda step: rate_factor(step, total_steps, warmup, decay))
    length = dict.fromkeys(("total_steps", "T_max", "total_iters"), total_steps)
    own: LRScheduler = build("optim.scheduler", optim.scheduler, LRScheduler, optimizer, **length)
    return own
