"""The `opening_rank` callback."""

from chessexp.training.callbacks.measuring import _ENDS, Preset


class OpeningRank(Preset):
    name, measure_name = "opening_rank", "openings"
    logged = tuple(f + end for f in ("mean_rank", "book_depth", "book_top1") for end in _ENDS)
