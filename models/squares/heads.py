"""From square features to move scores and think times.

B: batch, L: moves, K: bins of `THINK_BINS`.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.models.blocks import is_compiling_step, squared_relu
from chessexp.models.squares.board import (
    EMPTY,
    PAWN,
    SQUARE_STATES,
    Attacks,
    MoverBoard,
    Rules,
    one_hot,
)
from chessexp.notation.think_times import THINK_EDGES

_UNCERTAINTY_FEATURES = 3  # the policy's entropy, its top probability, and the number of moves


def pick(rows: Tensor, index: Tensor) -> Tensor:
    """Return rows (B, 64, ...) at index (B, L), as (B, L, ...)."""
    if is_compiling_step() and rows.dtype == torch.bfloat16:
        return one_hot(index, rows.size(1)).bfloat16() @ rows  # its gradient needs no scatter
    return rows.gather(1, index[..., None].expand(-1, -1, rows.size(2)))


class PairHead(nn.Module):
    """Scores every pair of squares as the product of a from-vector and a to-vector."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.vectors = nn.Linear(width, 2 * (width // 2), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        origins, targets = self.vectors(x).chunk(2, -1)
        return (origins @ targets.mT / math.sqrt(origins.size(-1))).flatten(1)  # (B, 4096)


class MoveInspector(nn.Module):
    """Corrects a move's score from its two squares and what the piece would attack on arrival."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squares = nn.Linear(width, 2 * width + width // 2, bias=False)
        self.sizes = [width, width, width // 2]
        self.arrival = nn.Linear(width // 2 + SQUARE_STATES, width)
        self.score = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.score.weight)

    def forward(
        self,
        x: Tensor,
        origin: Tensor,
        target: Tensor,
        board: MoverBoard,
        attacks: Attacks,
        rules: Rules,
    ) -> Tensor:
        as_origin, as_target, as_attacked = self.squares(x).split(self.sizes, -1)
        reach = rules.reach[board.pieces.gather(1, origin), target]  # (B, L, 64)
        # The square that the piece leaves no longer blocks its line.
        vacated = rules.between.view(64, 64, 64)[origin, target]
        attacked = (reach & (pick(attacks.blockers, target) == vacated)).to(as_attacked.dtype)
        seen = torch.cat([0.3 * as_attacked, one_hot(board.pieces, SQUARE_STATES)], -1)
        seen = seen * torch.where(board.pieces == EMPTY, 0.3, 1.0)[..., None]
        hidden = pick(as_origin, origin) + pick(as_target, target) + self.arrival(attacked @ seen)
        return self.score(squared_relu(hidden))[..., 0]


class PromotionHead(nn.Module):
    """Gives P(piece | from, to), which is certain to be "none" unless a pawn reaches the end."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.piece = nn.Linear(width, 4)
        nn.init.zeros_(self.piece.weight)
        with torch.no_grad():  # promotions are too rare for a short run to learn that queens lead
            self.piece.bias.copy_(torch.tensor([3.0, 0.0, 0.0, 0.0]))

    def forward(self, x: Tensor, origin: Tensor, target: Tensor, board: MoverBoard) -> Tensor:
        """Return (B, L, 5) log-probabilities in the order of `PROMOTIONS`."""
        per_square = self.piece(x[:, 48:]).float()  # the last two ranks
        logits = pick(per_square, origin % 16) + pick(per_square, target % 16)
        promotes = (board.pieces.gather(1, origin) == PAWN) & (target >= 56)
        promoting = F.pad(logits.log_softmax(-1), (1, 0), value=-math.inf)
        ordinary = F.pad(torch.zeros_like(logits[..., :1]), (0, 4), value=-math.inf)
        return torch.where(promotes[..., None], promoting, ordinary)


class ThinkHead(nn.Module):
    """A discrete hazard model: each bin's chance that a player who is still thinking moves in it.

    A long think is then a product of many probabilities, so a rare one cannot swamp the mean.
    """

    edges: Tensor

    def __init__(self, width: int, clock_features: int) -> None:
        super().__init__()
        self.register_buffer("edges", torch.tensor(THINK_EDGES), persistent=False)
        self.hidden = nn.Linear(width + _UNCERTAINTY_FEATURES + clock_features, width)
        self.haste = nn.Linear(width, 1 + len(THINK_EDGES))  # hazard logits: shared, then per bin
        nn.init.zeros_(
            self.hidden.weight[:, width + _UNCERTAINTY_FEATURES :]
        )  # no effect until it is trained
        nn.init.zeros_(self.haste.weight)
        nn.init.constant_(self.haste.bias, -0.6)

    def forward(self, features: Tensor, move_log_probs: Tensor, clocks: Tensor | None) -> Tensor:
        """Return (B, K) log-probabilities. `move_log_probs` (B, L) tell how hard the choice is."""
        probs = move_log_probs.detach().exp()
        entropy = -(probs * move_log_probs.detach().clamp(min=-30)).sum(1)
        choices = (move_log_probs > -torch.inf).sum(1).float().log()
        uncertainty = torch.stack([2 * entropy - 4, 4 * probs.amax(1) - 1, choices - 3], 1)
        seen = [features.mean(1), uncertainty, *([] if clocks is None else [clocks])]
        haste = self.haste(F.gelu(self.hidden(torch.cat(seen, 1)))).float()
        logits = haste[:, :1] + haste[:, 1:]
        return F.pad(F.logsigmoid(logits), (0, 1)) + F.pad(F.logsigmoid(-logits).cumsum(1), (1, 0))

    def loss(self, log_probs: Tensor, seconds: Tensor) -> Tensor:
        """Return the mean over the batch, to which a row with an unknown time adds nothing."""
        bins = (seconds[:, None] >= self.edges).sum(1, keepdim=True)
        return -(log_probs.gather(1, bins)[:, 0] * ~seconds.isnan()).mean()
