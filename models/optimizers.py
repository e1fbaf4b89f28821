"""The optimiser and learning-rate schedule that `optim=` describes, and Muon."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.adamw import adamw
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from chessexp.config.section import build
from chessexp.config.training import OptimSettings
from chessexp.errors import ChessexpError
from chessexp.models.blocks import Block

MUON_MOMENTUM = 0.95
_MATRIX_LAYERS = (
    *(nn.Linear, nn.Bilinear, nn.MultiheadAttention, nn.RNNBase, nn.RNNCellBase),
    *(nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d),
)

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 5


class WeightGroups(NamedTuple):
    hidden: list[Tensor]  # the matrices that Muon takes
    other_matrices: list[Tensor]  # of input layers and heads
    undecayed: list[Tensor]  # embeddings, norms and biases


def build_optimizer(
    network: nn.Module,
    optim: OptimSettings,
    *,
    fused: bool = True,
    groups: WeightGroups | None = None,
) -> Optimizer:
    """Decay the matrices of layers, not embeddings, norms or biases. Muon takes the hidden ones."""
    hidden, other_matrices, undecayed = groups or group_weights(network)
    if optim.target is not None:
        return _users_optimizer(optim.target, optim, hidden + other_matrices, undecayed)
    assert optim.lr is not None
    decay, betas = optim.weight_decay or 0.0, (optim.beta1, optim.beta2)
    param_groups: list[dict[str, Any]] = [
        {"params": hidden, "weight_decay": decay},
        {"params": other_matrices, "weight_decay": decay},
        {"params": undecayed, "weight_decay": 0.0},
    ]
    if not optim.is_muon:
        return AdamW(param_groups, optim.lr, betas, fused=fused)
    if not hidden and groups is None:
        raise ChessexpError(
            f"optim=muon found no hidden matrices in {type(network).__name__}. Use optim=adamw, "
            "or give the class a method hidden_matrices() that returns them."
        )
    param_groups[0]["muon"] = True
    momentum = MUON_MOMENTUM if optim.momentum is None else optim.momentum
    return MuonAdamW(param_groups, optim.lr, betas, momentum)


def group_weights(network: nn.Module) -> WeightGroups:
    matrices = _matrices(network, _MATRIX_LAYERS)
    if hasattr(network, "hidden_matrices"):
        return _grouped(network, set(network.hidden_matrices()), matrices)  # type: ignore[operator]
    # The last layer is taken for the head, and the first for the input unless one is embedded.
    embeds = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in network.modules())
    hidden = set(matrices[0 if embeds else 1 : -1])
    if in_blocks := _block_matrices(network):  # around blocks, linear layers are inputs and heads
        hidden = in_blocks | hidden - set(_matrices(network, (nn.Linear,)))
    return _grouped(network, hidden, matrices)


def stored_groups(network: nn.Module, optimizer_state: Mapping[str, Any]) -> WeightGroups:
    """Return the grouping that a checkpoint's optimiser was built with."""
    sizes = [len(group["params"]) for group in optimizer_state["param_groups"]]
    usual, linear = group_weights(network), group_linear_weights(network)
    return linear if sizes == [*map(len, linear)] != [*map(len, usual)] else usual


def group_linear_weights(network: nn.Module) -> WeightGroups:
    """Return the groups that some stored checkpoints have: only `nn.Linear` counts as a matrix."""
    return _grouped(network, _block_matrices(network), _matrices(network, (nn.Linear,)))


def _grouped(network: nn.Module, hidden: set[Tensor], matrices: list[Tensor]) -> WeightGroups:
    weights: list[Tensor] = list(network.parameters())
    others = set(matrices) - hidden
    return WeightGroups(
        [weight for weight in weights if weight in hidden],
        [weight for weight in weights if weight in others],
        [weight for weight in weights if weight not in hidden and weight not in others],
    )


def _block_matrices(network: nn.Module) -> set[Tensor]:
    blocks = [module for module in network.modules() if isinstance(module, Block)]
    return {weight for block in blocks for weight in _matrices(block, (nn.Linear,))}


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


def build_scheduler(optimizer: Optimizer, optim: OptimSettings, total_steps: int) -> LRScheduler:
    """A user's scheduler is told the run's length, under whichever name it takes it."""
    if optim.scheduler is None:
        warmup, decay = optim.warmup_steps, optim.decay_fraction
        return LambdaLR(optimizer, lambda step: rate_factor(step, total_steps, warmup, decay))
    length = dict.fromkeys(("total_steps", "T_max", "total_iters"), total_steps)
    own: LRScheduler = build("optim.scheduler", optim.scheduler, LRScheduler, optimizer, **length)
    return own


@cache
def _is_bf16_native() -> bool:
    return torch.cuda.is_bf16_supported(including_emulation=False)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each of (N, rows, columns) matrices towards one."""
    tall = matrices.size(1) > matrices.size(2)
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if x.is_cuda and _is_bf16_native():  # emulated, it is many times slower
        x = x.bfloat16()
    a, b, c = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if tall else x).to(matrices.dtype)


class MuonAdamW(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024) for the groups with `muon=True`, and AdamW for the rest.

    Muon's step is scaled to the size of AdamW's, so that both share one learning rate.
    """

    def __init__(
        self, groups: list[dict[str, Any]], lr: float, betas: tuple[float, float], momentum: float
    ) -> None:
        # `fused` also tells `load_state_dict` to keep the step counts on the weights' device.
        defaults = {"lr": lr, "betas": betas, "momentum": momentum, "muon": False, "fused": True}
        super().__init__(groups, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                weights = [weight for weight in group["params"] if weight.grad is not None]
                if weights:
                    (self._muon_step if group["muon"] else self._adamw_step)(weights, group)
        return loss

    def _buffers(self, weights: list[Tensor], name: str, scalar: bool = False) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = weight.new_zeros(() if scalar else weight.shape)
        return [self.state[weight][name] for weight in weights]

    def _muon_step(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        for alike in by_shape.values():
            gradients: list[Any] = [weight.grad for weight in alike]
            momenta = self._buffers(alike, "momentum")
            torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
            nesterov = torch.stack(gradients).lerp_(torch.stack(momenta), group["momentum"])
            matrices = nesterov.flatten(2)  # a convolution's kernel is one row for each output
            updates = orthogonalise(matrices).contiguous().view_as(nesterov).unbind()
            scale = 0.2 * math.sqrt(max(matrices.shape[1:]))
            torch._foreach_mul_(alike, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(alike, updates, alpha=-group["lr"] * scale)

    def _adamw_step(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        gradients: list[Any] = [weight.grad for weight in weights]
        adamw(
            weights,
            gradients,
            self._buffers(weights, "exp_avg"),
            self._buffers(weights, "exp_avg_sq"),
            [],
            self._buffers(weights, "step", scalar=True),
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )
