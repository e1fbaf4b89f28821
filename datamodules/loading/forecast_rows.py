"""Validation rows to check a forecast of the result on: a few from each of many games."""

from collections.abc import Sequence
from pathlib import Path

from chessexp.datamodules.loading.mixing import mix_sets
from chessexp.datamodules.loading.row_groups import list_row_groups
from chessexp.datamodules.loading.selection import Selection, draw_subset
from chessexp.datamodules.manifest import read_manifest


def forecast_rows(
    folders: Sequence[Path], mix: Sequence[float] | None, most: int, seed: int
) -> Selection:
    """Return rows whose result is known, in the shares of `mix` among the sets that have any."""
    sets = [list_row_groups([read_manifest(folder)], "validation") for folder in folders]
    selection = Selection([group for groups in sets for group in groups])
    for index, table in selection.scan("outcome"):
        selection.narrow(index, table["outcome"].is_valid().to_numpy())
    if mix is not None:
        counts = dict(zip(selection.groups, selection.counts, strict=True))
        weights = [w * any(map(counts.get, groups)) for w, groups in zip(mix, sets, strict=True)]
        if not any(weights):
            return Selection([])
        mix_sets(selection, sets, weights, seed)
    draw_subset(selection, most, seed, whole_games=False)
    return selection
