"""Whole games as python-chess objects, read as `prepare` reads them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from chessexp.config.data import PrepareSettings
from chessexp.datamodules.preparing.blocks import read_blocks
from chessexp.datamodules.preparing.parsing import ParsedGames, parse_games, read_timing
from chessexp.datamodules.preparing.sifting import Skip, count_skips, no_games_error, sift_block
from chessexp.datamodules.preparing.sources import Source, find_parts, source_names
from chessexp.notation.games import Game, Place
from chessexp.notation.moves import decode_move
from chessexp.notation.pgn import GameText, number_games
from chessexp.notation.tags import read_rating, read_start
from chessexp.notation.text import decode_lines

_KEEP_ALL = PrepareSettings(keep_bots=True, keep_abandoned=True)
_shared_move = cache(decode_move)


def read_games(
    source: Source,
    *,
    skipped: Counter[str] | None = None,
    on_skip: Callable[[Skip], None] | None = None,
) -> Iterator[Game]:
    """Yield every readable game of standard chess in a source, whoever played it.

    The others are counted by reason in `skipped`, and given to `on_skip`.
    A source with no such game is an error.
    """
    counts: dict[str, int] = {}
    examples: dict[str, list[str]] = {}
    found = False
    for block in read_blocks(find_parts(source)):
        candidates, unwanted = sift_block(block.text, block.place, _KEEP_ALL)
        parsed, unreadable = parse_games(candidates)
        count_skips(unwanted + unreadable, counts, examples)
        if skipped is not None:
            skipped.update(skip.reason.value for skip in unwanted + unreadable for _ in skip.lines)
        if on_skip is not None:
            for skip in sorted(unwanted + unreadable, key=lambda skip: skip.place):
                on_skip(skip)
        if parsed:
            found = True
            yield from _as_games(parsed)
    if not found:
        raise no_games_error(source_names(source), counts, examples)


def read_game_texts(source: Source) -> Iterator[tuple[Place, GameText]]:
    """Yield every game of a source with its moves still unread, for a caller that skips none."""
    for block in read_blocks(find_parts(source)):
        for line, game in number_games(decode_lines(block.text), block.place.line):
            yield block.place._replace(line=line), game


def _as_games(parsed: ParsedGames) -> Iterator[Game]:
    extents = pairwise(parsed.offsets.tolist())
    timing = read_timing(parsed)
    for (place, text), game_id, (start, end), base, increment in zip(
        parsed.games, parsed.game_ids, extents, timing.bases, timing.increments, strict=True
    ):
        yield Game(
            game_id=int(game_id),
            start=read_start(text.tags.get("FEN")),
            moves=[_shared_move(index) for index in parsed.moves[start:end].tolist()],
            white_elo=read_rating(text.tags.get("WhiteElo")),
            black_elo=read_rating(text.tags.get("BlackElo")),
            result=text.result,
            tags=text.tags,
            base_seconds=base,
            increment_seconds=increment,
            clocks=_as_list(timing.clocks[start:end]),
            clocks_after=_as_list(timing.clocks_after[start:end]),
            evals=_as_list(parsed.evals[start:end]),
            place=place,
        )


def _as_list(clocks: NDArray[np.float32]) -> list[float | None]:
    if np.isnan(clocks).all():
        return []
    return [None if math.isnan(seconds) else seconds for seconds in clocks.tolist()]
