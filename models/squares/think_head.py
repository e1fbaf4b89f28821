"""How long a person would think. B: batch, L: moves, K: bins of `THINK_BINS`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.notation.think_times import THINK_EDGES

_DOUBTS = 3


class ThinkHead(nn.Module):
    """Gives each bin the chance that one who is still thinking moves within it.

    A long think is then a product of many chances, so a rare one cannot swamp the mean.
    """

    edges: Tensor

    def __init__(self, width: int, clock_features: int) -> None:
        super().__init__()
        self.register_buffer("edges", torch.tensor(THINK_EDGES), persistent=False)
        self.hidden = nn.Linear(width + _DOUBTS + clock_features, width)
        self.haste = nn.Linear(width, 1 + len(THINK_EDGES))  # in all bins, then in each
        nn.init.zeros_(self.hidden.weight[:, width + _DOUBTS :])  # no effect until it is trained
        nn.init.zeros_(self.haste.weight)
        nn.init.constant_(self.haste.bias, -0.6)

    def forward(self, features: Tensor, move_log_probs: Tensor, clocks: Tensor | None) -> Tensor:
        """Return (B, K) log-probabilities. `move_log_probs` (B, L) tell how hard the choice is."""
        chances = move_log_probs.detach().exp()
        entropy = -(chances * move_log_probs.detach().clamp(min=-30)).sum(1)
        choices = (move_log_probs > -torch.inf).sum(1).float().log()
        doubts = torch.stack([2 * entropy - 4, 4 * chances.amax(1) - 1, choices - 3], 1)
        seen = [features.mean(1), doubts, *([] if clocks is None else [clocks])]
        haste = self.haste(F.gelu(self.hidden(torch.cat(seen, 1)))).float()
        logits = haste[:, :1] + haste[:, 1:]
        return F.pad(F.logsigmoid(logits), (0, 1)) + F.pad(F.logsigmoid(-logits).cumsum(1), (1, 0))

    def loss(self, log_probs: Tensor, seconds: Tensor) -> Tensor:
        """Return the mean over the batch, to which a row with an unknown time adds nothing."""
        bins = (seconds[:, None] >= self.edges).sum(1, keepdim=True)
        return -(log_probs.gather(1, bins)[:, 0] * ~seconds.isnan()).mean()
