"""The record of the games that a model trained on, which its file carries.

A game is known by the top 39 bits of its id and by whether the hash split holds it out. That takes
about 4 bytes of text a game, and mistakes at most one new game in a million for a trained one.
"""

import base64
import json
import zlib
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chessexp.errors import ChessexpError, one_line

MOST_GAMES = 500_000  # that a model file lists


def _keys(game_ids: ArrayLike) -> NDArray[np.uint64]:
    ids = np.asarray(game_ids, np.uint64)
    return np.asarray(ids >> np.uint64(25) << np.uint64(1) | (ids % np.uint64(100) < 2))


@dataclass(frozen=True, eq=False)
class TrainedGames:
    """
    >>> stored = TrainedGames.of([5 << 40, 7 << 40]).encode()
    >>> TrainedGames.decode(stored, "a model").holds([7 << 40, 9 << 40]).tolist()
    [True, False]
    """

    keys: NDArray[np.uint64] = field(default_factory=lambda: _keys([]))  # sorted
    has_unlisted: bool = False  # more than `MOST_GAMES`, so any game of the training split counts
    has_unknown: bool = False  # the model, or one that it started from, has no record

    @classmethod
    def of(cls, game_ids: ArrayLike) -> Self:
        return cls(np.unique(_keys(game_ids)))

    def holds(self, game_ids: ArrayLike) -> NDArray[np.bool_]:
        """Tell which of the games the model trained on, or may have."""
        keys = _keys(game_ids)
        is_listed = self.keys.searchsorted(keys, side="right") > self.keys.searchsorted(keys)
        return np.asarray(is_listed | (self.has_unlisted & (keys % 2 == 0)))

    def listed(self) -> Self:
        """Return the record for games that the user declares new."""
        return replace(self, has_unlisted=False)

    def followed_by(self, later: Self) -> Self:
        """Return the record after more training. If both lists do not fit, the later one stays."""
        keys = np.union1d(self.keys, later.keys)
        fits = len(keys) <= MOST_GAMES
        return type(self)(
            keys if fits else later.keys[:MOST_GAMES],
            self.has_unlisted or later.has_unlisted or not fits,
            self.has_unknown or later.has_unknown,
        )

    def encode(self) -> str:
        # The gaps' high bytes are nearly all zero, and compress well once they lie together.
        gaps = np.diff(self.keys, prepend=np.uint64(0)).astype("<u8")
        packed = zlib.compress(gaps.view(np.uint8).reshape(-1, 8).T.tobytes())
        flags = {"unlisted": self.has_unlisted, "unknown": self.has_unknown}
        return json.dumps(flags | {"keys": base64.b64encode(packed).decode()})

    @classmethod
    def decode(cls, text: str, model: str) -> Self:
        try:
            stored, inflater = json.loads(text), zlib.decompressobj()
            planes = inflater.decompress(base64.b64decode(stored["keys"]), 8 * MOST_GAMES + 1)
            if not inflater.eof:
                raise ValueError("it is cut short, or too long")
            gaps = np.frombuffer(planes, np.uint8).reshape(8, -1).T.copy().view("<u8")
            return cls(gaps.cumsum(), bool(stored["unlisted"]), bool(stored["unknown"]))
        except (KeyError, RecursionError, TypeError, ValueError, zlib.error) as error:
            raise ChessexpError(
                f"The record of trained games in {model} is damaged ({one_line(error)[:100]}). "
                "Copy the model again."
            ) from error
