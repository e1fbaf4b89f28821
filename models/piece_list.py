"""`model=encoder` and `model=decoder`: transformers over the position as a list of pieces.

Either reads one of two inputs: the 91-token piece list, or with `bind_squares` one token for each
piece on its square. B: batch, L: moves, S: slots or from-squares, F: features.
"""

import chess
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.errors import ChessexpError
from chessexp.models.blocks import join_moves, normalise_over_legal, split_moves, stack_blocks
from chessexp.models.squares.board import EMPTY, SQUARE_STATES, THEIRS, read_board
from chessexp.models.squares.heads import pick
from chessexp.notation.batches import Positions, Targets
from chessexp.notation.moves import PROMOTIONS, square_pairs
from chessexp.notation.tokens import EOS, MAX_PIECES, MAX_TOKENS, PAD, VOCABULARY

ORIGIN_PLACE, TARGET_PLACE = MAX_TOKENS, MAX_TOKENS + 1  # where a move's squares are appended
_MASKED = -1e4  # a logit that gives no probability, and unlike -inf no NaN either


class PieceListTransformer(nn.Module):
    """Reads a position's tokens, and any move tokens that follow. B: batch, M: move tokens."""

    def __init__(
        self, width: int, layers: int, heads: int, mlp_ratio: float, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        self.causal = causal
        self.blocks = stack_blocks(width, layers, heads, mlp_ratio, dropout)
        self.token_embedding = nn.Embedding(len(VOCABULARY), width)
        self.place_embedding = nn.Embedding(TARGET_PLACE + 1, width)
        self.norm = nn.RMSNorm(width, eps=1e-6)
        features = width * 3 // 2  # brings the parameter count level with `squares`
        self.readout = nn.Linear(width, features)
        self.origin = nn.Linear(features, 64)
        self.target = nn.Linear(features, 64)
        self.promotion = nn.Linear(features, len(PROMOTIONS))
        nn.init.normal_(self.token_embedding.weight, std=0.1)
        nn.init.normal_(self.place_embedding.weight, std=0.1)

    def forward(
        self,
        tokens: Tensor,
        move_tokens: Tensor | None = None,
        move_places: Tensor | None = None,
        move_visible: Tensor | None = None,
    ) -> Tensor:
        """Return features (B, 1 + M, F) of the position's `[EOS]` and of each move token.

        Move tokens see the whole position and, of each other, what `move_visible` (B, M, M)
        allows. The position never sees them.
        """
        tokens = tokens.long()
        x = self.token_embedding(tokens) + self.place_embedding.weight[:MAX_TOKENS]
        real = (tokens != PAD)[:, None]  # (B, 1, 76)
        visible = real.expand(-1, MAX_TOKENS, -1)
        if self.causal:
            visible = visible.tril()
        if move_tokens is not None and move_visible is not None:
            count = move_tokens.size(1)
            moves = self.token_embedding(move_tokens) + self.place_embedding(move_places)
            x = torch.cat([x, moves], 1)
            move_rows = torch.cat([real.expand(-1, count, -1), move_visible], 2)
            visible = torch.cat([F.pad(visible, (0, count)), move_rows], 1)
        for block in self.blocks:
            x = block(x, visible[:, None])
        end = (x[:, :MAX_TOKENS] * (tokens == EOS)[..., None]).sum(1, keepdim=True)
        return F.gelu(self.readout(self.norm(torch.cat([end, x[:, MAX_TOKENS:]], 1))))


def _steps() -> Tensor:
    """Return (from, to): a number for each step of a queen or a knight, and 0 for any other."""
    numbers: dict[tuple[int, int], int] = {}
    table = [[0] * 64 for _ in chess.SQUARES]
    for origin, target in square_pairs():
        step = target // 8 - origin // 8, target % 8 - origin % 8
        table[origin][target] = numbers.setdefault(step, len(numbers) + 1)
    return torch.tensor(table)


class BoundPieceTransformer(nn.Module):
    """Reads the opponent's pieces, the mover's, then the state, with Black's board mirrored.

    A piece's own token says whether it moves, and where. In a causal model that token has not
    seen the later pieces, so it is read together with the state's, which has seen them all.
    """

    steps: Tensor

    def __init__(
        self, width: int, layers: int, heads: int, mlp_ratio: float, dropout: float, causal: bool
    ) -> None:
        super().__init__()
        self.causal = causal
        self.blocks = stack_blocks(width, layers, heads, mlp_ratio, dropout)
        self.register_buffer("steps", _steps(), persistent=False)
        self.piece_embedding = nn.Embedding(SQUARE_STATES, width)
        self.square_embedding = nn.Embedding(64, width)
        self.line_embedding = nn.Embedding(16, width)  # files, then ranks
        self.state_embedding = nn.Linear(4 + 8, width)  # castling rights, en passant file
        self.norm = nn.RMSNorm(width, eps=1e-6)
        features = width * 3 // 2
        self.readout = nn.Linear(width, features)
        self.state_readout = nn.Linear(width, features, bias=False)
        self.origin = nn.Linear(features, 1, bias=False)
        self.sizes = [64, 1 + 64, len(PROMOTIONS)]  # the to-square, the step there, the promotion
        self.rest = nn.Linear(features, sum(self.sizes))
        for embedding in (self.piece_embedding, self.square_embedding, self.line_embedding):
            nn.init.normal_(embedding.weight, std=0.1)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return each slot's features (B, S, F), square and whether it is used, and the flip."""
        board = read_board(tokens)
        side = (board.pieces != EMPTY).long() * (1 + (board.pieces >= THEIRS).long())
        squares = (64 * side + torch.arange(64, device=side.device)).topk(MAX_PIECES).indices
        pieces = board.pieces.gather(1, squares)
        lines = self.line_embedding.weight
        places = self.square_embedding.weight + (lines[8:, None] + lines[:8]).flatten(0, 1)
        state = torch.cat([board.castling, board.en_passant[:, 40:48]], 1).float()
        x = self.piece_embedding(pieces) + F.embedding(squares, places)
        x = torch.cat([x, self.state_embedding(state)[:, None]], 1)

        used = pieces != EMPTY
        slots = torch.arange(MAX_PIECES + 1, device=side.device)
        visible = torch.cat([used, torch.ones_like(used[:, :1])], 1)[:, None, None]
        if self.causal:
            visible = visible & (slots[:, None] >= slots)
        for block in self.blocks:
            x = block(x, visible)
        x = self.norm(x)
        features = F.gelu(self.readout(x[:, :-1]) + self.state_readout(x[:, -1:]))
        return features, squares, used, board.flip

    def factor_logits(self, tokens: Tensor, origin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits of from (B, 1, 64), and of to and promotion given `origin` (B, L)."""
        features, squares, used, flip = self(tokens)
        real = torch.arange(64, device=flip.device) ^ flip  # (B, 64), and its own inverse
        moving = self.origin(features)[..., 0].float().masked_fill(~used, _MASKED)
        by_square = torch.full_like(real, _MASKED, dtype=torch.float).scatter(1, squares, moving)
        origin = origin ^ flip
        slot = (origin[..., None] == squares[:, None]).int().argmax(2)
        to_square, by_step, promotion = self.rest(pick(features, slot)).split(self.sizes, -1)
        target = to_square + by_step.gather(2, self.steps[origin])
        target = target.gather(2, real[:, None].expand_as(target))
        return by_square.gather(1, real)[:, None], target, promotion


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


class Encoder(PieceListModel):
    """Predicts from, to and promotion independently, or with the decoder's conditional head.

    With `bind_squares` the to-square is read at the piece that moves, so `head` does not apply.
    """

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        mlp_ratio: float = 2,
        dropout: float = 0.0,
        head: str = "independent",
        bind_squares: bool = False,
    ) -> None:
        if head not in ("independent", "conditional"):
            raise ChessexpError(f"model.head={head} is unknown. Use independent or conditional.")
        kind = BoundPieceTransformer if bind_squares else PieceListTransformer
        transformer = kind(width, layers, heads, mlp_ratio, dropout, causal=False)
        super().__init__(transformer, conditional=bind_squares or head == "conditional")


class Decoder(PieceListModel):
    """Predicts from, then to given from, then promotion given both."""

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        mlp_ratio: float = 2,
        dropout: float = 0.0,
        bind_squares: bool = False,
    ) -> None:
        kind = BoundPieceTransformer if bind_squares else PieceListTransformer
        transformer = kind(width, layers, heads, mlp_ratio, dropout, causal=True)
        super().__init__(transformer, conditional=True)
