"""`model=sequence`: a causal transformer over a game's moves, with a key-value cache for play.

B: positions, L: legal moves, R: rows of games, T: slots in a row, H: heads, E: head size.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.errors import ChessexpError
from chessexp.models.blocks import (
    Block,
    attend,
    check_hidden_shares,
    normalise_over_legal,
    split_moves,
    stack_blocks,
)
from chessexp.models.features import (
    CONTROL_COLUMNS,
    CONTROL_FEATURES,
    RATING_KNOTS,
    control_features,
    rating_features,
)
from chessexp.notation.batches import Positions, Targets
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS
from chessexp.notation.moves import MOVE_COUNT, NO_MOVE, PROMOTIONS, SQUARE_PAIRS, square_pairs

MOST_GAMES, MOST_BYTES = 512, 1 << 28
_ROPE_BASE = 1000  # plies per radian, at the lowest frequency
Line = tuple[object, ...]  # a game's slots: its prefix, then its moves


class MoveSequence(nn.Module):
    """Reads a prefix with the ratings and the time control, then the moves. It sees no board."""

    needs_history = True
    input_columns = CONTROL_COLUMNS
    uncompiled = ("_padded_games",)  # compiled, each rounding of a size would be a new graph

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        mlp_ratio: float = 2,
        dropout: float = 0.0,
        hide_ratings: float = 0.2,
        hide_time_control: float = 0.2,
    ) -> None:
        super().__init__()
        self.hide = {"ratings": hide_ratings, "time_control": hide_time_control}
        check_hidden_shares(self.hide)
        self.blocks = stack_blocks(width, layers, heads, mlp_ratio, dropout)
        self.vocabulary = MoveVocabulary(width)
        self.prefix = nn.Linear(2 * RATING_KNOTS + CONTROL_FEATURES, width)
        self.side = nn.Embedding(2, width)
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.readout = nn.Linear(width, width)
        self.cache = KeyValueCache()
        nn.init.zeros_(self.prefix.weight)  # what the games never record stays without effect
        nn.init.normal_(self.side.weight, std=0.1)

    def loss(self, positions: Positions, targets: Targets) -> Tensor:
        """A game's rows must share their `targets.noise`, since they share one prefix."""
        logits = self._logits(self._read(positions, targets.noise))
        return F.cross_entropy(logits, self.vocabulary.token(targets.move))

    def log_probs(self, positions: Positions, legal_moves: Tensor) -> Tensor:
        return self._over_legal(self._read(positions), legal_moves)

    def best_guess(self, positions: Positions) -> Tensor:
        """Return the likeliest of all the moves that chess has, legal here or not."""
        return self.vocabulary.moves[self._logits(self._read(positions)).argmax(1)]

    @torch.no_grad()
    def cached_log_probs(self, positions: Positions, legal_moves: Tensor) -> Tensor:
        """Return `log_probs`, reading only the moves that no earlier call has read."""
        moves, slots = _games(positions)
        plies = _visible(moves).sum(2).flatten()[slots] - 1
        prefixes, flat = self._prefixes(positions, plies), moves.flatten().tolist()
        lines: list[Line] = [
            ((moves.device, *prefix), *flat[slot - ply + 1 : slot + 1])
            for prefix, slot, ply in zip(
                prefixes.tolist(), slots.tolist(), plies.tolist(), strict=True
            )
        ]
        self.cache.clear_if_changed(self.parameters())
        blocks, heads = len(self.blocks), cast(Block, self.blocks[0]).heads
        width = self.side.embedding_dim
        nothing = prefixes.new_zeros(blocks, 2, heads, 0, width // heads)
        pasts = [nothing if p is None else p for p in map(self.cache.longest_prefix, lines)]
        by_new_slots = defaultdict(list)
        for row, (line, past) in enumerate(zip(lines, pasts, strict=True)):
            by_new_slots[len(line) - past.size(3)].append(row)
        features = prefixes.new_empty(len(lines), width)
        for count, rows in by_new_slots.items():
            new = slots[rows, None] + torch.arange(1 - count, 1, device=slots.device)
            features[rows] = self._read_cached(
                [lines[row] for row in rows],
                [pasts[row] for row in rows],
                moves.flatten()[new],
                prefixes[rows],
            )
        return self._over_legal(features, legal_moves)

    def _read(self, positions: Positions, noise: Tensor | None = None) -> Tensor:
        """Return (B, width) from one pass over all the games."""
        moves, slots = self._padded_games(positions)
        visible = _visible(moves)
        plies = visible.sum(2) - 1
        own_plies = plies.flatten()[slots]
        prefixes = self._prefixes(positions, own_plies, noise)
        # Each position of a game writes the same prefix into the game's first slot.
        spread = prefixes.new_zeros(moves.numel(), prefixes.size(1))
        spread = spread.index_put((slots - own_plies,), prefixes).unflatten(0, moves.shape)
        x = read_slots(self.blocks, self._embed(moves, plies, spread), plies, visible)[0]
        return x.flatten(0, 1)[slots]

    def _padded_games(self, positions: Positions) -> tuple[Tensor, Tensor]:
        """cuDNN builds an attention plan for each shape. On a CPU, padding would only add work."""
        moves, slots = _games(positions)
        return (moves, slots) if moves.is_cpu else pad_games(moves, slots)

    def _read_cached(
        self, lines: list[Line], pasts: list[Tensor], moves: Tensor, prefixes: Tensor
    ) -> Tensor:
        """Return (R, width) after the new slots `moves` (R, T), and keep each line in the cache."""
        known = torch.tensor([past.size(3) for past in pasts], device=moves.device)[:, None]
        longest, new = int(known.max()), torch.arange(moves.size(1), device=moves.device)
        padded = torch.stack([F.pad(p, (0, 0, 0, longest - p.size(3))) for p in pasts], 2)
        sees_past = (torch.arange(longest, device=moves.device) < known)[:, None]
        sees_new = (new[:, None] >= new).expand(len(moves), -1, -1)
        visible = torch.cat([sees_past.expand(-1, len(new), -1), sees_new], 2)
        x = self._embed(moves, known + new, prefixes[:, None])
        x, added = read_slots(self.blocks, x, known + new, visible, padded)
        for line, past, more in zip(lines, pasts, torch.stack(added).unbind(2), strict=True):
            self.cache.put(line, torch.cat([past, more], 3))
        return x[:, -1]

    def _prefixes(self, positions: Positions, plies: Tensor, noise: Tensor | None = None) -> Tensor:
        """Return what is known before each position's game: White's rating first."""
        ratings = rating_features(positions.ratings)
        ratings = torch.where(plies[:, None, None] % 2 == 0, ratings, ratings.flip(1)).flatten(1)
        control = control_features(positions.columns)
        if noise is not None:
            ratings = ratings * (noise[:, :1] >= self.hide["ratings"])
            control = control * (noise[:, 1:2] >= self.hide["time_control"])
        return torch.cat([ratings, control], 1)

    def _embed(self, moves: Tensor, plies: Tensor, prefixes: Tensor) -> Tensor:
        x = torch.where(moves[..., None] == NO_MOVE, self.prefix(prefixes), self.vocabulary(moves))
        embedded: Tensor = x + self.side(plies % 2)
        return embedded

    def _logits(self, features: Tensor) -> Tensor:
        vectors = self.vocabulary(self.vocabulary.moves)
        return F.linear(self.readout(self.norm(features)), vectors).float()

    def _over_legal(self, features: Tensor, legal_moves: Tensor) -> Tensor:
        scores = self._logits(features).gather(1, self.vocabulary.token(legal_moves))
        return normalise_over_legal(scores, legal_moves)


def _games(positions: Positions) -> tuple[Tensor, Tensor]:
    if GAME_MOVES not in positions.columns:
        raise ChessexpError(
            "model=sequence reads a game's moves, and these positions come without them. "
            "Give history=True to PositionsDataModule."
        )
    return positions.columns[GAME_MOVES], positions.columns[GAME_SLOTS]


def pad_games(moves: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    """Return `game_moves` in one of a few shapes, and `game_slots` to match."""
    rows, length = moves.shape
    more_rows, more_slots = _bucket(rows) - rows, _bucket(length) - length
    padded = F.pad(moves, (0, more_slots, 0, more_rows), value=NO_MOVE)
    return padded, slots + slots // length * more_slots


def _bucket(size: int) -> int:
    """Round up to a power of two, or to three quarters of one.

    >>> [_bucket(size) for size in (1, 3, 5, 13, 96, 97, 130)]
    [1, 3, 6, 16, 96, 128, 192]
    """
    power = 1 << (size - 1).bit_length()
    return 3 * power // 4 if 4 * size <= 3 * power else power


def _visible(moves: Tensor) -> Tensor:
    """Return (R, T, T): a slot sees itself and the earlier slots of its own game."""
    game, slot = (
        (moves == NO_MOVE).long().cumsum(1),
        torch.arange(moves.size(1), device=moves.device),
    )
    return (game[:, :, None] == game[:, None]) & (slot[:, None] >= slot)


def _all_moves() -> list[int]:
    moves = []
    for origin, target in square_pairs():
        ranks, files = (origin // 8, target // 8), abs(origin % 8 - target % 8)
        kinds = len(PROMOTIONS) if ranks in ((6, 7), (1, 0)) and files <= 1 else 1
        moves += [SQUARE_PAIRS * kind + 64 * origin + target for kind in range(kinds)]
    return moves


class MoveVocabulary(nn.Module):
    """A move's vector is the sum of its squares', its promotion's and a narrow one of its own.

    A full vector for each of the 1,968 moves would outweigh the whole of a tiny network.
    """

    moves: Tensor  # (1968,) move indices; a model's weights are stored in this order
    tokens: Tensor  # (MOVE_COUNT,) each move index's token id

    def __init__(self, width: int) -> None:
        super().__init__()
        moves, narrow = torch.tensor(_all_moves()), max(1, width // 8)
        tokens = torch.zeros(MOVE_COUNT, dtype=torch.long).scatter(
            0, moves, torch.arange(len(moves))
        )
        self.register_buffer("moves", moves, persistent=False)
        self.register_buffer("tokens", tokens, persistent=False)
        self.origin, self.target = nn.Embedding(64, width), nn.Embedding(64, width)
        self.promotion = nn.Embedding(len(PROMOTIONS), width)
        self.own = nn.Embedding(len(moves), narrow)
        self.widen = nn.Linear(narrow, width, bias=False)
        for embedding in (self.origin, self.target, self.promotion, self.own):
            nn.init.normal_(embedding.weight, std=0.1)

    def forward(self, moves: Tensor) -> Tensor:
        """Return (..., width) for move indices. Padding gets some vector too."""
        origin, target, promotion = split_moves(moves)
        own = self.widen(self.own(self.token(moves)))
        vectors: Tensor = (
            self.origin(origin) + self.target(target) + self.promotion(promotion) + own
        )
        return vectors

    def token(self, moves: Tensor) -> Tensor:
        return self.tokens[moves.long().clamp(min=0)]


def read_slots(
    blocks: nn.ModuleList, x: Tensor, plies: Tensor, visible: Tensor, past: Tensor | None = None
) -> tuple[Tensor, list[Tensor]]:
    """Return x (R, T, width) after the blocks, and each block's keys and values (2, R, H, T, E).

    `past` (blocks, 2, R, H, P, E) holds those of earlier slots; `visible` is (R, T, P + T).
    """
    layers = cast(Sequence[Block], blocks)
    pairs = x.size(2) // layers[0].heads // 2
    frequencies = _ROPE_BASE ** -torch.linspace(0, 1, pairs, device=x.device)
    angles = plies[:, None, :, None] * frequencies  # (R, 1, T, E / 2)
    cos, sin, new_keys_values = angles.cos(), angles.sin(), []
    for depth, block in enumerate(layers):
        query, key, value = block.project(x)
        query, key = _rotate(query, cos, sin), _rotate(key, cos, sin)
        if past is not None:
            new_keys_values.append(torch.stack([key, value]))
            key, value = torch.cat([past[depth], new_keys_values[-1]], 3)
        x = block.finish(x, attend(query, key, value, visible[:, None]))
    return x, new_keys_values


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Apply rotary position embeddings (RoPE), so that a score depends on the distance."""
    pairs = cos.size(-1)
    first, second, odd = x[..., :pairs], x[..., pairs : 2 * pairs], x[..., 2 * pairs :]
    return torch.cat([first * cos - second * sin, first * sin + second * cos, odd], -1).to(x.dtype)


class KeyValueCache:
    """An LRU cache, by line of moves. Threads may share it; a copy of it starts empty."""

    def __init__(self) -> None:
        self._lines: OrderedDict[Line, Tensor] = OrderedDict()
        self._bytes = 0
        self._weights: list[float] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def clear_if_changed(self, weights: Iterable[Tensor]) -> None:
        """Empty the cache if the weights have changed, as they do between a run's matches."""
        sample = torch.cat([weight.detach().flatten()[:64] for weight in weights]).tolist()
        with self._lock:
            if sample != self._weights:
                self._lines.clear()
                self._bytes, self._weights = 0, sample

    def longest_prefix(self, line: Line) -> Tensor | None:
        """Return (blocks, 2, H, P, E) for the most slots of `line` that are known, not its last."""
        with self._lock:
            for length in range(len(line), 0, -1):
                if (known := self._lines.get(line[:length])) is not None:
                    self._lines.move_to_end(line[:length])
                    return known[:, :, :, : len(line) - 1]
        return None

    def put(self, line: Line, keys_and_values: Tensor) -> None:
        with self._lock:
            if line not in self._lines:
                self._lines[line] = keys_and_values
                self._bytes += keys_and_values.nbytes
            while len(self._lines) > MOST_GAMES or self._bytes > MOST_BYTES:
                self._bytes -= self._lines.popitem(last=False)[1].nbytes
