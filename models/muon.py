"""Muon (Jordan et al., 2024) for hidden matrices and AdamW for the rest, as one optimiser."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 5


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
    """Groups with `muon=True` take Muon's step, scaled to AdamW's size so both share one rate."""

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
