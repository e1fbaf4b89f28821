"""`model.bind_squares`: a token for each piece on its square. B: batch, L: moves, S: slots."""

import chess
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.models.blocks import stack_blocks
from chessexp.models.squares.board import EMPTY, SQUARE_STATES, THEIRS, read_board
from chessexp.models.squares.move_head import pick
from chessexp.notation.moves import PROMOTIONS, square_pairs
from chessexp.notation.tokens import MAX_PIECES

_NEVER = -1e4  # a logit that gives no probability, and unlike -inf no NaN either


def _steps() -> Tensor:
    """Return (from, to): a number for each step of a queen or a knight, and 0 for any other."""
    numbers: dict[tuple[int, int], int] = {}
    table = [[0] * 64 for _ in chess.SQUARES]
    for origin, target in square_pairs():
        step = target // 8 - origin // 8, target % 8 - origin % 8
        table[origin][target] = numbers.setdefault(step, len(numbers) + 1)
    return torch.tensor(table)


class BoundPieceTransformer(nn.Module):
    """Reads the opponent's pieces, the mover's, then the state, with Black's board mirrored.

    A piece's own token says whether it moves, and where. In a causal model that token has not
    seen the later pieces, so it is read together with the state's, which has seen them all.
    """

    steps: Tensor

    def __init__(
        self, width: int, layers: int, heads: int, mlp_ratio: float, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        self.causal = causal
        self.blocks = stack_blocks(width, layers, heads, mlp_ratio, dropout)
        self.register_buffer("steps", _steps(), persistent=False)
        self.piece_embedding = nn.Embedding(SQUARE_STATES, width)
        self.square_embedding = nn.Embedding(64, width)
        self.line_embedding = nn.Embedding(16, width)  # files, then ranks
        self.state_embedding = nn.Linear(4 + 8, width)  # castling rights, en passant file
        self.norm = nn.RMSNorm(width, eps=1e-6)
        features = width * 3 // 2
        self.readout = nn.Linear(width, features)
        self.state_readout = nn.Linear(width, features, bias=False)
        self.origin = nn.Linear(features, 1, bias=False)
        self.sizes = [64, 1 + 64, len(PROMOTIONS)]  # the to-square, the step there, the promotion
        self.rest = nn.Linear(features, sum(self.sizes))
        for embedding in (self.piece_embedding, self.square_embedding, self.line_embedding):
            nn.init.normal_(embedding.weight, std=0.1)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return each slot's features (B, S, F), square and whether it is used, and the flip."""
        board = read_board(tokens)
        side = (board.pieces != EMPTY).long() * (1 + (board.pieces >= THEIRS).long())
        squares = (64 * side + torch.arange(64, device=side.device)).topk(MAX_PIECES).indices
        pieces = board.pieces.gather(1, squares)
        lines = self.line_embedding.weight
        places = self.square_embedding.weight + (lines[8:, None] + lines[:8]).flatten(0, 1)
        state = torch.cat([board.castling, board.en_passant[:, 40:48]], 1).float()
        x = self.piece_embedding(pieces) + F.embedding(squares, places)
        x = torch.cat([x, self.state_embedding(state)[:, None]], 1)

        used = pieces != EMPTY
        slots = torch.arange(MAX_PIECES + 1, device=side.device)
        visible = torch.cat([used, torch.ones_like(used[:, :1])], 1)[:, None, None]
        if self.causal:
            visible = visible & (slots[:, None] >= slots)
        for block in self.blocks:
            x = block(x, visible)
        x = self.norm(x)
        features = F.gelu(self.readout(x[:, :-1]) + self.state_readout(x[:, -1:]))
        return features, squares, used, board.flip

    def factor_logits(self, tokens: Tensor, origin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits of from (B, 1, 64), and of to and promotion given `origin` (B, L)."""
        features, squares, used, flip = self(tokens)
        real = torch.arange(64, device=flip.device) ^ flip  # (B, 64), and its own inverse
        moving = self.origin(features)[..., 0].float().masked_fill(~used, _NEVER)
        by_square = torch.full_like(real, _NEVER, dtype=torch.float).scatter(1, squares, moving)
        origin = origin ^ flip
        slot = (origin[..., None] == squares[:, None]).int().argmax(2)
        to_square, by_step, promotion = self.rest(pick(features, slot)).split(self.sizes, -1)
        target = to_square + by_step.gather(2, self.steps[origin])
        target = target.gather(2, real[:, None].expand_as(target))
        return by_square.gather(1, real)[:, None], target, promotion
