"""A network run by torch, on whichever device holds it."""

from typing import Any, Self

import torch
from torch import nn

from chessexp.errors import ChessexpError
from chessexp.models.interface import input_columns
from chessexp.notation.arrays import Arrays
from chessexp.notation.batches import as_positions
from chessexp.notation.columns import Values
from chessexp.players.backends import Backend


class TorchBackend(Backend):
    def __init__(self, network: nn.Module) -> None:
        self.network: Any = network
        self.columns = input_columns(network)
        self.needs_history = bool(getattr(network, "needs_history", False))

    @torch.no_grad()
    def log_probs(self, arrays: Arrays, legal_moves: Values) -> Values:
        method = getattr(self.network, "cached_log_probs", self.network.log_probs)
        log_probs = method(*self._tensors(arrays, legal_moves))
        if (shape := tuple(getattr(log_probs, "shape", ()))) != legal_moves.shape:
            raise ChessexpError(
                f"{type(self.network).__name__}.log_probs gave the shape {shape}. "
                f"Make it that of legal_moves, {legal_moves.shape}."
            )
        return log_probs.cpu().double().numpy()

    def outcome_log_probs(self, arrays: Arrays) -> Values | None:
        return self._optional_head("outcome_log_probs", arrays)

    def think_log_probs(self, arrays: Arrays, legal_moves: Values) -> Values | None:
        return self._optional_head("think_log_probs", arrays, legal_moves)

    def use_threads(self, count: int) -> None:
        torch.set_num_threads(count)

    def in_torch(self) -> Self:
        return self

    @torch.no_grad()
    def _optional_head(self, name: str, arrays: Arrays, *more: Values) -> Values | None:
        head = getattr(self.network, name, None)
        log_probs = None if head is None else head(*self._tensors(arrays, *more))
        return None if log_probs is None else log_probs.cpu().float().numpy()

    def _tensors(self, arrays: Arrays, *more: Values) -> list[Any]:
        device = next(self.network.parameters()).device
        tensors = {name: torch.from_numpy(arrays[name]).to(device) for name in arrays}
        return [as_positions(tensors), *(torch.from_numpy(each).to(device) for each in more)]
