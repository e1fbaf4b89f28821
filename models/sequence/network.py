"""The `sequence` architecture. B: positions, L: moves, R: rows of games, T: slots in a row."""

from collections import defaultdict
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chessexp.errors import ChessexpError
from chessexp.models.blocks import Block, check_hidden_shares, normalise_over_legal, stack_blocks
from chessexp.models.sequence.cache import KeyValueCache, Line
from chessexp.models.sequence.layers import read_slots
from chessexp.models.sequence.vocabulary import MoveVocabulary
from chessexp.models.squares.inputs import RATING_KNOTS, rating_features
from chessexp.models.time_features import CONTROL_COLUMNS, CONTROL_FEATURES, control_features
from chessexp.notation.batches import Positions, Targets
from chessexp.notation.histories import GAME_MOVES, GAME_SLOTS
from chessexp.notation.moves import NO_MOVE


class MoveSequence(nn.Module):
    """Reads a prefix with the ratings and the time control, then the moves. It sees no board."""

    needs_history = True
    input_columns = CONTROL_COLUMNS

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
        return F.cross_entropy(logits, self.vocabulary.word(targets.move))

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
        self.cache.follow(self.parameters())
        blocks, heads = len(self.blocks), cast(Block, self.blocks[0]).heads
        width = self.side.embedding_dim
        nothing = prefixes.new_zeros(blocks, 2, heads, 0, width // heads)
        pasts = [nothing if p is None else p for p in map(self.cache.longest_start, lines)]
        by_new_slots = defaultdict(list)
        for row, (line, past) in enumerate(zip(lines, pasts, strict=True)):
            by_new_slots[len(line) - past.size(3)].append(row)
        features = prefixes.new_empty(len(lines), width)
        for count, rows in by_new_slots.items():
            new = slots[rows, None] + torch.arange(1 - count, 1, device=slots.device)
            features[rows] = self._read_on(
                [lines[row] for row in rows],
                [pasts[row] for row in rows],
                moves.flatten()[new],
                prefixes[rows],
            )
        return self._over_legal(features, legal_moves)

    def _read(self, positions: Positions, noise: Tensor | None = None) -> Tensor:
        """Return (B, width) from one pass over all the games."""
        moves, slots = _games(positions)
        visible = _visible(moves)
        plies = visible.sum(2) - 1
        own_plies = plies.flatten()[slots]
        prefixes = self._prefixes(positions, own_plies, noise)
        # Each position of a game writes the same prefix into the game's first slot.
        spread = prefixes.new_zeros(moves.numel(), prefixes.size(1))
        spread = spread.index_put((slots - own_plies,), prefixes).unflatten(0, moves.shape)
        x = read_slots(self.blocks, self._embed(moves, plies, spread), plies, visible)[0]
        return x.flatten(0, 1)[slots]

    def _read_on(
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
            self.cache.keep(line, torch.cat([past, more], 3))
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
        scores = self._logits(features).gather(1, self.vocabulary.word(legal_moves))
        return normalise_over_legal(scores, legal_moves)


def _games(positions: Positions) -> tuple[Tensor, Tensor]:
    if GAME_MOVES not in positions.columns:
        raise ChessexpError(
            "model=sequence reads a game's moves, and these positions come without them. "
            "Give history=True to encode_positions, or to PositionsDataModule."
        )
    return positions.columns[GAME_MOVES], positions.columns[GAME_SLOTS]


def _visible(moves: Tensor) -> Tensor:
    """Return (R, T, T): a slot sees itself and the earlier slots of its own game."""
    game, slot = (
        (moves == NO_MOVE).long().cumsum(1),
        torch.arange(moves.size(1), device=moves.device),
    )
    return (game[:, :, None] == game[:, None]) & (slot[:, None] >= slot)
