"""PUCT search of one position. A tree hands out leaves in batches for a network to evaluate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import chess

from chessexp.notation.arrays import Ratings
from chessexp.notation.clocks import Clocks
from chessexp.notation.moves import HISTORY
from chessexp.players.base import Policy
from chessexp.players.endings import (
    DRAW,
    MATE,
    mating_line,
    one_ply_earlier,
    plain_verdict,
    verdict,
)
from chessexp.players.material import balance_after_captures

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
    waiting: int = 0  # leaves below that the network has yet to evaluate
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
        return self.nodes >= nodes or self._root.verdict is not None

    def next_leaves(self, nodes: int, most: int = MAX_LEAVES) -> list[Leaf]:
        """Return positions for the network, on the way to `nodes`. Pass each one to `expand`."""
        leaves: list[Leaf] = []
        for _ in range(min(most, 1 + self.nodes // NODES_PER_LEAF, nodes - self.nodes)):
            if self._root.verdict is not None:
                break
            path = [self._root]
            while path[-1].children and path[-1].verdict is None:
                path.append(path[-1].most_promising())
            if path[-1].waiting and path[-1].verdict is None:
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
            node.waiting -= 1
        leaf.path[-1].children = sorted(leaf.replies, key=lambda reply: -reply.prior)
        loss, draw, win = forecast
        # A check is taken at face value, or a sacrifice would get no second visit to show its mate.
        plies = 0 if leaf.board.is_check() else CAPTURE_PLIES
        material = math.tanh(balance_after_captures(leaf.board, plies) / MATERIAL_SCALE)
        value = (1 - MATERIAL_SHARE) * (win - loss) + MATERIAL_SHARE * material
        leaf.path[-1].settle()
        self._back_up(leaf.path, -value, min(draw, 1 - abs(value)))

    def policy(self) -> Policy:
        """Return each move's share of the visits. A proven mate takes all; a proven loss none."""
        weights = self._root.weights()
        total = sum(weights)
        return {c.move: w / total for c, w in zip(self._root.children, weights, strict=True)}

    def variation(self, move: chess.Move) -> Variation:
        """Return the line expected after a move. An untried move has the position's value."""
        first = node = next(child for child in self._root.children if child.move == move)
        moves = [move]
        while node.children:
            weights = node.weights()
            node = node.children[weights.index(max(weights))]
            if not node.visits and node.verdict is None:
                break
            moves.append(node.move)
        if first.verdict is not None:
            if first.verdict == DRAW:
                return Variation(moves, 0.0, 1.0)
            moves = mating_line(self._board, moves)  # the tree ends where a solved ending begins
            return Variation(moves, first.value, 0.0, int(first.value) * ((len(moves) + 1) // 2))
        source, sign = (first, 1) if first.visits else (self._root, -1)
        return Variation(moves, sign * source.total / source.visits, source.draws / source.visits)

    def _visit(self, path: list[Node]) -> Leaf | None:
        """Return the path's end as a leaf, unless the rules settle it."""
        board, node, depth = self._board, path[-1], len(path) - 1
        self.deepest = max(self.deepest, depth)
        for step in path[1:]:
            board.push(step.move)
        leaf = None
        if depth and node.verdict is None:
            node.verdict = verdict(board)
        if node.verdict is None:
            moves = list(board.legal_moves) if depth else self._allowed
            replies = [Node(move, 0.0, plain_verdict(board, move)) for move in moves]
            if depth and (mates := [reply for reply in replies if reply.verdict == MATE]):
                node.children = mates
                node.settle()
            else:
                ratings = (self._ratings[depth % 2], self._ratings[1 - depth % 2])
                position = board.copy(stack=self._history)
                leaf = Leaf(position, ratings, self._clocks_at(depth), path, replies)
        for _ in range(depth):
            board.pop()
        if leaf is None:
            self._back_up(path, node.value, node.verdict == DRAW)
        else:
            for step in path:
                step.waiting += 1
        return leaf

    def _clocks_at(self, depth: int) -> Clocks | None:
        """Each move is taken to use up its increment, so that the clocks stand still."""
        clocks = self._clocks
        for _ in range(depth):
            clocks = clocks and clocks.after(clocks.increment_seconds or 0)
        return clocks

    def _back_up(self, path: list[Node], value: float, draw: float) -> None:
        is_settled = path[-1].verdict is not None
        for node in reversed(path):
            if is_settled and node is not path[-1]:
                is_settled = node.settle()
            node.visits += 1
            node.total += value
            node.draws += draw
            value = -value
