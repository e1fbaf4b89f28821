"""`data.holdout`: which games are set apart from training, by their date or by their players."""

import calendar
import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from chessexp.config.data import LATER, UNSEEN_PLAYERS, Holdout
from chessexp.datamodules.loading.row_groups import Mask, numbers
from chessexp.datamodules.manifest import Manifest
from chessexp.errors import ChessexpError
from chessexp.notation.names import name_key

# Games that may belong to a test, for all that is known. They are neither trained nor tested on.
_UNDATED, _UNNAMED = "undated", "unnamed"


@lru_cache(maxsize=1 << 16)
def is_held_out_player(name: str, share: float) -> bool:
    """Tell by the name alone, so that every set and seed agrees. This never changes."""
    hashed = hashlib.blake2b(name_key(name).encode(), digest_size=8).digest()
    return int.from_bytes(hashed, "little") < share * 2**64


def holdout_columns(holdout: Holdout) -> list[str]:
    return ["ply", *["date"] * bool(holdout.after), *["player", "opponent"] * bool(holdout.players)]


def sort_rows(table: pa.Table, holdout: Holdout) -> dict[str, Mask]:
    """Return the rows of each test, and of the games in doubt. The rest may be trained on."""
    is_first = numbers(table, "ply") == 0
    games, kinds = table.filter(is_first), {}
    if holdout.after:
        last_day, date = int(holdout.after.replace("-", "")), numbers(games, "date")
        # An unknown month or day is 00, so this is the latest that the date can be.
        latest = date + 1200 * (date % 10_000 == 0) + 31 * (date % 100 == 0)
        kinds[LATER] = date > last_day
        is_early = (date > 0) & (latest <= _as_month_end(last_day))
        kinds[_UNDATED] = ~kinds[LATER] & ~is_early
    if share := holdout.players:
        pairs = list(zip(games["player"].to_pylist(), games["opponent"].to_pylist(), strict=True))
        held = [any(is_held_out_player(name, share) for name in pair if name) for pair in pairs]
        kinds[UNSEEN_PLAYERS] = np.array(held)
        kinds[_UNNAMED] = ~kinds[UNSEEN_PLAYERS] & np.array([not all(pair) for pair in pairs])
    game = np.cumsum(is_first) - 1
    return {kind: is_member[game] for kind, is_member in kinds.items()}


def _as_month_end(day: int) -> int:
    """Return a month's last day as its 31st, and any other day as it is.

    >>> _as_month_end(20240229), _as_month_end(20240228)
    (20240231, 20240228)
    """
    year, month = divmod(day // 100, 100)
    return day // 100 * 100 + 31 if day % 100 == calendar.monthrange(year, month)[1] else day


def describe_holdout(holdout: Holdout, games: Mapping[str, int]) -> str:
    reasons = {
        LATER: f"played after {holdout.after}",
        _UNDATED: "whose date is too uncertain for training or the test",
        UNSEEN_PLAYERS: "with a held-out player",
        _UNNAMED: "with an unnamed player, who may be a held-out one",
    }
    shown = [kind for kind in reasons if games.get(kind) or kind in holdout.tests]
    return "; ".join(f"{games[kind]:,} {reasons[kind]}" for kind in shown)


def require_holdout_columns(manifests: Sequence[Manifest], holdout: Holdout) -> None:
    for manifest in manifests if holdout.tests else ():
        if not manifest.has_added_columns:
            raise ChessexpError(
                f"data.holdout needs the columns date and opponent, and {manifest.folder} was "
                "prepared before shards had them. Prepare its source again into a new data.dir."
            )
