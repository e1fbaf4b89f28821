"""Hashes of many positions at once, to tell which are the same."""

import numpy as np
from numpy.typing import NDArray

from chessexp.notation.tokens import MAX_TOKENS


def scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return SplitMix64's output for each value: one to one, and with no visible order."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


_WORD_WEIGHTS = scramble(np.arange(MAX_TOKENS // 4, dtype=np.uint64)) | np.uint64(1)


def position_hashes(tokens: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Return 64 bits for each position, equal where the tokens are."""
    return scramble(np.ascontiguousarray(tokens).view("<u4") @ _WORD_WEIGHTS)
