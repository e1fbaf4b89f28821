"""A network as a player, whichever backend runs it: one look a move, or a search."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import chess
import numpy as np

from chessexp.errors import ChessexpError
from chessexp.notation.arrays import Arrays, Outcome, Ratings, columns_in, move_indices
from chessexp.notation.clocks import CLOCK_COLUMNS
from chessexp.notation.columns import Values, check_column
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.backends.backend import Backend
from chessexp.players.backends.opening import usable_device as usable_device
from chessexp.players.base import Clocks, Player, Policy, playable_moves, telling
from chessexp.players.choosing import PLAUSIBLE_SHARE as PLAUSIBLE_SHARE
from chessexp.players.choosing import draw_move, draw_pause, without_repetitions
from chessexp.players.search.tree import MAX_LEAVES, Tree
from chessexp.players.specs import MAX_NODES
from chessexp.players.strength.table import Rung, level_for

_OUTCOMES = {None: Outcome.UNKNOWN, "win": Outcome.WIN, "draw": Outcome.DRAW, "loss": Outcome.LOSS}


def _uncalibrated() -> Sequence[Rung]:
    raise ChessexpError("This network has no elo. Save it, and run `chessexp calibrate` on it.")


class NetworkPlayer(Player):
    """Plays from a network's probabilities. The network must be in eval mode.

    `policy` is the network's own opinion. `temperature` (0 plays the top move) and
    `avoid_repetition` only affect which move is chosen from it. `rating` stands in for both
    players' ratings wherever a call gives none; `play_for` is "win", "draw", "loss" or None.

    With `nodes` above 1 the player searches, and `policy` is each move's share of the search.
    `network` is a torch module or a `Backend`. Several threads may ask one player at once.
    """

    has_policy = True
    backend: Backend
    elo: int | None = None  # see `at_elo`

    def __init__(
        self,
        network: Any,
        name: str = "network",
        *,
        temperature: float = 0.0,
        seed: int = 0,
        rating: int | None = None,
        play_for: str | None = None,
        avoid_repetition: bool = True,
        batch_size: int = 128,
        nodes: int = 1,
        strengths: Callable[[], Sequence[Rung]] = _uncalibrated,
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise ChessexpError(f"The temperature is {temperature}. Use 0 or more, such as 1.")
        if rating is not None and not 0 < rating <= MAX_RATING:
            raise ChessexpError(f"The rating is {rating}. Use one from 1 to {MAX_RATING}.")
        if play_for not in _OUTCOMES:
            raise ChessexpError(f"Cannot play for {play_for!r}. Use win, draw or loss.")
        self.name = name
        self.network = network
        self.temperature = temperature
        self.rating = rating
        self.play_for = play_for
        self.avoid_repetition = avoid_repetition
        self.batch_size = batch_size
        self.nodes = nodes
        self.strengths = strengths
        self.reseed(seed)

    @property
    def network(self) -> Any:
        """The torch module. The player goes on with it, so that changes to it take effect."""
        in_torch = self.backend = self.backend.in_torch()
        return in_torch.network

    @network.setter
    def network(self, network: Any) -> None:
        if not isinstance(network, Backend):
            from chessexp.players.backends.torch_backend import TorchBackend

            network = TorchBackend(network)
        for column in network.columns:
            check_column(column)
        self.backend = network
        self.needs_history = network.needs_history

    @property
    def nodes(self) -> int:
        return self._nodes

    @nodes.setter
    def nodes(self, nodes: int) -> None:
        if not 1 <= nodes <= MAX_NODES:
            raise ChessexpError(f"Cannot search {nodes} nodes. Use 1 to {MAX_NODES}.")
        if nodes > 1 and self.outcomes([chess.Board()]) is None:
            raise ChessexpError(
                f"{self.name} has no outcome head, which a search needs. Leave out nodes, or use "
                "a model that forecasts the result, such as one of model=squares."
            )
        self._nodes = nodes

    def reseed(self, seed: int) -> None:
        # A generator of its own, so that playing never disturbs training's random state.
        self.seed, self._rng = seed, random.Random(seed)
        self._pause_rng = random.Random(f"pause {seed}")

    def moves(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[chess.Move]:
        policies = telling(self.policies, clocks)(boards, ratings)
        return [self.choose(board, policy) for board, policy in zip(boards, policies, strict=True)]

    def policies(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[Policy]:
        legal = [playable_moves(board) for board in boards]
        ratings, clocks = self._told(boards, ratings, clocks)
        if self.nodes > 1:
            return list(self._searched(list(zip(boards, legal, ratings, clocks, strict=True))))
        rows: list[list[float]] = []
        for part, arrays in self._batches(boards, ratings, clocks, _OUTCOMES[self.play_for]):
            log_probs = self.backend.log_probs(arrays, move_indices(legal[part]))
            rows += self._probabilities(log_probs, arrays)
        return [dict(zip(moves, row, strict=False)) for moves, row in zip(legal, rows, strict=True)]

    def outcomes(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[list[float]] | None:
        """Return each mover's chances of a loss, a draw and a win; None without such a head."""
        rows: list[list[float]] = []
        for _, arrays in self._batches(boards, *self._told(boards, ratings, clocks)):
            if (log_probs := self.backend.outcome_log_probs(arrays)) is None:
                return None
            rows += np.exp(log_probs).tolist()
        return rows

    def think_times(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[list[float]] | None:
        rows: list[list[float]] = []
        for part, arrays in self._batches(boards, *self._told(boards, ratings, clocks)):
            legal_moves = move_indices([playable_moves(board) for board in boards[part]])
            if (log_probs := self.backend.think_log_probs(arrays, legal_moves)) is None:
                return None
            rows += self._probabilities(log_probs, arrays)
        return rows

    def tree(
        self,
        board: chess.Board,
        allowed: Sequence[chess.Move],
        ratings: Ratings = (None, None),
        clocks: Clocks | None = None,
    ) -> Tree:
        """Return a search that has not begun, for a caller that decides when it ends."""
        [known], _ = self._told([board], [ratings], None)
        whole_game = self.needs_history or not set(self.backend.columns) <= set(CLOCK_COLUMNS)
        return Tree(board, allowed, known, clocks, whole_game=whole_game)

    def grow(self, trees: Sequence[Tree], nodes: int, most: int = MAX_LEAVES) -> None:
        """Add a batch of leaves to each tree. What one finds does not depend on the others."""
        found = [(tree, leaf) for tree in trees for leaf in tree.next_leaves(nodes, most)]
        told = [[leaf[field] for _, leaf in found] for field in range(3)]
        for part, arrays in self._batches(*told):  # type: ignore[arg-type]
            moves = move_indices([[each.move for each in leaf.replies] for _, leaf in found[part]])
            log_probs, outcomes = self.backend.moves_and_outcomes(arrays, moves)
            if self.play_for and not found[part.start][0].nodes:  # a wish for the first move only
                wish = np.full_like(arrays["outcome"], _OUTCOMES[self.play_for])
                log_probs = self.backend.log_probs(arrays | {"outcome": wish}, moves)
            answers = (self._probabilities(each, arrays) for each in (log_probs, outcomes))
            for (tree, leaf), priors, forecast in zip(found[part], *answers, strict=True):
                tree.judge(leaf, priors, forecast)

    def choose(self, board: chess.Board, policy: Policy) -> chess.Move:
        """Return the move played from `policy`, which may hold only some of the legal moves."""
        if self.avoid_repetition and self.nodes == 1:  # a search has weighed the draw itself
            policy = without_repetitions(board, policy)
        return draw_move(policy, self.temperature, self._rng)

    def think_seconds(self, board: chess.Board, clocks: Clocks | None = None) -> float | None:
        """Return a person's time over this move, safe for the clock; None without such a head."""
        rows = self.think_times([board], clocks=[clocks])
        # Not the moves' generator, so that taking time changes no move.
        return None if rows is None else draw_pause(rows[0], clocks, self._pause_rng)

    @property
    def has_strengths(self) -> bool:
        try:
            return bool(self.strengths())
        except ChessexpError:
            return False

    def at_elo(self, elo: int | None) -> "NetworkPlayer":
        """Return a player of that strength which shares this network; for None, a plain one."""
        from chessexp.players.strength.player import LevelPlayer

        if elo is None:
            return NetworkPlayer(self.backend, self.name, seed=self.seed, strengths=self.strengths)
        return LevelPlayer(self, level_for(self.strengths(), elo), elo)

    def describe(self) -> dict[str, Any]:
        settings = ("name", "temperature", "seed", "rating", "play_for", "avoid_repetition")
        searching = {"nodes": self.nodes} if self.nodes > 1 else {}
        return {setting: getattr(self, setting) for setting in settings} | searching

    def _searched(self, roots: list[tuple[Any, ...]]) -> Iterator[Policy]:
        side_by_side = max(1, min(self.batch_size, MAX_NODES // self.nodes))  # bounds the memory
        for start in range(0, len(roots), side_by_side):
            trees = [self.tree(*root) for root in roots[start : start + side_by_side]]
            while growing := [tree for tree in trees if not tree.is_done(self.nodes)]:
                self.grow(growing, self.nodes)
            yield from (tree.policy() for tree in trees)

    def _told(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None,
        clocks: Sequence[Clocks | None] | None,
    ) -> tuple[Sequence[Ratings], Sequence[Clocks | None]]:
        if ratings is None:
            ratings = [(None, None)] * len(boards)
        if clocks is None:
            clocks = [None] * len(boards)
        for what, given in (("pairs of ratings", ratings), ("clocks", clocks)):
            if len(given) != len(boards):
                raise ChessexpError(
                    f"Got {len(given)} {what} for {len(boards)} boards. Give one a board."
                )
        return [(own or self.rating, other or self.rating) for own, other in ratings], clocks

    def _batches(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings],
        clocks: Sequence[Clocks | None],
        outcome: Outcome = Outcome.UNKNOWN,
    ) -> Iterator[tuple[slice, Arrays]]:
        size = min(self.batch_size, self.backend.largest_batch)
        for start in range(0, len(boards), size):
            part = slice(start, start + size)
            yield part, self.backend.encode(boards[part], ratings[part], outcome, clocks[part])

    def _probabilities(self, log_probs: Values | None, arrays: Arrays) -> list[list[float]]:
        scores = np.asarray(log_probs, np.float64)
        with np.errstate(invalid="ignore"):
            weights = np.exp(scores - scores.max(1, keepdims=True))
        if np.isnan(weights).any():
            raise ChessexpError(
                f"{self.name} gives probabilities that are not numbers, so its weights are "
                "damaged or diverged. Use another model, or train with a lower learning rate."
                + _unknown_inputs(arrays)
            )
        return (weights / weights.sum(1, keepdims=True)).tolist()


def _unknown_inputs(arrays: Arrays) -> str:
    names = [column for column, name in columns_in(arrays).items() if np.isnan(arrays[name]).any()]
    remedy = "give the clocks and ratings, or let the network apply nan_to_num"
    return f" Or the cause is that {', '.join(names)} is unknown here: {remedy}." if names else ""
