"""The 91-token language for many positions at once. `tokens.py` is the plain reference.

N: positions. A board is 64 piece codes from a1 to h8: 0 is empty, 1 to 6 are White's pawn,
knight, bishop, rook, queen and king, and 7 to 12 are Black's.
"""

from functools import cache
from itertools import product

import chess
import numpy as np
from numpy.typing import NDArray

from chessexp.notation import tokens
from chessexp.notation.moves import PROMOTIONS, SQUARE_PAIRS
from chessexp.notation.tokens import MAX_PIECES, MAX_TOKENS

_BLACK = 6  # added to a piece type to give Black's code
_OFF_BOARD = 64
_SQUARES_IN_READING_ORDER = np.arange(64, dtype="<u2") ^ 56
_ROWS_IN_CACHE = 4096
_PIECE_LIST_BYTES = 2 * MAX_PIECES

_STRAIGHT = ((0, 1), (0, -1), (1, 0), (-1, 0))
_DIAGONAL = ((1, 1), (-1, 1), (1, -1), (-1, -1))
_KNIGHT_JUMPS = ((1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2))


def encode_boards(
    boards: NDArray[np.uint8],
    white_to_move: NDArray[np.bool_],
    castling: NDArray[np.bool_],
    en_passant_files: NDArray[np.int8],
) -> NDArray[np.uint8]:
    """Return tokens (N, 76) for boards (N, 64) of at most 32 pieces each.

    `castling` is (N, 4), in the order KQkq. An en passant file is that of a pawn which has just
    moved two squares, whether or not it can be taken, or -1.
    """
    files = _legal_en_passant_files(boards, white_to_move, en_passant_files)
    rights = castling.view(np.uint8) @ np.array([8, 4, 2, 1], np.uint8)
    endings = (white_to_move * 16 + rights) * 9 + files + 1
    encoded = np.empty((len(boards), MAX_TOKENS), np.uint8)
    for start in range(0, len(boards), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        encoded[rows] = _assemble(boards[rows], endings[rows])
    return encoded


def encode_moves(
    from_squares: NDArray[np.uint8], to_squares: NDArray[np.uint8], promotions: NDArray[np.int8]
) -> NDArray[np.int16]:
    """Return move indices. A promotion is a python-chess piece type, or -1 for none."""
    offsets = np.zeros(chess.KING + 1, np.int16)
    for rank, piece_type in enumerate(PROMOTIONS):
        offsets[piece_type or -1] = rank * SQUARE_PAIRS
    return offsets[promotions] + from_squares.astype(np.int16) * 64 + to_squares


def _assemble(boards: NDArray[np.uint8], endings: NDArray[np.intp]) -> NDArray[np.uint8]:
    count = len(boards)
    # A rank is one 64-bit word, so reversing the words puts a8 first.
    codes = np.ascontiguousarray(boards).view(np.uint64)[:, ::-1].copy().view(np.uint8)
    occupied = codes != 0
    lengths = 2 * np.bitwise_count(np.packbits(occupied).view(np.uint64)).astype(np.intp)
    pieces = tokens.FIRST_PIECE + chess.KING - codes + (codes > _BLACK) * np.uint8(2 * _BLACK)
    pairs = (pieces | _SQUARES_IN_READING_ORDER << 8).take(np.flatnonzero(occupied))
    piece_lists = np.concatenate([pairs.view(np.uint8), np.zeros(_PIECE_LIST_BYTES, np.uint8)])

    # Each row takes a full-length piece list; its ending then overwrites what is not its own.
    width = 1 + _PIECE_LIST_BYTES + MAX_TOKENS
    rows = np.empty((count, width), np.uint8)
    rows[:, 0] = tokens.BOS
    own_lists = _windows(piece_lists, _PIECE_LIST_BYTES)[np.cumsum(lengths) - lengths]
    rows[:, 1 : 1 + _PIECE_LIST_BYTES] = own_lists.view(np.uint8).reshape(count, -1)
    _windows(rows, MAX_TOKENS)[np.arange(count) * width + 1 + lengths] = _endings().take(endings)
    return rows[:, :MAX_TOKENS]


def _windows(array: NDArray[np.uint8], size: int) -> NDArray[np.void]:
    """View every run of `size` bytes as one item, so that indexing copies a run at a time."""
    return np.ndarray(array.size - size + 1, f"V{size}", array, strides=(1,))


@cache
def _endings() -> NDArray[np.void]:
    """Return all that can follow a piece list, by turn, castling rights and en passant file."""
    endings = []
    for white, rights, file in product((0, 1), product((0, 1), repeat=4), range(-1, 8)):
        ending = [tokens.SEP, tokens.WHITE_TO_MOVE if white else tokens.BLACK_TO_MOVE, tokens.SEP]
        ending += [tokens.FIRST_CASTLING + i for i, held in enumerate(rights) if held]
        ending.append(tokens.SEP)
        if file >= 0:
            ending += [tokens.EN_PASSANT, (chess.A6 if white else chess.A3) + file]
        endings.append(bytes([*ending, tokens.EOS]).ljust(MAX_TOKENS, bytes([tokens.PAD])))
    return np.frombuffer(b"".join(endings), f"V{MAX_TOKENS}")


def _legal_en_passant_files(
    boards: NDArray[np.uint8], white_to_move: NDArray[np.bool_], files: NDArray[np.int8]
) -> NDArray[np.int8]:
    """Keep a file only where a pawn can make the capture without leaving its king in check."""
    pushed = np.flatnonzero(files >= 0)
    rows, sides = np.tile(pushed, 2), np.repeat([-1, 1], len(pushed))
    white, neighbours = white_to_move[rows], files[rows] + sides
    origins = np.where(white, chess.A5, chess.A4) + neighbours
    pawns = np.where(white, chess.PAWN, chess.PAWN + _BLACK)
    able = (neighbours >= 0) & (neighbours < 8) & (boards[rows, origins] == pawns)
    rows, white, origins, victims = rows[able], white[able], origins[able], (origins - sides)[able]

    after = np.zeros((len(rows), _OFF_BOARD + 1), np.uint8)
    after[:, :64] = boards[rows]
    each = np.arange(len(rows))
    after[each, victims + np.where(white, 8, -8)] = pawns[able]
    after[each, origins] = after[each, victims] = 0

    legal = rows[~_is_in_check(after, white)]
    legal_files = np.full_like(files, -1)
    legal_files[legal] = files[legal]
    return legal_files


def _is_in_check(boards: NDArray[np.uint8], white: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Tell whether the side's king is attacked, on boards (N, 65) whose last square is empty."""
    rays, attacks = _attack_tables()
    kings = (boards == np.where(white, chess.KING, chess.KING + _BLACK)[:, None]).argmax(axis=1)
    seen = boards[np.arange(len(boards))[:, None, None], rays[kings]]  # (N, direction, distance)
    distances = (seen != 0).argmax(axis=2)
    nearest = np.take_along_axis(seen, distances[..., None], axis=2)[..., 0]
    is_enemy = (nearest > _BLACK) == white[:, None]
    return (is_enemy & attacks[np.arange(rays.shape[1]), distances, nearest]).any(axis=1)


@cache
def _attack_tables() -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return the squares along each ray from a king, and which pieces there would attack it."""
    directions = (*_STRAIGHT, *_DIAGONAL, *_KNIGHT_JUMPS)
    rays = np.full((64, len(directions), 7), _OFF_BOARD, np.intp)
    attacks = np.zeros((len(directions), 7, 2 * _BLACK + 1), np.bool_)
    for index, (right, up) in enumerate(directions):
        for square, step in product(range(64), range(1, 8)):
            file, rank = square % 8 + right * step, square // 8 + up * step
            if 0 <= file < 8 and 0 <= rank < 8:
                rays[square, index, step - 1] = 8 * rank + file
        for colour in (0, _BLACK):
            if (right, up) in _KNIGHT_JUMPS:
                attacks[index, 0, colour + chess.KNIGHT] = True
                continue
            slider = chess.BISHOP if right and up else chess.ROOK
            attacks[index, :, [colour + slider, colour + chess.QUEEN]] = True
            attacks[index, 0, colour + chess.KING] = True
            attacks[index, 0, colour + chess.PAWN] = right != 0 and up == (1 if colour else -1)
    return rays, attacks
