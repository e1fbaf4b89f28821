"""A vector for each move that chess has, used both to read a move and to score it."""

import torch
from torch import Tensor, nn

from chessexp.models.blocks import split_moves
from chessexp.notation.moves import MOVE_COUNT, PROMOTIONS, SQUARE_PAIRS, square_pairs


def _all_moves() -> list[int]:
    moves = []
    for origin, target in square_pairs():
        ranks, files = (origin // 8, target // 8), abs(origin % 8 - target % 8)
        kinds = len(PROMOTIONS) if ranks in ((6, 7), (1, 0)) and files <= 1 else 1
        moves += [SQUARE_PAIRS * kind + 64 * origin + target for kind in range(kinds)]
    return moves


class MoveVocabulary(nn.Module):
    """A move's vector is the sum of its squares', its promotion's and a narrow one of its own.

    A full vector for each of the 1,968 moves would outweigh the whole of a tiny network.
    """

    moves: Tensor  # (1968,) move indices; a model's weights are stored in this order
    words: Tensor  # (MOVE_COUNT,) each move index's place among them

    def __init__(self, width: int) -> None:
        super().__init__()
        moves, narrow = torch.tensor(_all_moves()), max(1, width // 8)
        words = torch.zeros(MOVE_COUNT, dtype=torch.long).scatter(
            0, moves, torch.arange(len(moves))
        )
        self.register_buffer("moves", moves, persistent=False)
        self.register_buffer("words", words, persistent=False)
        self.origin, self.target = nn.Embedding(64, width), nn.Embedding(64, width)
        self.promotion = nn.Embedding(len(PROMOTIONS), width)
        self.own = nn.Embedding(len(moves), narrow)
        self.widen = nn.Linear(narrow, width, bias=False)
        for embedding in (self.origin, self.target, self.promotion, self.own):
            nn.init.normal_(embedding.weight, std=0.1)

    def forward(self, moves: Tensor) -> Tensor:
        """Return (..., width) for move indices. Padding gets some vector too."""
        origin, target, promotion = split_moves(moves)
        own = self.widen(self.own(self.word(moves)))
        vectors: Tensor = (
            self.origin(origin) + self.target(target) + self.promotion(promotion) + own
        )
        return vectors

    def word(self, moves: Tensor) -> Tensor:
        return self.words[moves.long().clamp(min=0)]
