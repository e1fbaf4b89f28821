"""Keys and values of the games played lately, so that the next move costs one slot."""

import threading
from collections import OrderedDict
from collections.abc import Iterable

import torch
from torch import Tensor

MOST_GAMES, MOST_BYTES = 512, 1 << 28

Line = tuple[object, ...]  # a game's slots: its prefix, then its moves


class KeyValueCache:
    """Forgets the lines used longest ago. Threads may share it; a copy of it starts empty."""

    def __init__(self) -> None:
        self._lines: OrderedDict[Line, Tensor] = OrderedDict()
        self._bytes = 0
        self._weights: list[float] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def follow(self, weights: Iterable[Tensor]) -> None:
        """Forget everything if the weights have changed, as they do between a run's matches."""
        sample = torch.cat([weight.detach().flatten()[:64] for weight in weights]).tolist()
        with self._lock:
            if sample != self._weights:
                self._lines.clear()
                self._bytes, self._weights = 0, sample

    def longest_start(self, line: Line) -> Tensor | None:
        """Return (blocks, 2, H, P, E) for the most slots of `line` that are known, not its last."""
        with self._lock:
            for length in range(len(line), 0, -1):
                if (known := self._lines.get(line[:length])) is not None:
                    self._lines.move_to_end(line[:length])
                    return known[:, :, :, : len(line) - 1]
        return None

    def keep(self, line: Line, keys_and_values: Tensor) -> None:
        with self._lock:
            if line not in self._lines:
                self._lines[line] = keys_and_values
                self._bytes += keys_and_values.nbytes
            while len(self._lines) > MOST_GAMES or self._bytes > MOST_BYTES:
                self._bytes -= self._lines.popitem(last=False)[1].nbytes
