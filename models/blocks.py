"""The transformer layers that every architecture shares. B: batch, T: tokens, H: heads."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.errors import ChessexpError
from chessexp.notation.moves import NO_MOVE, SQUARE_PAIRS


class Block(nn.Module):
    """Pre-norm attention, then a squared-ReLU MLP. Both start as the identity."""

    def __init__(self, width: int, heads: int, mlp_ratio: float, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.RMSNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-6)
        self.mlp_in = nn.Linear(width, round(mlp_ratio * width), bias=False)
        self.mlp_out = nn.Linear(round(mlp_ratio * width), width, bias=False)
        self.dropout = nn.Dropout(dropout)
        nn.init.zeros_(self.attention_out.weight)
        nn.init.zeros_(self.mlp_out.weight)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        """Update x (B, T, width). `bias` is a boolean mask or adds to the (B, H, T, T) scores."""
        project = self._project_separately if torch.compiler.is_exporting() else self.project
        query, key, value = project(x)
        return self.finish(x, attend(query, key, value, bias))

    def project(self, x: Tensor) -> Tensor:
        """Return queries, keys and values as (3, B, H, T, width / H)."""
        qkv: Tensor = self.qkv(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        return qkv.permute(2, 0, 3, 1, 4)

    def _project_separately(self, x: Tensor) -> list[Tensor]:
        """`project` as three products, which spares onnxruntime the copies that split one."""
        x = self.attention_norm(x)
        parts = (F.linear(x, weight) for weight in self.qkv.weight.chunk(3))
        return [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts]

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        """Add the attention output to the residual stream x, and then the MLP's."""
        x = x + self.dropout(self.attention_out(attended.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.mlp_out(squared_relu(self.mlp_in(self.mlp_norm(x)))))


def is_compiling_step() -> bool:
    """Tell whether this code is being traced for `torch.compile`, and not for an ONNX graph."""
    return torch.compiler.is_compiling() and not torch.compiler.is_exporting()


def squared_relu(x: Tensor) -> Tensor:
    x = F.relu(x)
    return x * x  # CUDA's autocast would run `square` in fp32, on the largest tensor of a block


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """Use the fused kernel, except where it is slow: with a learned bias, or in bf16 on a CPU."""
    learned = bias is not None and bias.dtype != torch.bool
    if not learned and not (query.is_cpu and query.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(query, key, value, attn_mask=bias)
    scores = (query / math.sqrt(query.size(-1))) @ key.mT
    if bias is not None:
        scores = scores + (bias if learned else torch.where(bias, 0, -math.inf).to(scores.dtype))
    return scores.softmax(-1).to(value.dtype) @ value


def stack_blocks(
    width: int, layers: int, heads: int, mlp_ratio: float, dropout: float
) -> nn.ModuleList:
    """Return `layers` blocks, refusing a shape that cannot work."""
    for name, value in {"width": width, "layers": layers, "heads": heads}.items():
        if not isinstance(value, int) or value < 1:
            raise ChessexpError(f"size.{name}={value} is not a size. Use a whole number from 1.")
    if width % heads:
        raise ChessexpError(
            f"size.width={width} does not split evenly across size.heads={heads}. "
            f"Set size.width to a multiple of {heads}, such as {width + -width % heads}."
        )
    if mlp_ratio * width < 1:
        raise ChessexpError(f"model.mlp_ratio={mlp_ratio} leaves no MLP. Use a ratio such as 2.")
    if not 0 <= dropout < 1:
        raise ChessexpError(
            f"model.dropout={dropout} is not a rate. Use a value from 0 to below 1."
        )
    return nn.ModuleList(Block(width, heads, mlp_ratio, dropout) for _ in range(layers))


def check_hidden_shares(shares: Mapping[str, float]) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ChessexpError(f"model.hide_{name}={share} is not a share. Use 0 to 1.")


def split_moves(moves: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the from-square, to-square and promotion of move indices. Padding reads as a1a1."""
    moves = moves.long().clamp(min=0)
    return moves // 64 % 64, moves % 64, moves // SQUARE_PAIRS


def join_moves(origin: Tensor, target: Tensor, promotion: Tensor) -> Tensor:
    return SQUARE_PAIRS * promotion + 64 * origin + target


def normalise_over_legal(scores: Tensor, legal_moves: Tensor) -> Tensor:
    """Turn (B, L) scores into log-probabilities of the legal moves, -inf on the padding."""
    return scores.float().masked_fill(legal_moves == NO_MOVE, -math.inf).log_softmax(-1)
