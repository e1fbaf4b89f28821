"""A transformer over the 91-token piece list, shared by the encoder and the decoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.models.blocks import stack_blocks
from chessexp.notation.moves import PROMOTIONS
from chessexp.notation.tokens import EOS, MAX_TOKENS, PAD, VOCABULARY

ORIGIN_PLACE, TARGET_PLACE = MAX_TOKENS, MAX_TOKENS + 1  # where a move's squares are appended


class PieceListTransformer(nn.Module):
    """Reads a position's tokens, and any move tokens that follow. B: batch, M: move tokens."""

    def __init__(
        self, width: int, layers: int, heads: int, mlp_ratio: float, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        self.causal = causal
        self.blocks = stack_blocks(width, layers, heads, mlp_ratio, dropout)
        self.token_embedding = nn.Embedding(len(VOCABULARY), width)
        self.place_embedding = nn.Embedding(TARGET_PLACE + 1, width)
        self.norm = nn.RMSNorm(width, eps=1e-6)
        features = width * 3 // 2  # brings the parameter count level with `squares`
        self.readout = nn.Linear(width, features)
        self.origin = nn.Linear(features, 64)
        self.target = nn.Linear(features, 64)
        self.promotion = nn.Linear(features, len(PROMOTIONS))
        nn.init.normal_(self.token_embedding.weight, std=0.1)
        nn.init.normal_(self.place_embedding.weight, std=0.1)

    def forward(
        self,
        tokens: Tensor,
        move_tokens: Tensor | None = None,
        move_places: Tensor | None = None,
        move_visible: Tensor | None = None,
    ) -> Tensor:
        """Return features (B, 1 + M, F) of the position's `[EOS]` and of each move token.

        Move tokens see the whole position and, of each other, what `move_visible` (B, M, M)
        allows. The position never sees them.
        """
        tokens = tokens.long()
        x = self.token_embedding(tokens) + self.place_embedding.weight[:MAX_TOKENS]
        real = (tokens != PAD)[:, None]  # (B, 1, 76)
        visible = real.expand(-1, MAX_TOKENS, -1)
        if self.causal:
            visible = visible.tril()
        if move_tokens is not None and move_visible is not None:
            count = move_tokens.size(1)
            moves = self.token_embedding(move_tokens) + self.place_embedding(move_places)
            x = torch.cat([x, moves], 1)
            move_rows = torch.cat([real.expand(-1, count, -1), move_visible], 2)
            visible = torch.cat([F.pad(visible, (0, count)), move_rows], 1)
        for block in self.blocks:
            x = block(x, visible[:, None])
        end = (x[:, :MAX_TOKENS] * (tokens == EOS)[..., None]).sum(1, keepdim=True)
        return F.gelu(self.readout(self.norm(torch.cat([end, x[:, MAX_TOKENS:]], 1))))
