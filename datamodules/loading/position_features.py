"""What the tokens say about many positions at once: material, and which are the same."""

import numpy as np
from numpy.typing import NDArray

from chessexp.notation.tokens import BLACK_TO_MOVE, FIRST_PIECE, MAX_TOKENS, VOCABULARY

PAWNS_BY_TOKEN = (0, 9, 5, 3, 3, 1)  # in the order of the piece tokens

_WHITE_MATERIAL = np.zeros(len(VOCABULARY), np.int8)
_WHITE_MATERIAL[FIRST_PIECE : FIRST_PIECE + 12] = (*PAWNS_BY_TOKEN, *(-v for v in PAWNS_BY_TOKEN))


def material_balance(tokens: NDArray[np.uint8]) -> NDArray[np.int16]:
    """Return how many pawns the mover is ahead, for tokens of (rows, 76)."""
    # After [BOS] the tokens come in pairs, so pieces are at odd places and the turn at an even one.
    balance = _WHITE_MATERIAL.take(tokens[:, 1::2]).sum(axis=1, dtype=np.int16)
    return np.where((tokens[:, ::2] == BLACK_TO_MOVE).any(axis=1), -balance, balance)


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
