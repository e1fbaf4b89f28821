"""A network as a player: one forward pass a move, and no search."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import chess
import torch
from torch import nn

from chessexp.errors import ChessexpError, one_line
from chessexp.models.network_columns import input_columns
from chessexp.notation.batches import (
    Positions,
    Ratings,
    encode_move_lists,
    encode_positions,
    positions_on,
)
from chessexp.notation.columns.rows import check_column
from chessexp.notation.outcomes import Outcome
from chessexp.notation.ratings import MAX_RATING
from chessexp.players.base import Clocks, Player, Policy, playable_moves, telling
from chessexp.players.material import material_balance

# A repetition is kept when every other move is this much less likely, since the alternative to
# a perpetual check is often a mate.
PLAUSIBLE_SHARE = 0.01
_OUTCOMES = {None: Outcome.UNKNOWN, "win": Outcome.WIN, "draw": Outcome.DRAW, "loss": Outcome.LOSS}


class NetworkPlayer(Player):
    """Plays from a network's probabilities. The network must be in eval mode.

    `policy` is always the network's own opinion. `temperature` (0 plays the top move) and
    `avoid_repetition` only affect which move is chosen from it. `rating` stands in for both
    players' ratings wherever a call gives none; `play_for` is "win", "draw", "loss" or None.
    """

    has_policy = True

    def __init__(
        self,
        network: nn.Module,
        name: str = "network",
        *,
        temperature: float = 0.0,
        seed: int = 0,
        rating: int | None = None,
        play_for: str | None = None,
        avoid_repetition: bool = True,
        batch_size: int = 128,
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise ChessexpError(f"The temperature is {temperature}. Use 0 or more, such as 1.")
        if rating is not None and not 0 < rating <= MAX_RATING:
            raise ChessexpError(f"The rating is {rating}. Use one from 1 to {MAX_RATING}.")
        if play_for not in _OUTCOMES:
            raise ChessexpError(f"Cannot play for {play_for!r}. Use win, draw or loss.")
        for column in input_columns(network):
            check_column(column)
        self.network: Any = network
        self.name = name
        self.temperature = temperature
        self.rating = rating
        self.play_for = play_for
        self.avoid_repetition = avoid_repetition
        self.batch_size = batch_size
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        # A generator of its own, so that playing never disturbs training's random state.
        self.seed, self._rng = seed, random.Random(seed)

    def moves(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[chess.Move]:
        policies = telling(self.policies, clocks)(boards, ratings)
        return [self.choose(board, policy) for board, policy in zip(boards, policies, strict=True)]

    @torch.no_grad()
    def policies(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[Policy]:
        legal = [playable_moves(board) for board in boards]
        rows: list[list[float]] = []
        for part, positions in self._batches(boards, ratings, clocks, _OUTCOMES[self.play_for]):
            legal_moves = encode_move_lists(legal[part]).to(positions.tokens.device)
            log_probs = self.network.log_probs(positions, legal_moves)
            if (shape := tuple(getattr(log_probs, "shape", ()))) != legal_moves.shape:
                raise ChessexpError(
                    f"{type(self.network).__name__}.log_probs gave the shape {shape} in "
                    f"{self.name}. Make it that of legal_moves, {tuple(legal_moves.shape)}."
                )
            probabilities = log_probs.cpu().double().softmax(1)
            if probabilities.isnan().any():
                raise ChessexpError(
                    f"{self.name} gives probabilities that are not numbers, so its weights are "
                    "damaged or diverged. Use another model, or train with a lower learning rate."
                    + _unknown_inputs(positions)
                )
            rows += probabilities.tolist()
        return [dict(zip(moves, row, strict=False)) for moves, row in zip(legal, rows, strict=True)]

    @torch.no_grad()
    def outcomes(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None = None,
        clocks: Sequence[Clocks | None] | None = None,
    ) -> list[list[float]] | None:
        """Return each mover's chances of a loss, a draw and a win; None without such a head."""
        head = getattr(self.network, "outcome_log_probs", lambda positions: None)
        rows: list[list[float]] = []
        for _, positions in self._batches(boards, ratings, clocks, Outcome.UNKNOWN):
            if (log_probs := head(positions)) is None:
                return None
            rows += log_probs.float().exp().tolist()
        return rows

    def choose(self, board: chess.Board, policy: Policy) -> chess.Move:
        """Return the move played from `policy`, which may hold only some of the legal moves."""
        if self.avoid_repetition:
            policy = _without_repetitions(board, policy)
        top = max(policy, key=policy.__getitem__)
        if not self.temperature or not policy[top]:
            return top
        weights = [(p / policy[top]) ** (1 / self.temperature) for p in policy.values()]
        return self._rng.choices(list(policy), weights)[0]

    def describe(self) -> dict[str, Any]:
        settings = ("name", "temperature", "seed", "rating", "play_for", "avoid_repetition")
        return {setting: getattr(self, setting) for setting in settings}

    def _batches(
        self,
        boards: Sequence[chess.Board],
        ratings: Sequence[Ratings] | None,
        clocks: Sequence[Clocks | None] | None,
        outcome: Outcome,
    ) -> Iterator[tuple[slice, Positions]]:
        if ratings is None:
            ratings = [(None, None)] * len(boards)
        if clocks is None:
            clocks = [None] * len(boards)
        for what, given in (("pairs of ratings", ratings), ("clocks", clocks)):
            if len(given) != len(boards):
                raise ChessexpError(
                    f"Got {len(given)} {what} for {len(boards)} boards. Give one a board."
                )
        known = [(mover or self.rating, opponent or self.rating) for mover, opponent in ratings]
        device = next(self.network.parameters()).device
        columns = input_columns(self.network)
        for start in range(0, len(boards), self.batch_size):
            part = slice(start, start + self.batch_size)
            positions = encode_positions(
                boards[part], known[part], outcome, columns=columns, clocks=clocks[part]
            )
            yield part, positions_on(positions, device)


def _unknown_inputs(positions: Positions) -> str:
    names = [name for name, values in positions.columns.items() if values.isnan().any()]
    remedy = "give the clocks and ratings, or let the network apply nan_to_num"
    return f" Or the cause is that {', '.join(names)} is unknown here: {remedy}." if names else ""


def usable_device(name: str) -> torch.device:
    """Return the device of that name, having checked that this machine has it."""
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = one_line(error)[:120]
        raise ChessexpError(f"Cannot use the device {name!r} ({reason}). Use cpu.") from error


def _without_repetitions(board: chess.Board, policy: Policy) -> Policy:
    """Drop the moves that return to an earlier position, if the mover leads in material."""
    if board.halfmove_clock < 3 or material_balance(board, board.turn) <= 0:
        return policy
    trial = board.copy(stack=board.halfmove_clock)
    fresh = {}
    for move, probability in policy.items():
        trial.push(move)
        if not trial.is_repetition(2):
            fresh[move] = probability
        trial.pop()
    plausible = fresh and max(fresh.values()) >= PLAUSIBLE_SHARE * max(policy.values())
    return fresh if plausible else policy
