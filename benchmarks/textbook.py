"""The set-up that a tutorial would give, as the baseline of benchmarks/training.py."""

import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import Dataset

from chessexp.notation.moves import PROMOTIONS, SQUARE_PAIRS
from chessexp.notation.tokens import CONTEXT, PAD, VOCABULARY


class Rows(Dataset[tuple[Tensor, Tensor]]):
    """Builds the tensors of one row at a time."""

    def __init__(self, table: pa.Table) -> None:
        self.tokens = table["tokens"].to_pylist()
        self.moves = table["move"].to_pylist()

    def __len__(self) -> int:
        return len(self.moves)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        tokens = list(self.tokens[row].ljust(CONTEXT, bytes([PAD])))
        promotion, pair = divmod(self.moves[row], SQUARE_PAIRS)
        return torch.tensor(tokens), torch.tensor([*divmod(pair, 64), promotion])


class TextbookEncoder(nn.Module):
    def __init__(self, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(len(VOCABULARY), width)
        self.place_embedding = nn.Embedding(CONTEXT, width)
        layer = nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.heads = nn.ModuleList(nn.Linear(width, size) for size in (64, 64, len(PROMOTIONS)))

    def forward(self, tokens: Tensor, moves: Tensor) -> Tensor:
        x = self.token_embedding(tokens) + self.place_embedding.weight
        summary = self.encoder(x, src_key_padding_mask=tokens == PAD)[:, 0]
        losses = [F.cross_entropy(head(summary), moves[:, i]) for i, head in enumerate(self.heads)]
        return torch.stack(losses).sum()
