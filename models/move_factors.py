"""The two ways in which a piece-list model factors a move. B: batch, L: moves, S: from-squares."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.models.blocks import join_moves, normalise_over_legal, split_moves
from chessexp.models.bound_pieces import BoundPieceTransformer
from chessexp.models.piece_list import ORIGIN_PLACE, TARGET_PLACE, PieceListTransformer
from chessexp.notation.batches import Positions, Targets
from chessexp.notation.tokens import MAX_PIECES


class PieceListModel(nn.Module):
    """Scores a move as P(from) P(to) P(promotion), each alone or given those before it."""

    def __init__(
        self, transformer: PieceListTransformer | BoundPieceTransformer, conditional: bool
    ) -> None:
        super().__init__()
        self.transformer = transformer
        self.conditional = conditional

    def loss(self, positions: Positions, targets: Targets) -> Tensor:
        played = targets.move[:, None]
        return -self._joint_log_probs(positions.tokens, played, distinct_origins=1).mean()

    def log_probs(self, positions: Positions, legal_moves: Tensor) -> Tensor:
        origins = MAX_PIECES  # an exported graph's shapes cannot depend on values
        if self.conditional and not torch.compiler.is_exporting():
            origins = int(F.one_hot(split_moves(legal_moves)[0], 64).amax(1).sum(1).max())
        joint = self._joint_log_probs(positions.tokens, legal_moves, origins)
        return normalise_over_legal(joint, legal_moves)

    def best_guess(self, positions: Positions) -> Tensor:
        """Return the move made of the likeliest token at each step, legal or not."""
        move = torch.zeros(
            len(positions.tokens), 1, dtype=torch.long, device=positions.tokens.device
        )
        for _ in range(3 if self.conditional else 1):  # each pass settles one more token
            factors = self.factor_logits(positions.tokens, move, distinct_origins=1)
            move = join_moves(*(logits.argmax(-1) for logits in factors))
        return move[:, 0]

    def factor_logits(
        self, tokens: Tensor, moves: Tensor, distinct_origins: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits of from (B, L, 64), to (B, L, 64) and promotion (B, L, 5) for each move."""
        net, shape = self.transformer, (*moves.shape, -1)
        if isinstance(net, BoundPieceTransformer):
            origin, target, promotion = net.factor_logits(tokens, split_moves(moves)[0])
            return origin.expand(shape), target.expand(shape), promotion.expand(shape)
        if self.conditional:
            position, given_origin, given_both = self._read_tree(tokens, moves, distinct_origins)
        else:
            position = given_origin = given_both = net(tokens)
        return (
            net.origin(position).expand(shape),
            net.target(given_origin).expand(shape),
            net.promotion(given_both).expand(shape),
        )

    def _joint_log_probs(self, tokens: Tensor, moves: Tensor, distinct_origins: int) -> Tensor:
        factors = self.factor_logits(tokens, moves, distinct_origins)
        terms = [
            logits.float().log_softmax(-1).gather(2, chosen[..., None])
            for logits, chosen in zip(factors, split_moves(moves), strict=True)
        ]
        return torch.cat(terms, 2).sum(2)

    def _read_tree(
        self, tokens: Tensor, moves: Tensor, slots: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Read all moves in one pass, as a tree: the position, each from-square, each to-square."""
        origin, target, _ = split_moves(moves)
        origins = F.one_hot(origin, 64).amax(1).topk(slots).indices  # (B, S)
        parent = origin[:, :, None] == origins[:, None]  # (B, L, S)
        count = slots + moves.size(1)
        index = torch.arange(count, device=moves.device)
        visible = (index[:, None] == index) | F.pad(parent, (0, moves.size(1), slots, 0))
        places = torch.where(index < slots, ORIGIN_PLACE, TARGET_PLACE)
        features = self.transformer(tokens, torch.cat([origins, target], 1), places, visible)
        position, after_origin, after_target = features.split([1, slots, moves.size(1)], 1)
        return position, parent.to(features.dtype) @ after_origin, after_target
