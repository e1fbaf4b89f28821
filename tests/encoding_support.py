"""Boards and moves as tensors, through the encoder that players use."""

import torch

from chessexp.notation.arrays import encode_arrays, move_indices
from chessexp.notation.batches import as_positions


def encode_positions(*arguments, **options):
    arrays = encode_arrays(*arguments, **options)
    return as_positions({name: torch.from_numpy(values) for name, values in arrays.items()})


def encode_move_lists(move_lists):
    return torch.from_numpy(move_indices(move_lists))
