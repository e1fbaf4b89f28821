"""Train, compare and play chess transformers that move like humans."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from os import PathLike

    from chessexp.players.base import Player


def load(player: str | PathLike[str], **options: Any) -> Player:
    """Return the player that `player` names; see `chessexp.players.loading.load_player`."""
    # Imported here so that `import chessexp` stays instant.
    from chessexp.players.loading import load_player

    return load_player(player, **options)
