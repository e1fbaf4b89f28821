"""A network as a player, whichever backend runs it, with or without search."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any, Self

import chess
import numpy as np

from chessexp.errors import ChessexpError
from chessexp.notation.arrays import Arrays, Outcome, columns_in, move_indices
from chessexp.notation.clocks import CLOCK_COLUMNS
from chessexp.notation.columns import Values, check_column
from chessexp.notation.ratings import GameRatings, Ratings
from chessexp.players.backends import Backend
from chessexp.players.base import (
    BatchClocks,
    BatchRatings,
    Boards,
    Clocks,
    Player,
    Policy,
    playable_moves,
)
from chessexp.players.choosing import draw_at_level, draw_move, draw_pause, without_repetitions
from chessexp.players.endings import tablebase
from chessexp.players.forecast import Line, forecast
from chessexp.players.personal import Person
from chessexp.players.search import MAX_LEAVES, Leaf, Tree
from chessexp.players.settings import MAX_NODES, PlaySettings
from chessexp.players.strength import Level, Rung, elo_limits, level_for

_OUTCOMES = {None: Outcome.UNKNOWN, "win": Outcome.WIN, "draw": Outcome.DRAW, "loss": Outcome.LOSS}


def _uncalibrated() -> Sequence[Rung]:
    raise ChessexpError("This network has no elo. Save it, and run `chessexp calibrate` on it.")


class NetworkPlayer(Player):
    """Plays from a network's probabilities. Several threads may ask one player at once.

    `policy` is the network's own output or, with `nodes` above 1, each move's share of the
    search. The temperature and the repetition rule only affect which move is chosen from it.

    `network` is a `Backend`, or a torch module in eval mode. `options` change `settings`.
    `before_pass` is called before each pass of the network, and may raise to end a measurement.
    """

    has_policy = samples_moves = is_network = True

    def __init__(
        self,
        network: Any,
        name: str = "network",
        settings: PlaySettings = Player.settings,
        *,
        batch_size: int = 128,
        person: Person | None = None,
        strengths: Callable[[], Sequence[Rung]] = _uncalibrated,
        before_pass: Callable[[], None] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(network, Backend):
            from chessexp.players.torch_backend import TorchBackend

            network = TorchBackend(network)
        for column in network.columns:
            check_column(column)
        self.backend: Backend = network
        self.name, self.batch_size, self.needs_history = name, batch_size, network.needs_history
        self._person, self._strengths, self._before_pass = person, strengths, before_pass
        self._apply(settings.but(**options))

    def configured(self, settings: PlaySettings) -> Self:
        only_reseeded = settings.but(seed=self.settings.seed) == self.settings
        player = super().configured(settings)
        player._apply(settings, self.level if only_reseeded else None)
        return player

    def at_level(self, level: Level, seed: int | None = None) -> Self:
        """Return a player at that level, as `at_elo` would, without needing a table."""
        settings = self.settings.but(elo=None, play_for=None, **level._asdict())
        player = super().configured(settings if seed is None else settings.but(seed=seed))
        player._apply(player.settings, level)
        return player

    def _apply(self, settings: PlaySettings, level: Level | None = None) -> None:
        if level is None and settings.elo is not None:
            level = level_for(self._strengths(), settings.elo)
        self.settings, self.level = settings, level
        self._rating, self._temperature, self.nodes = level or (
            settings.rating,
            settings.temperature,
            settings.nodes,
        )
        if self.nodes > 1 and not self.can_search:
            raise ChessexpError(
                f"{self.name} has no outcome head, which a search needs. Leave out nodes, or use "
                "a model that forecasts the result, such as one of model=squares."
            )
        # Generators of its own, so that playing never disturbs training's random state, and
        # taking time over a move changes no move.
        self._rng = random.Random(settings.seed)
        self._pause_rng = random.Random(f"pause {settings.seed}")

    @property
    def network(self) -> Any:
        """The torch module. The player goes on with it, so that changes to it take effect."""
        in_torch = self.backend = self.backend.in_torch()
        return in_torch.network

    @property
    def person(self) -> Person | None:
        """Whom it imitates. None at an `elo`, since the calibration was of the network alone."""
        return None if self.level else self._person

    @cached_property
    def has_outcomes(self) -> bool:  # type: ignore[override]
        return self.backend.has_outcomes

    @cached_property
    def has_think_times(self) -> bool:  # type: ignore[override]
        return self.backend.has_think_times

    @cached_property
    def can_search(self) -> bool:  # type: ignore[override]
        return self.has_outcomes

    @cached_property
    def elo_range(self) -> tuple[int, int] | None:  # type: ignore[override]
        try:
            return elo_limits(self._strengths())
        except ChessexpError:  # asking for an elo tells the reason
            return None

    def moves(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[chess.Move]:
        policies = self.policies(boards, ratings, clocks)
        return [self.choose(board, policy) for board, policy in zip(boards, policies, strict=True)]

    def policies(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[Policy]:
        legal = [playable_moves(board) for board in boards]
        ratings, clocks = self._fill_defaults(boards, ratings, clocks)
        if self.nodes > 1:
            policies = list(self._searched(list(zip(boards, legal, ratings, clocks, strict=True))))
        else:
            rows: list[list[float]] = []
            outcome = _OUTCOMES[self.settings.play_for]
            for part, arrays in self._batches(boards, ratings, clocks, outcome):
                log_probs = self.backend.log_probs(arrays, move_indices(legal[part]))
                rows += self._probabilities(log_probs, arrays)
            policies = [dict(zip(*each, strict=False)) for each in zip(legal, rows, strict=True)]
        if person := self.person:
            return list(map(person.with_repertoire, boards, policies))
        return policies

    def outcomes(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[list[float]] | None:
        roots = list(map(Line, boards, *self._fill_defaults(boards, ratings, clocks), count()))
        return forecast(roots, self._evaluate_lines) if self.has_outcomes else None

    def head_outcomes(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[list[float]] | None:
        """Return `outcomes` by the outcome head alone: one pass, which follows no line."""
        rows: list[list[float]] = []
        for _, arrays in self._batches(boards, *self._fill_defaults(boards, ratings, clocks)):
            if (log_probs := self.backend.outcome_log_probs(arrays)) is None:
                return None
            rows += np.exp(log_probs).tolist()
        return rows

    def _evaluate_lines(self, lines: list[Line]) -> Iterator[tuple[Policy, list[float]]]:
        legal = [list(line.board.legal_moves) for line in lines]
        for moves, (shares, chances) in zip(legal, self._evaluate(lines, legal), strict=True):
            yield dict(zip(moves, shares, strict=False)), chances

    def _evaluate(
        self,
        positions: Sequence[Line | Leaf],
        moves: list[list[chess.Move]],
        play_for: str | None = None,
    ) -> Iterator[tuple[list[float], list[float]]]:
        """Yield the probabilities of each position's moves, and of a loss, a draw and a win."""
        boards = [each.board for each in positions]
        ratings, clocks = [each.ratings for each in positions], [each.clocks for each in positions]
        for part, arrays in self._batches(boards, ratings, clocks):
            indices = move_indices(moves[part])
            log_probs, outcomes = self.backend.moves_and_outcomes(arrays, indices)
            if play_for:
                wanted = np.full_like(arrays["outcome"], _OUTCOMES[play_for])
                log_probs = self.backend.log_probs(arrays | {"outcome": wanted}, indices)
            answers = (self._probabilities(each, arrays) for each in (log_probs, outcomes))
            yield from zip(*answers, strict=True)

    def think_times(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[list[float]] | None:
        rows: list[list[float]] = []
        for part, arrays in self._batches(boards, *self._fill_defaults(boards, ratings, clocks)):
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
        [known], _ = self._fill_defaults([board], [ratings], None)
        whole_game = self.needs_history or not set(self.backend.columns) <= set(CLOCK_COLUMNS)
        return Tree(board, allowed, known, clocks, whole_game=whole_game)

    def grow(self, trees: Sequence[Tree], nodes: int, most: int | None = None) -> None:
        """What one tree finds does not depend on the others."""
        most = most or MAX_LEAVES
        found = [(tree, leaf) for tree in trees for leaf in tree.next_leaves(nodes, most)]
        leaves = [leaf for _, leaf in found]
        moves = [[reply.move for reply in leaf.replies] for leaf in leaves]
        at_roots = not any(tree.nodes for tree, _ in found)
        answers = self._evaluate(leaves, moves, self.settings.play_for if at_roots else None)
        for (tree, leaf), (priors, chances) in zip(found, answers, strict=True):
            tree.expand(leaf, priors, chances)

    def choose(
        self, board: chess.Board, policy: Policy, clocks: Clocks | None = None
    ) -> chess.Move:
        """`policy` may hold only some of the legal moves."""
        if self.level:
            return draw_at_level(board, policy, self.level, self._rng)
        # A network alone would play its likeliest first move in every game, which nobody does.
        if self.person and (played := self.person.choices(board, policy)):
            return draw_move(played, 1, self._rng)
        if not self.settings.allow_repetition and self.nodes == 1:  # a search weighs draws itself
            policy = without_repetitions(board, policy)
        return draw_move(policy, self._temperature, self._rng)

    def think_seconds(self, board: chess.Board, clocks: Clocks | None = None) -> float | None:
        rows = self.think_times([board], clocks=[clocks])
        return None if rows is None else draw_pause(rows[0], clocks, self._pause_rng)

    def warm_up(self, threads: int | None = None) -> None:
        if threads:
            self.backend.use_threads(threads)
        if self.nodes == 1:
            self.policy(chess.Board())
        if self.nodes > 1 or self.level:
            tablebase(chess.QUEEN)
            tablebase(chess.ROOK)
        self.head_outcomes([chess.Board()])

    def describe(self) -> dict[str, Any]:
        about = {
            "name": self.name,
            "temperature": self._temperature,
            "seed": self.settings.seed,
            "rating": self._rating or (self.person and self.person.rating),
            "play_for": self.settings.play_for,
            "avoid_repetition": bool(self.level) or not self.settings.allow_repetition,
        }
        if self.nodes > 1:
            about["nodes"] = self.nodes
        if self.level:
            about["elo"] = self.settings.elo
        if self.person:
            about["person"] = self.person.name
        return about

    def _searched(self, roots: list[tuple[Any, ...]]) -> Iterator[Policy]:
        side_by_side = max(1, min(self.batch_size, MAX_NODES // self.nodes))  # bounds the memory
        for start in range(0, len(roots), side_by_side):
            trees = [self.tree(*root) for root in roots[start : start + side_by_side]]
            while growing := [tree for tree in trees if not tree.is_done(self.nodes)]:
                self.grow(growing, self.nodes)
            yield from (tree.policy() for tree in trees)

    def _fill_defaults(
        self, boards: Boards, ratings: BatchRatings, clocks: BatchClocks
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
        return [self._ratings_to_imitate(pair) for pair in ratings], clocks

    def _ratings_to_imitate(self, given: Ratings) -> Ratings:
        """An `elo` sets the ratings, and a `rating` replaces a game's own. Else they fill gaps."""
        if self._rating and (self.settings.elo or isinstance(given, GameRatings)):
            return self._rating, self._rating
        usual = self._rating or (self.person.rating if self.person else None)
        return given[0] or usual, given[1] or usual

    def _batches(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings],
        clocks: Sequence[Clocks | None],
        outcome: Outcome = Outcome.UNKNOWN,
    ) -> Iterator[tuple[slice, Arrays]]:
        size = min(self.batch_size, self.backend.largest_batch)
        for start in range(0, len(boards), size):
            if self._before_pass:
                self._before_pass()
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
