"""A `Block` with its `AttentionBias`, rearranged for `torch.compile`.

B: batch, H: heads, D: width / H.
Squares run along the last axis of every attention tensor. Splitting heads then copies nothing, and
each product and loop is 64 wide, whatever D is.
"""

import math
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.models.blocks import Block, squared_relu


def fused_layer(
    block: Block, x: Tensor, by_offset: Tensor, weights: Tensor, relations: Tensor
) -> Tensor:
    """Return `block(x, bias)`, for the bias of these offsets and weighted relations."""
    normed, projection = _normalised(x, block.attention_norm, block.qkv)
    query, key, value = projection.chunk(3)
    query = query / math.sqrt(x.size(-1) // block.heads)
    by_head = [
        _Transposed.apply(F.linear(normed, part)).unflatten(1, (block.heads, -1))
        for part in (query, key, value)
    ]
    # Keys come first in the scores. Relations come in pairs, each the other's transpose.
    weights = weights.unflatten(1, (-1, 2)).flip(2).flatten(1)
    attended = _Attention.apply(*by_head, by_offset.mT.contiguous(), weights, relations)
    x = x + block.dropout(block.attention_out(_Transposed.apply(attended.flatten(1, 2))))
    hidden = squared_relu(F.linear(*_normalised(x, block.mlp_norm, block.mlp_in)))
    return x + block.dropout(block.mlp_out(hidden))


def _normalised(x: Tensor, norm: nn.RMSNorm, linear: nn.Linear) -> tuple[Tensor, Tensor]:
    """Move the norm's gain into the matrix, where its gradient needs no pass over the batch."""
    normed = F.rms_norm(x.float(), norm.normalized_shape, None, norm.eps)
    return normed.to(x.dtype), linear.weight * norm.weight


class _Transposed(torch.autograd.Function):
    """Copies in both directions, since a product is much slower on a strided gradient."""

    @staticmethod
    def forward(_: Any, x: Tensor) -> Tensor:
        return x.mT.contiguous()

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return gradient.mT.contiguous()


class _Attention(torch.autograd.Function):
    """Takes and gives (B, H, D, 64). Its backward pass reads the scores' gradient only once."""

    @staticmethod
    def forward(
        context: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        by_offset: Tensor,
        weights: Tensor,
        relations: Tensor,
    ) -> Tensor:
        terms = (weights[:, i, None, None] * relations[:, i, None] for i in range(weights.size(1)))
        scores = reduce(torch.add, terms, key.mT @ query + by_offset)
        shares = scores.softmax(-2).to(value.dtype)
        attended = value @ shares
        context.save_for_backward(query, key, value, relations, shares, attended)
        return attended

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, relations, shares, attended = context.saved_tensors
        # As in FlashAttention, the softmax's sum over keys is taken over D instead.
        mean = (gradient.float() * attended).sum(-2, keepdim=True)
        of_scores = (shares * (value.mT @ gradient - mean)).to(value.dtype)
        by_relation = [
            (of_scores.float() * each[:, None]).sum((2, 3)) for each in relations.unbind(1)
        ]
        by_offset = of_scores.new_ones(1, len(of_scores)) @ of_scores.flatten(1)
        return (
            *(key @ of_scores, query @ of_scores.mT, gradient @ shares.mT),
            *(by_offset.view(of_scores.shape[1:]), torch.stack(by_relation, 2).sum(0), None),
        )
