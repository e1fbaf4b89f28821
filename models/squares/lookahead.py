"""The board after each candidate move, on bitboards, and the head that scores a move by it.

All is elementwise on int64 tensors, with directions stacked so that there are few operations.
B: batch, L: moves, N: boards.
Sides are the mover, who plays up the board, then the opponent.
"""

from collections.abc import Callable
from functools import reduce

import chess
import torch
from torch import Tensor, nn

from chessexp.models.blocks import squared_relu
from chessexp.models.squares.board import (
    EMPTY,
    KING,
    PAWN,
    QUEEN,
    ROOK,
    THEIRS,
    MoverBoard,
    one_hot,
)
from chessexp.models.squares.heads import pick

_KINDS = ("queen", "rook", "bishop", "knight", "pawn")
THREATS = (
    *(f"{threat} {kind}" for threat in ("hanging", "outnumbered", "attacked") for kind in _KINDS),
    *("undefended", "check"),
)
# What is counted for each side. The checks are those that its own king may get.
COUNTS = (
    *THREATS,
    *("king zone attacked", "king zone attacked twice", "flight squares"),
    *(f"safe {kind} checks" for kind in _KINDS[:4]),
    *("queen contact checks", "passed", "doubled", "isolated", "rooks on open files", "outposts"),
    *(f"{kind} mobility" for kind in _KINDS[:4]),
    "space",
)
_MAPS = 7  # the squares that each kind attacks, and those attacked twice
MOVE_FEATURES = 2 * (len(COUNTS) + len(THREATS) + _MAPS + THEIRS)

# Steps as (files, ranks) that raise the square's number; each also has its opposite.
_LINES = ((0, 1), (1, 0), (1, 1), (-1, 1))
_JUMPS = ((1, 2), (-1, 2), (2, 1), (-2, 1))
# Queens; rooks and bishops; the rays from the king; the king; pawns; knights; jumps from the king.
_STEPS = (*[_LINES] * 5, _JUMPS, _JUMPS)
_SLIDERS = 3

_Shift = Callable[[Tensor, Tensor], Tensor]


def _signed(masks: object) -> Tensor:
    return torch.tensor(masks, dtype=torch.uint64, device="cpu").view(torch.int64)


def _landing(files: int, ranks: int) -> int:
    """Return the squares that a step can end on. As a mask, they also clear shifted sign bits."""
    return sum(
        bit
        for square, bit in enumerate(chess.BB_SQUARES)
        if 0 <= square % 8 - files < 8 and 0 <= square // 8 - ranks < 8
    )


def _ranks(*ranks: int) -> list[int]:
    """Return those ranks, counted from 1, as each side sees them."""
    return [sum(chess.BB_RANKS[(rank - 1) ^ flip] for rank in ranks) for flip in (0, 7)]


def popcount(bits: Tensor) -> Tensor:
    """Count the set bits, by adding ever wider fields in each half of the word."""
    halves = torch.stack([bits, bits >> 32]) & 0xFFFF_FFFF
    halves = halves - (halves >> 1 & 0x5555_5555)
    halves = (halves & 0x3333_3333) + (halves >> 2 & 0x3333_3333)
    nibbles = halves[0] + halves[1]
    octets = (nibbles & 0x0F0F_0F0F) + (nibbles >> 4 & 0x0F0F_0F0F)
    return octets * 0x0101_0101 >> 24 & 0xFF


def _merge(once: Tensor, twice: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Join the two attack maps along `dim`, and their maps of squares attacked twice."""
    (a, b), (c, d) = once.unbind(dim), twice.unbind(dim)
    return a | b, c | d | a & b


class Bitboards(nn.Module):
    """Holds the tables, so that they follow the network to its device. It has no weights."""

    compiled_apart = ("count",)  # its many small passes over the boards fuse into a few

    bit: Tensor  # (64,)
    shifts: Tensor  # (rows, 4 steps, 1)
    landings: Tensor  # (up and down, 2 sides, rows, 4 steps, 1)
    outpost_ranks: Tensor  # (2 sides, 1)
    far_half: Tensor  # (2 sides, 1)

    def __init__(self) -> None:
        super().__init__()
        landings = _signed(
            [
                [[[_landing(sign * f, sign * r) for f, r in row] for row in _STEPS]] * 2
                for sign in (1, -1)
            ]
        )
        landings[:, :, 4, :2] = landings[1, 0, 4] = landings[0, 1, 4] = 0  # pawns take forwards
        tables = {
            "shifts": torch.tensor([[f + 8 * r for f, r in row] for row in _STEPS]),
            "landings": landings,
            "outpost_ranks": _signed(_ranks(4, 5, 6)),
            "far_half": _signed(_ranks(5, 6, 7, 8)),
        }
        self.register_buffer("bit", _signed(chess.BB_SQUARES), persistent=False)
        for name, table in tables.items():
            self.register_buffer(name, table[..., None], persistent=False)

    def after(self, board: MoverBoard, origin: Tensor, target: Tensor) -> Tensor:
        """Return (2 sides, 6 kinds, B, 1 + L): the bitboards now, then after each move.

        A move is a pair of squares, so a pawn promotes to a queen.
        """
        kinds = torch.arange(EMPTY, device=origin.device)[:, None, None]
        # Summed rank by rank, since onnxruntime adds integers as doubles.
        by_rank = ((board.pieces == kinds).unflatten(2, (8, 8)) * self.bit[:8]).sum(3)
        by_rank = torch.bitwise_left_shift(by_rank, torch.arange(0, 64, 8, device=origin.device))
        now = reduce(torch.bitwise_or, by_rank.unbind(2))[..., None]  # (12, B, 1)

        moved = board.pieces.gather(1, origin)
        takes_en_passant = (moved == PAWN) & board.en_passant.gather(1, target)
        victim = torch.where(takes_en_passant, target - 8, target)
        placed = torch.where((moved == PAWN) & (target >= 56), QUEEN, moved)
        castles = (moved == KING) & (origin == chess.E1)
        rook = (target == chess.G1) * (chess.BB_H1 | chess.BB_F1) * castles
        rook = rook + (target == chess.C1) * (chess.BB_A1 | chess.BB_D1) * castles
        then = now & ~(self.bit[origin] | self.bit[victim]) | (placed == kinds) * self.bit[target]
        return torch.cat([now, then ^ (kinds == ROOK) * rook], 2).unflatten(0, (2, THEIRS))

    def attacks(self, pieces: Tensor, empty: Tensor) -> tuple[Tensor, Tensor]:
        """Return the maps (2 sides, 7, N), and the squares (2 sides, 3, N) that give check.

        A side's king is checked from the latter by a rook, a bishop and a knight.
        """
        king, queen, rook, bishop, knight, pawn = pieces.unbind(1)
        rows = [(queen, queen), (rook, bishop), *[(each, each) for each in (king, king, pawn)]]
        rows += [(knight, knight), (king, king)]
        sources = [each for first, second in rows for each in (first, first, second, second)]
        start = torch.stack(sources, 1).unflatten(1, (len(rows), 4))
        up = self._reach(start, empty, self.landings[0], torch.bitwise_left_shift)
        down = self._reach(start, empty, self.landings[1], torch.bitwise_right_shift)
        by_pair = _merge((up | down).unflatten(2, (2, 2)), (up & down).unflatten(2, (2, 2)), 3)
        once, twice = _merge(*by_pair, 2)
        straight, diagonal = by_pair[0].unbind(2)
        maps = [once[:, 3], once[:, 0], straight[:, 1], diagonal[:, 1], once[:, 5], once[:, 4]]
        seen, doubled = once[:, 0], twice[:, 0]
        for row in (1, 3, 4, 5):
            seen, doubled = seen | once[:, row], doubled | twice[:, row] | seen & once[:, row]
        checks = [straight[:, 2], diagonal[:, 2], once[:, 6]]
        return torch.stack([*maps, doubled], 1), torch.stack(checks, 1)

    def _reach(self, start: Tensor, empty: Tensor, landing: Tensor, shift: _Shift) -> Tensor:
        """Slide the sliders by a Kogge-Stone fill, then let everything take one more step."""
        slid, free = start[:, :_SLIDERS], empty & landing[0, 0]
        for length in (1, 2, 4):
            slid = slid | free & shift(slid, length * self.shifts[0])
            free = free & shift(free, length * self.shifts[0]) if length < 4 else free
        return shift(torch.cat([slid, start[:, _SLIDERS:]], 1), self.shifts) & landing

    def count(self, pieces: Tensor) -> tuple[Tensor, Tensor]:
        """Return `COUNTS` as (2 sides, 35, N), and the attack maps."""
        king, _, rook, bishop, knight, pawn = by_kind = pieces.unbind(1)
        own = reduce(torch.bitwise_or, by_kind)
        maps, checks = self.attacks(pieces, ~(own[0] | own[1]))
        zone, *by_officers, by_pawn, twice = maps.unbind(1)
        guarded = reduce(torch.bitwise_or, by_officers, by_pawn)  # by any piece but the king
        defended = guarded | zone
        their, attacked, their_own = maps.flip(0), defended.flip(0), own.flip(0)
        _, _, their_rook, their_bishop, their_knight, their_pawn, their_twice = their.unbind(1)

        by_minor = their_pawn | their_knight | their_bishop
        cheaper = [by_minor | their_rook, by_minor, their_pawn, their_pawn, their_pawn ^ their_pawn]
        by_cheaper, men = torch.stack(cheaper, 1), pieces[:, 1:]
        checks = torch.cat([checks[:, :1] | checks[:, 1:2], checks], 1)
        contact = their[:, QUEEN] & zone & their_twice & ~guarded & ~their_own
        counted = [
            men & (by_cheaper | (attacked & ~defended)[:, None]),
            men & (their_twice & ~twice)[:, None],
            men & attacked[:, None],
            torch.stack([own & ~king & ~defended, king & attacked], 1),
            zone[:, None] & torch.stack([attacked, their_twice, ~attacked & ~own], 1),
            checks & their[:, 1:5] & ~(defended | their_own)[:, None],
            contact[:, None],
            self._pawn_structure(pawn, by_pawn, rook, bishop | knight),
            maps[:, 1:5] & ~by_cheaper[:, :4] & ~own[:, None],
            (defended & ~attacked & self.far_half)[:, None],
        ]
        return popcount(torch.cat(counted, 1)), maps

    def _pawn_structure(self, pawn: Tensor, by_pawn: Tensor, rook: Tensor, minor: Tensor) -> Tensor:
        above, below = pawn << 8, pawn >> 8 & (1 << 56) - 1
        for length in (8, 16, 32):
            above, below = above | above << length, below | below >> length
        ahead, files = torch.stack([above[0], below[1]]), above | below | pawn
        both = torch.stack([ahead, files])
        east, west = self.landings[:, 0, 0, 1]
        beside_ahead, beside_files = both << 1 & east | both >> 1 & west
        counted = [
            pawn & ~(ahead | beside_ahead).flip(0),  # passed
            pawn & ahead,  # doubled
            pawn & ~beside_files,  # isolated
            rook & ~files,
            minor & self.outpost_ranks & by_pawn & ~beside_ahead.flip(0),
        ]
        return torch.stack(counted, 1)

    def forward(self, board: MoverBoard, origin: Tensor, target: Tensor) -> Tensor:
        """Return (B, L, MOVE_FEATURES) for the mover's moves between those squares."""
        pieces = self.after(board, origin, target)
        counts, maps = (x.unflatten(2, pieces.shape[2:]) for x in self.count(pieces.flatten(2)))
        counts = counts.float()
        change = counts[..., 1:] - counts[..., :1]
        features = [
            change.sign() * change.abs().sqrt(),  # mobility changes by tens, and threats by one
            counts[:, : len(THREATS), :, 1:].clamp(max=1),
            (maps[..., 1:] & self.bit[target] != 0).float(),
        ]
        moved, captured = board.pieces.gather(1, origin), board.pieces.gather(1, target) - THEIRS
        by_side = torch.cat(features, 1).flatten(0, 1).permute(1, 2, 0)
        return torch.cat([by_side, one_hot(moved, THEIRS), one_hot(captured, THEIRS)], 2)


class LookaheadHead(nn.Module):
    """Corrects a move's score from its two squares and from the board after it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squares = nn.Linear(width, 2 * width, bias=False)
        self.after = nn.Linear(MOVE_FEATURES, width)
        self.score = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.score.weight)

    def forward(self, x: Tensor, origin: Tensor, target: Tensor, after: Tensor) -> Tensor:
        as_origin, as_target = self.squares(x).chunk(2, -1)
        hidden = pick(as_origin, origin) + pick(as_target, target) + self.after(after)
        return self.score(squared_relu(hidden))[..., 0]
