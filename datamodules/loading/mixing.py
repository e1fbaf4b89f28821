"""Giving each prepared set its own share of the training positions."""

import copy
from collections.abc import Sequence

import numpy as np

from chessexp.datamodules.loading.row_groups import RowGroup
from chessexp.datamodules.loading.selection import Selection, draw_subset
from chessexp.errors import ChessexpError


def mix_sets(
    selection: Selection, sets: Sequence[Sequence[RowGroup]], weights: Sequence[float], seed: int
) -> None:
    """Keep as many rows as stand in the ratio of `weights`, which uses the scarcest set whole."""
    members = [np.array([group in own for group in selection.groups]) for own in map(set, sets)]
    sizes = [int(selection.counts[member].sum()) for member in members]
    for number, (size, weight) in enumerate(zip(sizes, weights, strict=True), 1):
        if weight and not size:
            raise ChessexpError(
                f"data.mix gives set {number} of data.dir a share, but the filters leave none of "
                "its training positions. Give it 0, or loosen the filters."
            )
    scale = min(size / weight for size, weight in zip(sizes, weights, strict=True) if weight)
    for member, weight in zip(members, weights, strict=True):
        own = copy.deepcopy(selection)
        own.counts[~member] = 0
        draw_subset(own, round(scale * weight), seed, whole_games=False)
        for index in np.flatnonzero(member).tolist():
            selection.narrow(index, own.kept(index))
