"""What one batch says about a network: the parts of its loss, and its held-out scores."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from chessexp.errors import ChessexpError
from chessexp.notation.batches import Batch
from chessexp.notation.moves import NO_MOVE

HELD_OUT_METRICS = ("loss", "top1", "top3", "illegal_rate")
GRADIENT_NORM = "gradient_norm"
_OWN_TRAINING_METRICS = (GRADIENT_NORM, "lr", "positions_per_second")


def loss_parts(network: Any, batch: Batch) -> dict[str, Tensor]:
    """Return the network's loss under "loss", and any parts that it names."""
    returned = network.loss(batch.positions, batch.targets)
    parts = dict(returned) if isinstance(returned, Mapping) else {"loss": returned}
    source = f"The loss of {_name(network)}"
    if "loss" not in parts or parts.keys() & _OWN_TRAINING_METRICS:
        raise ChessexpError(
            f"{source} has the parts {', '.join(map(str, parts))}. Name the total 'loss', "
            f"and no part {', '.join(_OWN_TRAINING_METRICS)}."
        )
    for name, value in parts.items():
        if name != "loss" and isinstance(value, int | float):
            parts[name] = value = torch.tensor(float(value))
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise ChessexpError(
                f"{source} gives {name!r} as {_kind(value)}. Return the batch's mean as a tensor."
            )
    return {name: value.reshape(()) for name, value in parts.items()}


def held_out_sums(network: Any, batch: Batch) -> Tensor:
    """Return the number of positions, then the sum over them of each of `HELD_OUT_METRICS`."""
    legal_moves = batch.legal_moves
    assert legal_moves is not None
    log_probs = network.log_probs(batch.positions, legal_moves)  # (B, L)
    if not isinstance(log_probs, Tensor) or log_probs.shape != legal_moves.shape:
        raise ChessexpError(
            f"log_probs of {_name(network)} gives {_kind(log_probs)}, and the legal moves have "
            f"shape {tuple(legal_moves.shape)}. Return one value for each."
        )
    log_probs = log_probs.float()
    played = (legal_moves == batch.targets.move[:, None]).int().argmax(1, keepdim=True)  # (B, 1)
    # Ties go to the earlier move, so that a uniform policy is not right every time.
    order = log_probs.argsort(dim=1, descending=True, stable=True)
    rank = (order == played).int().argmax(1)
    illegal = torch.zeros_like(rank)
    if hasattr(network, "best_guess"):
        guess = network.best_guess(batch.positions)[:, None]
        illegal = ~((legal_moves == guess) & (legal_moves != NO_MOVE)).any(1)
    columns = (torch.ones_like(rank), -log_probs.gather(1, played), rank < 1, rank < 3, illegal)
    return torch.stack([column.float().sum() for column in columns])


def _name(network: Any) -> str:
    return f"{type(network).__name__} in {type(network).__module__}"


def _kind(value: Any) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
