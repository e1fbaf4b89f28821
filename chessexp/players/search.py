"""PUCT search of one position. A tree hands out leaves in batches for a network to evaluate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import chess

from chessexp.notation.clocks import Clocks
from chessexp.notation.moves import HISTORY
from chessexp.notation.ratings import Ratings
from chessexp.players.base import Policy
from chessexp.players.endings import (
    DRAW,
    MATE,
    exact_score,
    mating_line,
    one_ply_earlier,
    quick_score,
)
from chessexp.players.material import balance_after_captures

C_PUCT = 1.0
FPU_REDUCTION = (
    0.1  # first-play urgency: an unvisited move starts this far below its parent's value
)


@dataclass(slots=True, eq=False)
class Node:
    """Values run from -1 to 1. They and `proven` are for the side that made `move`."""

    move: chess.Move
    prior: float
    proven: int | None = None  # the exact score, as in `endings`
    visits: int = 0
    total: float = 0.0
    draws: float = 0.0
    pending: int = 0  # leaves below that the network has yet to evaluate
    children: list["Node"] = field(default_factory=list)  # the likeliest first

    @property
    def value(self) -> float:
        if self.proven is None:
            return self.total / self.visits
        return (self.proven > 0) - (self.proven < 0)

    def select_child(self) -> "Node":
        """Return the child to visit. A pending leaf is a virtual loss, so that a batch spreads."""
        own = -self.value
        scale = C_PUCT * math.sqrt(self.visits + self.pending)
        best, best_score, has_unvisited = self.children[0], -math.inf, False
        for child in self.children:
            tries = child.visits + child.pending
            if child.proven == DRAW:  # nothing is left to learn, so it draws no visits when ahead
                score = 0.0 if own > 0 else scale * child.prior / (1 + tries)
            elif child.proven is not None or (has_unvisited and not tries):
                continue
            elif tries:
                score = (child.total - child.pending) / tries + scale * child.prior / (1 + tries)
            else:
                score, has_unvisited = own - FPU_REDUCTION + scale * child.prior, True
            if score > best_score:
                best, best_score = child, score
        return best

    def prove(self) -> bool:
        """Prove the node from its children, if one of them wins or all are proven (MCTS-Solver)."""
        known = [child.proven for child in self.children if child.proven is not None]
        if known and (max(known) > DRAW or len(known) == len(self.children)):
            self.proven = one_ply_earlier(max(known))
        return self.proven is not None

    def weights(self) -> list[float]:
        """Return how much each child deserves to be played: its visits, where nothing is proven."""
        if self.proven is not None:
            best = max(child.proven for child in self.children if child.proven is not None)
            return [(child.proven == best) * (child.prior + 1e-12) for child in self.children]
        is_ahead = -self.value > 2 * FPU_REDUCTION
        wanted = (None,) if is_ahead else (None, DRAW)
        return [(c.proven in wanted) * (c.visits + c.prior + 1e-12) for c in self.children]


MAX_LEAVES = 16  # in one batch
NODES_PER_LEAF = 16  # a small tree has few promising lines, so its batches are small
# People's games rarely show a piece left hanging, so a forecast alone undervalues one.
MATERIAL_SHARE, MATERIAL_SCALE = 0.5, 5
CAPTURE_PLIES = 2  # material is counted after a capture and the recapture
PRIOR_TEMPERATURE = 1.5  # the winning move is often one that few people find


class Leaf(NamedTuple):
    board: chess.Board
    ratings: Ratings
    clocks: Clocks | None
    path: list[Node]  # from the root
    replies: list[Node]


class Variation(NamedTuple):
    moves: list[chess.Move]
    value: float  # for the mover, from -1 to 1
    draw_chance: float
    moves_to_mate: int = 0  # if that is proven; negative if the mover is mated


class Tree:
    """`nodes` counts the positions evaluated, by the network or by the rules, the root included.

    Only `allowed` moves are tried at the root. With `whole_game`, leaves keep all their history.
    """

    def __init__(
        self,
        board: chess.Board,
        allowed: Sequence[chess.Move],
        ratings: Ratings,
        clocks: Clocks | None,
        *,
        whole_game: bool,
    ) -> None:
        self._board = board.copy(stack=whole_game or max(board.halfmove_clock, HISTORY))
        self._allowed, self._ratings, self._clocks = allowed, ratings, clocks
        self._history = whole_game or HISTORY
        self._root = Node(chess.Move.null(), 1.0)
        self.deepest = 0  # plies

    @property
    def nodes(self) -> int:
        return self._root.visits

    def is_done(self, nodes: int) -> bool:
        return self.nodes >= nodes or self._root.proven is not None

    def next_leaves(self, nodes: int, most: int = MAX_LEAVES) -> list[Leaf]:
        """Return positions for the network, on the way to `nodes`. Pass each one to `expand`."""
        leaves: list[Leaf] = []
        for _ in range(min(most, 1 + self.nodes // NODES_PER_LEAF, nodes - self.nodes)):
            if self._root.proven is not None:
                break
            path = [self._root]
            while path[-1].children and path[-1].proven is None:
                path.append(path[-1].select_child())
            if path[-1].pending and path[-1].proven is None:
                break
            if leaf := self._visit(path):
                leaves.append(leaf)
        return leaves

    def expand(self, leaf: Leaf, priors: Sequence[float], forecast: Sequence[float]) -> None:
        """Take the network's probabilities of the leaf's replies, and of loss, draw and win."""
        softened = [prior ** (1 / PRIOR_TEMPERATURE) for prior in priors]
        total = sum(softened)
        for reply, prior in zip(leaf.replies, softened, strict=False):
            reply.prior = prior / total
        for node in leaf.path:
            node.pending -= 1
        leaf.path[-1].children = sorted(leaf.replies, key=lambda reply: -reply.prior)
        loss, draw, win = forecast
        # No quiescence search in check, or a sacrifice would get no second visit to show its mate.
        plies = 0 if leaf.board.is_check() else CAPTURE_PLIES
        material = math.tanh(balance_after_captures(leaf.board, plies) / MATERIAL_SCALE)
        value = (1 - MATERIAL_SHARE) * (win - loss) + MATERIAL_SHARE * material
        leaf.path[-1].prove()
        self._back_up(leaf.path, -value, min(draw, 1 - abs(value)))

    def policy(self) -> Policy:
        """Return each move's share of the visits. A proven mate takes all; a proven loss none."""
        weights = self._root.weights()
        total = sum(weights)
        return {c.move: w / total for c, w in zip(self._root.children, weights, strict=True)}

    def variation(self, move: chess.Move) -> Variation:
        """Return the line expected after a move. An unvisited move has the position's value."""
        first = node = next(child for child in self._root.children if child.move == move)
        moves = [move]
        while node.children:
            weights = node.weights()
            node = node.children[weights.index(max(weights))]
            if not node.visits and node.proven is None:
                break
            moves.append(node.move)
        if first.proven is not None:
            if first.proven == DRAW:
                return Variation(moves, 0.0, 1.0)
            moves = mating_line(self._board, moves)  # the tree ends where a solved ending begins
            return Variation(moves, first.value, 0.0, int(first.value) * ((len(moves) + 1) // 2))
        source, sign = (first, 1) if first.visits else (self._root, -1)
        return Variation(moves, sign * source.total / source.visits, source.draws / source.visits)

    def _visit(self, path: list[Node]) -> Leaf | None:
        """Return the path's end as a leaf, unless it has an exact score."""
        board, node, depth = self._board, path[-1], len(path) - 1
        self.deepest = max(self.deepest, depth)
        for step in path[1:]:
            board.push(step.move)
        leaf = None
        if depth and node.proven is None:
            node.proven = exact_score(board)
        if node.proven is None:
            moves = list(board.legal_moves) if depth else self._allowed
            replies = [Node(move, 0.0, quick_score(board, move)) for move in moves]
            if depth and (mates := [reply for reply in replies if reply.proven == MATE]):
                node.children = mates
                node.prove()
            else:
                ratings = (self._ratings[depth % 2], self._ratings[1 - depth % 2])
                position = board.copy(stack=self._history)
                leaf = Leaf(position, ratings, self._clocks_at(depth), path, replies)
        for _ in range(depth):
            board.pop()
        if leaf is None:
            self._back_up(path, node.value, node.proven == DRAW)
        else:
            for step in path:
                step.pending += 1
        return leaf

    def _clocks_at(self, depth: int) -> Clocks | None:
        clocks = self._clocks
        for _ in range(depth):
            clocks = clocks and clocks.standing_still()
        return clocks

    def _back_up(self, path: list[Node], value: float, draw: float) -> None:
        is_proven = path[-1].proven is not None
        for node in reversed(path):
            if is_proven and node is not path[-1]:
                is_proven = node.prove()
            node.visits += 1
            node.total += value
            node.draws += draw
            value = -value
