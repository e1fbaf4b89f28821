"""Attention that knows how many plies ago a move was. R: rows, T: slots, H: heads, E: head size."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from chessexp.models.blocks import Block, attend

_SLOWEST_TURN = 1000  # plies to a radian, for the last pair of a head's numbers


def read_slots(
    blocks: nn.ModuleList, x: Tensor, plies: Tensor, visible: Tensor, past: Tensor | None = None
) -> tuple[Tensor, list[Tensor]]:
    """Return x (R, T, width) after the blocks, and each block's keys and values (2, R, H, T, E).

    `past` (blocks, 2, R, H, P, E) holds those of earlier slots; `visible` is (R, T, P + T).
    """
    layers = cast(Sequence[Block], blocks)
    pairs = x.size(2) // layers[0].heads // 2
    speeds = _SLOWEST_TURN ** -torch.linspace(0, 1, pairs, device=x.device)
    angles = plies[:, None, :, None] * speeds  # (R, 1, T, E / 2)
    cos, sin, remembered = angles.cos(), angles.sin(), []
    for depth, block in enumerate(layers):
        query, key, value = block.project(x)
        query, key = _rotate(query, cos, sin), _rotate(key, cos, sin)
        if past is not None:
            remembered.append(torch.stack([key, value]))
            key, value = torch.cat([past[depth], remembered[-1]], 3)
        x = block.absorb(x, attend(query, key, value, visible[:, None]))
    return x, remembered


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn pairs of numbers by their slot's angles, so that a score depends on the distance."""
    pairs = cos.size(-1)
    first, second, odd = x[..., :pairs], x[..., pairs : 2 * pairs], x[..., 2 * pairs :]
    return torch.cat([first * cos - second * sin, first * sin + second * cos, odd], -1).to(x.dtype)
