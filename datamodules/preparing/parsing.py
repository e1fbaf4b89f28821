"""The main lines of many games as arrays of moves and clocks, by the compiled parser."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import rust_pgn_reader_python_binding as compiled
from numpy.typing import NDArray

from chessexp.datamodules.preparing.sifting import Candidate, Skip, skip_game
from chessexp.datamodules.schema import MATE_PAWNS, hash_game
from chessexp.notation.clocks import (
    comments_by_move,
    has_times,
    is_berserk,
    read_clocks,
    true_time_control,
)
from chessexp.notation.moves import MOVE_COUNT
from chessexp.notation.parsing import MAX_PLIES, Fault, Reason, read_main_line
from chessexp.notation.pgn import GameText
from chessexp.notation.tags import read_start
from chessexp.notation.time_controls import is_daily, read_time_control
from chessexp.notation.vectorised import encode_boards, encode_moves

# What the compiled parser can be trusted with: it passes over 0000, 5 and ?.
_STANDARD = re.compile(
    r"(?:\s++|[1-9][0-9]*+\.++|\{[^}]*+\}|\$[0-9]++|\.\.\."
    r"|(?:[KQRBNa-h][a-h1-8x=QRBN]++|O-O(?>-O|)|0-0(?>-0|))[+#]?+[!?]*+(?!\w)|)*+"
)
_EVAL_WITH_DEPTH = re.compile(r"(%eval [-+.0-9]++),[0-9]++")


@dataclass(frozen=True)
class ParsedGames:
    """G readable games, with one row for each of their N moves."""

    games: list[Candidate]
    pgn: list[str]  # as the compiled parser accepted them
    game_ids: NDArray[np.uint64]  # (G,)
    offsets: NDArray[np.intp]  # (G + 1,) where each game's rows begin
    tokens: NDArray[np.uint8]  # (N, 76) the position before the move
    white_to_move: NDArray[np.bool_]  # (N,)
    moves: NDArray[np.int16]  # (N,)
    clocks_after: NDArray[np.float32]  # (N,) the mover's seconds after the move, or NaN
    evals: NDArray[np.float32]  # (N,) the mover's lead in pawns before the move, or NaN


def parse_games(candidates: Sequence[Candidate]) -> tuple[ParsedGames | None, list[Skip]]:
    """Return the games whose every move is legal (None if there are none), and the others."""
    faults: dict[int, Fault] = {}
    pgn = []
    for index, (_, game) in enumerate(candidates):
        try:
            trusted = game.is_exported or _STANDARD.fullmatch(game.moves)
            pgn.append(_for_compiled_parser(game, game.moves if trusted else _respelt(game)))
        except Fault as fault:
            faults[index] = fault
            pgn.append("*")
    if not pgn:
        return None, []

    chunk = _compile(pgn)
    respelt = False
    for index in set(_doubtful(chunk)) - faults.keys():
        game = candidates[index].text
        try:
            pgn[index], respelt = _for_compiled_parser(game, _respelt(game)), True
        except Fault as fault:
            faults[index], pgn[index] = fault, "*"
    if respelt:
        chunk = _compile(pgn)
        for index in set(_doubtful(chunk)) - faults.keys():
            # python-chess found every move legal, so the two differ over the position.
            faults[index] = Fault(Reason.BAD_FEN, chunk.parse_errors[index] or "")

    skips = [skip_game(candidates[index].place, fault) for index, fault in faults.items()]
    kept = [index for index in range(len(pgn)) if index not in faults]
    return _gather(chunk, kept, candidates, pgn) if kept else None, skips


def list_legal_moves(pgn: Sequence[str]) -> pa.ListArray:
    """Return the legal moves before each move of games that `parse_games` kept, in index order."""
    chunk = _compile(pgn, legal_moves=True)
    moves = encode_moves(
        chunk.legal_move_from_squares, chunk.legal_move_to_squares, chunk.legal_move_promotions
    )
    offsets = chunk.legal_move_offsets.astype(np.int32)
    positions = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    ordered = (np.sort(positions * MOVE_COUNT + moves) % MOVE_COUNT).astype(np.int16)
    rows = spans(chunk.position_offsets[:-1], _lengths(chunk))
    return pa.ListArray.from_arrays(offsets, ordered).take(rows)


def spans(starts: NDArray[np.integer], lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the indices that the ranges cover, one range after another.

    >>> spans(np.array([10, 3]), np.array([2, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    ends = np.cumsum(lengths)
    return np.repeat(starts - (ends - lengths), lengths) + np.arange(lengths.sum())


def _respelt(game: GameText) -> str:
    """Return the main line in standard notation, by the grammar that takes every spelling."""
    board = read_start(game.tags.get("FEN"))
    moves, comments = read_main_line(game.moves, board)
    if not moves:
        raise Fault(Reason.NO_MOVES)
    return " ".join(
        board.san_and_push(move) + (comment and f" {{{comment}}}")
        for move, comment in zip(moves, comments[1:], strict=True)
    )


def _for_compiled_parser(game: GameText, moves: str) -> str:
    # It stops silently at a blank line. Only reaching the star proves that it read everything.
    text = moves.replace("\n", " ") + " *"
    if "#" in text:  # it reads an [%eval] only as a plain number, so a mate becomes a large one
        text = text.replace("%eval #-", f"%eval -{MATE_PAWNS}").replace(
            "%eval #", f"%eval {MATE_PAWNS}"
        )
    if "," in text:
        text = _EVAL_WITH_DEPTH.sub(r"\1", text)
    if "FEN" in game.tags:
        return f'[FEN "{read_start(game.tags["FEN"]).epd()} 0 1"]\n\n{text}'
    return text


def _compile(pgn: Sequence[str], legal_moves: bool = False) -> compiled.PyChunkView:
    games = compiled.parse_games_from_strings(
        list(pgn), num_threads=1, store_legal_moves=legal_moves
    )
    if len(games) != len(pgn) or games.num_chunks != 1:
        raise RuntimeError(f"The compiled parser returned {len(games)} of {len(pgn)} games.")
    return games.chunks[0]


def _lengths(chunk: compiled.PyChunkView) -> NDArray[np.intp]:
    return np.diff(chunk.move_offsets).astype(np.intp)


def _doubtful(chunk: compiled.PyChunkView) -> list[int]:
    lengths = _lengths(chunk)
    reached_star = np.array([outcome == "Unknown" for outcome in chunk.outcome])
    sound = chunk.valid & reached_star & (lengths > 0) & (lengths <= MAX_PLIES)
    return np.flatnonzero(~sound).tolist()


def _gather(
    chunk: compiled.PyChunkView, kept: list[int], candidates: Sequence[Candidate], pgn: list[str]
) -> ParsedGames:
    lengths = _lengths(chunk)[kept]
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    # The parser also records each game's final position, which has no move.
    positions = spans(chunk.position_offsets[kept], lengths)
    plies = spans(chunk.move_offsets[kept], lengths)
    white_to_move = chunk.turn[positions]
    tokens = encode_boards(
        chunk.boards.reshape(-1, 64).take(positions, axis=0),
        white_to_move,
        chunk.castling.take(positions, axis=0),
        chunk.en_passant[positions],
    )
    moves = encode_moves(chunk.from_squares, chunk.to_squares, chunk.promotions)[plies]
    ids = [hash_game(tokens[start], moves[start:end]) for start, end in pairwise(offsets.tolist())]
    # An [%eval] is White's, after the move that it follows.
    evals = np.roll(chunk.evals[plies], 1).clip(-MATE_PAWNS, MATE_PAWNS)
    evals[offsets[:-1]] = np.nan
    return ParsedGames(
        games=[candidates[index] for index in kept],
        pgn=[pgn[index] for index in kept],
        game_ids=np.array(ids, np.uint64),
        offsets=offsets,
        tokens=tokens,
        white_to_move=white_to_move,
        moves=moves,
        clocks_after=chunk.clocks[plies],
        evals=np.where(white_to_move, evals, 0 - evals),
    )


class Timing(NamedTuple):
    """The times of G games with N moves, in seconds."""

    bases: list[int | None]  # (G,)
    increments: list[int | None]  # (G,)
    berserks: NDArray[np.bool_]  # (G, 2) the first mover's, then the opponent's
    clocks: NDArray[np.float32]  # (N,) before the move, or NaN
    clocks_after: NDArray[np.float32]


def read_timing(parsed: ParsedGames) -> Timing:
    texts = [game.text for game in parsed.games]
    controls = [true_time_control(text.tags.get("TimeControl"), text.moves) for text in texts]
    bases, increments = map(list, zip(*map(read_time_control, controls), strict=True))
    starts = [None if "FEN" in x.tags else base for x, base in zip(texts, bases, strict=True)]

    # The compiled parser reads only clocks of the form h:mm:ss.
    after, offsets = parsed.clocks_after.copy(), parsed.offsets
    for game in np.flatnonzero(np.logical_or.reduceat(np.isnan(after), offsets[:-1])).tolist():
        if has_times(texts[game].moves):
            known = after[offsets[game] : offsets[game + 1]]
            moves = parsed.pgn[game].rpartition("\n")[2]  # without a FEN tag
            read = read_clocks(texts[game].tags, list(comments_by_move(moves))).readings[2:]
            if len(read) == len(known):
                np.copyto(known, np.array(read, np.float32), where=np.isnan(known))
    for game, control in enumerate(controls):
        if is_daily(control):
            after[offsets[game] : offsets[game + 1]] = np.nan

    # A PGN clock is read after the move, so the time before one is that of two plies earlier.
    before, plies = np.roll(after, 2), np.diff(offsets)
    firsts = after[offsets[:-1]].tolist()
    replies = [
        float(after[row + 1]) if count > 1 else None
        for row, count in zip(offsets, plies, strict=False)
    ]
    berserks = np.array(
        [
            (is_berserk(first, reply, start), is_berserk(reply, first, start))
            for first, reply, start in zip(firsts, replies, starts, strict=True)
        ]
    )
    full = np.array(starts, np.float32)
    for ply in (0, 1):
        games = np.flatnonzero(plies > ply)
        rows = offsets[games] + ply
        starts_full = ~berserks[games, ply] & ~np.isnan(after[rows])
        before[rows] = np.where(starts_full, full[games], after[rows])
    return Timing(bases, increments, berserks, before, after)
