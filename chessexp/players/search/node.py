"""One move in the tree, and the choice of which to look at next (PUCT)."""

import math
from dataclasses import dataclass, field

import chess

from chessexp.players.search.verdicts import DRAW, one_ply_earlier

EXPLORATION = 1.0
UNTRIED_PENALTY = 0.1  # an untried move starts this far below the position's own value


@dataclass(slots=True, eq=False)
class Node:
    """Values run from -1 to 1. They and the verdict are for the side that made `move`."""

    move: chess.Move
    prior: float
    verdict: int | None = None
    visits: int = 0
    total: float = 0.0
    draws: float = 0.0
    waiting: int = 0  # leaves below that the network has yet to judge
    children: list["Node"] = field(default_factory=list)  # the likeliest first

    @property
    def value(self) -> float:
        if self.verdict is None:
            return self.total / self.visits
        return (self.verdict > 0) - (self.verdict < 0)

    def most_promising(self) -> "Node":
        """Return the child to visit. A waiting leaf counts as a loss, so that a batch spreads."""
        own = -self.value
        scale = EXPLORATION * math.sqrt(self.visits + self.waiting)
        best, best_score, has_untried = self.children[0], -math.inf, False
        for child in self.children:
            tries = child.visits + child.waiting
            if child.verdict == DRAW:  # nothing is left to learn, so it draws no visits when ahead
                score = 0.0 if own > 0 else scale * child.prior / (1 + tries)
            elif child.verdict is not None or (has_untried and not tries):
                continue
            elif tries:
                score = (child.total - child.waiting) / tries + scale * child.prior / (1 + tries)
            else:
                score, has_untried = own - UNTRIED_PENALTY + scale * child.prior, True
            if score > best_score:
                best, best_score = child, score
        return best

    def settle(self) -> bool:
        """Take a verdict from the children, if one of them wins or all have one."""
        known = [child.verdict for child in self.children if child.verdict is not None]
        if known and (max(known) > DRAW or len(known) == len(self.children)):
            self.verdict = one_ply_earlier(max(known))
        return self.verdict is not None

    def weights(self) -> list[float]:
        """Return how much each child deserves to be played: its visits, where nothing is proven."""
        if self.verdict is not None:
            best = max(child.verdict for child in self.children if child.verdict is not None)
            return [(child.verdict == best) * (child.prior + 1e-12) for child in self.children]
        is_ahead = -self.value > 2 * UNTRIED_PENALTY
        wanted = (None,) if is_ahead else (None, DRAW)
        return [(c.verdict in wanted) * (c.visits + c.prior + 1e-12) for c in self.children]
