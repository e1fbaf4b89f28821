"""The slices that each move of a game falls in."""

from collections.abc import Iterable, Sequence

from chessexp.datamodules.loading.game_rows import game_rows
from chessexp.notation.columns import COLUMNS
from chessexp.notation.games import Game
from chessexp.notation.ratings import rating_band
from chessexp.notation.slices import check_slice, slice_labels, sort_labels

_OUTCOMES = {1: "won", 0: "drew", -1: "lost"}


def slice_columns(by: Sequence[str]) -> list[str]:
    """Return the columns among the names. `rating` is a slice that every result has."""
    return [name for name in by if name != "rating" or name in COLUMNS.names()]


def check_slices(by: Sequence[str]) -> None:
    for name in slice_columns(by):
        check_slice(name)


def label_moves(game: Game, by: Sequence[str]) -> dict[str, list[str]]:
    """Return a label for each move: by phase, the mover's rating and outcome, and each of `by`."""
    rows = game_rows([game])
    labels = {
        "phase": rows["phase"].tolist(),
        "rating": [rating_band(rating) for rating in rows["elo"].tolist()],
        "outcome": [_OUTCOMES.get(outcome, "unknown") for outcome in rows["outcome"].tolist()],
    }
    others = (name for name in slice_columns(by) if name != "outcome")
    return labels | {name: slice_labels(name, rows[name]).tolist() for name in others}


def order_labels(kind: str, labels: Iterable[str]) -> list[str]:
    if kind == "outcome":
        return sorted(labels, key=[*_OUTCOMES.values(), "unknown"].index)
    if not slice_columns([kind]):
        return sorted(labels, key=lambda band: (band == "unknown", len(band), band))
    return sort_labels(kind, labels)
