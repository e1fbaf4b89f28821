"""The `squares` architecture. B: batch, L: moves."""

import math
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from chessexp.errors import ChessexpError
from chessexp.models.blocks import (
    Block,
    check_hidden_shares,
    is_compiling_step,
    join_moves,
    normalise_over_legal,
    split_moves,
    stack_blocks,
)
from chessexp.models.features import CLOCK_FEATURES, clock_features
from chessexp.models.interface import input_columns, target_columns
from chessexp.models.squares.board import Attacks, MoverBoard, Rules, one_hot, read_board
from chessexp.models.squares.fused_layer import fused_layer
from chessexp.models.squares.heads import MoveInspector, PairHead, PromotionHead, ThinkHead
from chessexp.models.squares.inputs import AttentionBias, Lines, SquareInputs, stack_relations
from chessexp.models.squares.lookahead import Bitboards, LookaheadHead
from chessexp.notation.arrays import UNKNOWN_RATING, Outcome
from chessexp.notation.batches import NOISE_COLUMNS, Positions, Targets
from chessexp.notation.clocks import CLOCK_COLUMNS
from chessexp.notation.moves import HISTORY, NO_MOVE, SQUARE_PAIRS

# The loss compares this many legal moves at most, the played one always among them. A fixed
# number keeps the step's shapes static, and very few positions of real games have more.
TRAINING_CANDIDATES = 64


class Reading(NamedTuple):
    features: Tensor  # (B, 64, width)
    board: MoverBoard
    attacks: Attacks
    clocks: Tensor | None = None  # (B, CLOCK_FEATURES)


class Choices(NamedTuple):
    pairs: Tensor  # (B, 64) legal pairs of the mover's squares, the played one first
    log_probs: Tensor  # (B, 64), -inf on the padding


class Squares(nn.Module):
    """conf/model/squares.yaml explains each switch.

    A subclass adds an input in `board_input`, and a head on the features that `loss_parts` and
    `square_features` give. It learns from soft targets through `candidate_log_probs`.
    """

    # Compiled, table look-ups are redone inside every softmax, and boolean algebra gets slower.
    uncompiled = ("_look_up", "_candidates", "_through_layers", "_look_ahead")
    compiled_apart = ("_layer",)
    # They start without effect on the moves, so `init_from` may add a group to trained weights.
    addable_settings = (("clock", "think_weight", "hide_clock"), ("lookahead",))

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        mlp_ratio: float = 2,
        dropout: float = 0.0,
        history: int = HISTORY,
        ratings: bool = True,
        outcome_conditioning: bool = True,
        attack_inputs: bool = True,
        attack_bias: bool = True,
        offset_bias: bool = True,
        legal_loss: bool = True,
        move_inspector: bool = True,
        outcome_weight: float = 0.1,
        hide_history: float = 0.1,
        hide_ratings: float = 0.2,
        hide_outcome: float = 0.5,
        clock: bool = False,
        think_weight: float = 0.0,
        hide_clock: float = 0.1,
        lookahead: bool = False,
    ) -> None:
        super().__init__()
        if history not in range(HISTORY + 1):
            raise ChessexpError(
                f"model.history={history} is not offered. Use 0 to {HISTORY} moves."
            )
        for name, is_on in {"move_inspector": move_inspector, "lookahead": lookahead}.items():
            if is_on and not legal_loss:
                raise ChessexpError(
                    f"model.{name} looks at legal moves only, so it needs model.legal_loss. "
                    f"Add model.{name}=false."
                )
        self.hide = {"history": hide_history, "ratings": hide_ratings, "outcome": hide_outcome}
        self.hide["clock"] = hide_clock
        check_hidden_shares(self.hide)
        if not 0 <= think_weight < math.inf:
            raise ChessexpError(f"model.think_weight={think_weight} is no weight. Use 0 or more.")
        self.latest_loss_parts: dict[str, Tensor] = {}
        self.attack_bias, self.offset_bias, self.legal_loss = attack_bias, offset_bias, legal_loss
        self.outcome_weight, self.think_weight = outcome_weight, think_weight
        self.blocks = stack_blocks(width, layers, heads, mlp_ratio, dropout)
        self.rules = Rules()
        self.inputs = SquareInputs(width, history, attack_inputs, ratings, outcome_conditioning)
        self.biases = nn.ModuleList(
            AttentionBias(heads, offset_bias, attack_bias) for _ in range(layers)
        )
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.pair_head = PairHead(width)
        self.inspector = MoveInspector(width) if move_inspector else None
        self.promotion_head = PromotionHead(width)
        self.outcome_head = nn.Linear(width, 3) if outcome_weight else None
        self.clock_input = nn.Linear(CLOCK_FEATURES, width, bias=False) if clock else None
        if self.clock_input is not None:
            nn.init.zeros_(self.clock_input.weight)  # games without clocks leave it without effect
            self.input_columns = tuple(dict.fromkeys((*input_columns(self), *CLOCK_COLUMNS)))
        self.think_head = ThinkHead(width, CLOCK_FEATURES * clock) if think_weight else None
        if self.think_head is not None:
            self.target_columns = (*target_columns(self), "think_time")
        self.bitboards = Bitboards() if lookahead else None
        self.lookahead = LookaheadHead(width) if lookahead else None

    def loss(self, positions: Positions, targets: Targets) -> Tensor:
        """Return the total. With a thinking-time head, its parts are worth logging too."""
        parts = self.loss_parts(positions, targets)[0]
        if self.think_head is not None:
            self.latest_loss_parts = {
                name: parts[name].detach() for name in parts if name != "loss"
            }
        return parts["loss"]

    def loss_parts(
        self, positions: Positions, targets: Targets
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Return the loss with its parts, and the square features of the same pass."""
        parts, reading, _ = self._training_pass(positions, targets)
        return parts, reading.features

    def candidate_log_probs(
        self, positions: Positions, targets: Targets
    ) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """Return the loss with its parts, and from the same pass moves and log-probabilities.

        The moves (B, 64) are legal ones, led by the played move and padded with `NO_MOVE`. Any
        other promotion is to a queen. Their log-probabilities are normalised as in `log_probs`.
        """
        parts, reading, choices = self._training_pass(positions, targets)
        pairs, log_probs = self._choices(reading, targets.move) if choices is None else choices
        origin, target, flip = pairs // 64, pairs % 64, reading.board.flip
        by_piece = self.promotion_head(reading.features, origin, target, reading.board)
        queens = by_piece[:, 1:, 0].isinf().long()  # where "no promotion" is impossible
        promotion = torch.cat([split_moves(targets.move[:, None])[2], queens], 1)
        moves = join_moves(origin ^ flip, target ^ flip, promotion)
        moves = moves.masked_fill(log_probs.isinf(), NO_MOVE)
        scores = log_probs + by_piece.gather(2, promotion[..., None])[..., 0]
        return parts, moves, normalise_over_legal(scores, moves)

    def _training_pass(
        self, positions: Positions, targets: Targets
    ) -> tuple[dict[str, Tensor], Reading, Choices | None]:
        positions = self.training_inputs(positions, targets)
        reading = self._read(positions)
        origin, target, promotion = self._as_mover(targets.move[:, None], reading)
        choices = None
        if self.legal_loss or self.think_head is not None:
            choices = self._choices(reading, targets.move)
        if choices is not None and self.legal_loss:
            pair = choices.log_probs[:, :1]
        else:
            all_pairs = self.pair_head(reading.features).float().log_softmax(-1)
            pair = all_pairs.gather(1, 64 * origin + target)
        move = -(pair + self._promotion_log_probs(reading, origin, target, promotion)).mean()
        parts = {"loss": move, "move": move}
        if self.outcome_head is not None:
            # A row that was told its outcome would only teach the head to copy it.
            hidden = (positions.outcome == int(Outcome.UNKNOWN))[:, None]
            truth = one_hot(targets.outcome, 3) * hidden
            predicted = self.outcome_head(reading.features.mean(1)).float().log_softmax(-1)
            parts["outcome"] = -(truth * predicted).sum(1).mean()
            parts["loss"] = parts["loss"] + self.outcome_weight * parts["outcome"]
        if choices is not None and self.think_head is not None and "think_time" in targets.columns:
            times = self.think_head(reading.features, choices.log_probs, reading.clocks)
            parts["think"] = self.think_head.loss(times, targets.columns["think_time"])
            parts["loss"] = parts["loss"] + self.think_weight * parts["think"]
        return parts, reading, choices

    def _choices(self, reading: Reading, played: Tensor) -> Choices:
        origin, target, _ = self._as_mover(played[:, None], reading)
        pairs, real = self._candidates(reading, 64 * origin + target)
        scores = self._pair_scores(reading, pairs).masked_fill(~real, -math.inf)
        return Choices(pairs, scores.log_softmax(-1))

    def square_features(self, positions: Positions) -> Tensor:
        """Return (B, 64, width): what every head reads, from a1 to h8 as the mover sees them."""
        return self._read(positions).features

    def board_input(self, positions: Positions) -> Tensor | None:
        """Return (B, width) to add to every square before the first layer, or None."""
        return None

    def training_inputs(self, positions: Positions, targets: Targets) -> Positions:
        """Hide history, ratings and clocks in some rows, so a bare FEN works; show outcomes."""
        noise = targets.noise
        if noise is None:
            noise = torch.rand(len(targets.move), NOISE_COLUMNS, device=targets.move.device)
        shown = self.inputs.outcome & (noise[:, 2] >= self.hide["outcome"])
        if self.clock_input is not None:
            untimed, columns = noise[:, 3] < self.hide["clock"], _clock_columns(positions)
            columns |= {
                name: columns[name].masked_fill(untimed, math.nan) for name in CLOCK_COLUMNS
            }
            positions = positions._replace(columns=columns)
        return positions._replace(
            last_moves=positions.last_moves.masked_fill(
                noise[:, :1] < self.hide["history"], NO_MOVE
            ),
            ratings=positions.ratings.masked_fill(
                noise[:, 1:2] < self.hide["ratings"], UNKNOWN_RATING
            ),
            outcome=targets.outcome.masked_fill(~shown, int(Outcome.UNKNOWN)),
        )

    def log_probs(self, positions: Positions, legal_moves: Tensor) -> Tensor:
        reading = self._read(positions)
        origin, target, promotion = self._as_mover(legal_moves, reading)
        scores = self._pair_scores(reading, 64 * origin + target)
        scores = scores + self._promotion_log_probs(reading, origin, target, promotion)
        return normalise_over_legal(scores, legal_moves)

    def best_guess(self, positions: Positions) -> Tensor:
        """Return the best of the moves that the loss compares: with `legal_loss`, a legal one."""
        reading = self._read(positions)
        if self.legal_loss:
            pairs, real = self._candidates(reading)
            scores = self._pair_scores(reading, pairs).masked_fill(~real, -math.inf)
            best = pairs.gather(1, scores.argmax(1, keepdim=True))
        else:
            best = self.pair_head(reading.features).argmax(1, keepdim=True)
        origin, target, flip = best // 64, best % 64, reading.board.flip
        promotion = self.promotion_head(reading.features, origin, target, reading.board).argmax(-1)
        return join_moves(origin ^ flip, target ^ flip, promotion)[:, 0]

    def outcome_log_probs(self, positions: Positions) -> Tensor | None:
        """Return (B, 3) log-probabilities that the mover loses, draws and wins."""
        if self.outcome_head is None:
            return None
        features = self.square_features(_without_outcome(positions))
        return self.outcome_head(features.mean(1)).float().log_softmax(-1)

    @property
    def has_adjustable_forecast(self) -> bool:
        return self.outcome_head is not None

    def adjust_forecast(self, scale: float, shifts: Tensor) -> None:
        """Make the forecast's logits `scale` times what they are, plus `shifts` (3,)."""
        assert self.outcome_head is not None
        self.outcome_head.weight.data.mul_(scale)
        self.outcome_head.bias.data.mul_(scale).add_(shifts)

    def think_log_probs(self, positions: Positions, legal_moves: Tensor) -> Tensor | None:
        """Return (B, K) log-probabilities that the move takes a time in each of `THINK_BINS`."""
        if self.think_head is None:
            return None
        reading = self._read(_without_outcome(positions))
        origin, target, promotion = self._as_mover(legal_moves, reading)
        # As in training, the promotions between two squares count as one move.
        scores = self._pair_scores(reading, 64 * origin + target)
        choices = normalise_over_legal(scores.masked_fill(promotion > 1, -math.inf), legal_moves)
        times: Tensor = self.think_head(reading.features, choices, reading.clocks)
        return times

    def _read(self, positions: Positions) -> Reading:
        board, attacks, lines = self._look_up(positions.tokens)
        x = self.inputs(positions, board, lines)
        if (extra := self.board_input(positions)) is not None:
            x = x + extra[:, None]
        clocks = None
        if self.clock_input is not None:
            clocks = clock_features(_clock_columns(positions))
            # Scaled down, or so many inputs that move together would drown out the pieces.
            x = x + self.clock_input(0.1 * clocks)[:, None]
        relations = stack_relations(lines) if self.attack_bias else None
        whole = x.dtype
        if all(self._fuses(block) for block in self.blocks) and _autocasts_to_bf16(x):
            x = x.bfloat16()  # the layers then move half the bytes
        x = self._through_layers(x, relations).to(whole)
        return Reading(self.norm(x), board, attacks, clocks)

    def _look_up(self, tokens: Tensor) -> tuple[MoverBoard, Attacks, Lines]:
        board = read_board(tokens)
        attacks = self.rules.attacks(board)
        return board, attacks, Lines(attacks.direct.float(), attacks.through_one.float())

    def _through_layers(self, x: Tensor, relations: Tensor | None) -> Tensor:
        relations = None if relations is None else relations.to(x.dtype)
        for block, bias in zip(self.blocks, self.biases, strict=True):
            x = self._layer(block, bias, x, cast(AttentionBias, bias).by_offset(), relations)
        return x

    def _layer(
        self, block: Any, bias: Any, x: Tensor, by_offset: Tensor | None, relations: Tensor | None
    ) -> Tensor:
        if self._fuses(block):
            assert by_offset is not None
            assert relations is not None
            return fused_layer(block, x, by_offset, bias.by_relation(), relations)
        return block(x, bias(by_offset, relations))

    def _fuses(self, block: nn.Module) -> bool:
        """Only the usual layer has a fused form, and a subclass may have put in others."""
        is_usual = type(block) is Block and self.attack_bias and self.offset_bias
        return is_usual and is_compiling_step()

    def _as_mover(self, moves: Tensor, reading: Reading) -> tuple[Tensor, Tensor, Tensor]:
        origin, target, promotion = split_moves(moves)
        return origin ^ reading.board.flip, target ^ reading.board.flip, promotion

    def _candidates(self, reading: Reading, first: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return legal square pairs (B, L), led by `first`, and which entries are not padding."""
        legal = self.rules.legal_pairs(reading.board, reading.attacks).flatten(1)
        if first is not None:
            legal = legal & (torch.arange(SQUARE_PAIRS, device=legal.device) != first)
        # The n-th legal pair is where the running count first reaches n.
        wanted = torch.arange(1, TRAINING_CANDIDATES + 1, device=legal.device, dtype=torch.int32)
        counts = legal.cumsum(1, dtype=torch.int32)
        pairs = torch.searchsorted(counts, wanted.expand(len(legal), -1).contiguous())
        if first is not None:
            pairs = torch.cat([first, pairs[:, :-1]], 1)
        return pairs.clamp(max=SQUARE_PAIRS - 1), pairs < SQUARE_PAIRS

    def _pair_scores(self, reading: Reading, pairs: Tensor) -> Tensor:
        scores = self.pair_head(reading.features).gather(1, pairs).float()
        features, board, attacks, _ = reading
        origin, target = pairs // 64, pairs % 64
        if self.inspector is not None:
            scores = scores + self.inspector(features, origin, target, board, attacks, self.rules)
        if self.lookahead is not None:
            after = self._look_ahead(board, origin, target)
            scores = scores + self.lookahead(features, origin, target, after)
        return scores

    def _look_ahead(self, board: MoverBoard, origin: Tensor, target: Tensor) -> Tensor:
        return cast(Bitboards, self.bitboards)(board, origin, target)

    def _promotion_log_probs(
        self, reading: Reading, origin: Tensor, target: Tensor, promotion: Tensor
    ) -> Tensor:
        choices = self.promotion_head(reading.features, origin, target, reading.board)
        return choices.gather(2, promotion[..., None])[..., 0]


def _autocasts_to_bf16(x: Tensor) -> bool:
    device = x.device.type
    return torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16


def _clock_columns(positions: Positions) -> dict[str, Tensor]:
    """The batches of a `PositionsDataModule` that was asked for no columns have unknown clocks."""
    return dict(positions.columns) or dict.fromkeys(CLOCK_COLUMNS, positions.outcome * math.nan)


def _without_outcome(positions: Positions) -> Positions:
    return positions._replace(outcome=torch.full_like(positions.outcome, int(Outcome.UNKNOWN)))
