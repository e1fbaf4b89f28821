"""Parsed games as the rows of a shard."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chessexp.datamodules.preparing.clocks import Timing, read_timing
from chessexp.datamodules.preparing.pgn.parsing import ParsedGames, list_legal_moves, spans
from chessexp.datamodules.schema import SCHEMA, SPLITS, in_split
from chessexp.notation.tags import read_player, read_rating

_OUTCOMES = {"1-0": (1, -1), "0-1": (-1, 1), "1/2-1/2": (0, 0), "*": (None, None)}


def build_rows(parsed: ParsedGames, games: int | None = None) -> dict[str, pa.Table]:
    """Return the rows of the first `games` games, or of all, for each split that has some."""
    members = {split: np.flatnonzero(in_split(parsed.game_ids[:games], split)) for split in SPLITS}
    timing = read_timing(parsed)
    return {
        split: _build_table(parsed, timing, chosen, held_out=split != "train")
        for split, chosen in members.items()
        if len(chosen)
    }


def _build_table(
    parsed: ParsedGames, timing: Timing, chosen: NDArray[np.intp], held_out: bool
) -> pa.Table:
    texts = [parsed.games[index].text for index in chosen.tolist()]
    tags = [text.tags for text in texts]
    starts, lengths = parsed.offsets[chosen], np.diff(parsed.offsets)[chosen]
    rows = spans(starts, lengths)
    game = np.repeat(np.arange(len(chosen), dtype=np.int32), lengths)
    ply = (rows - starts[game]).astype(np.int16)
    # Indices into lists that hold White's value and then Black's, game after game.
    mover = 2 * game + ~parsed.white_to_move[rows]

    ratings = [read_rating(each.get(name)) for each in tags for name in ("WhiteElo", "BlackElo")]
    players = [read_player(each.get(name)) for each in tags for name in ("White", "Black")]
    outcomes = [outcome for text in texts for outcome in _OUTCOMES[text.result]]
    clocks = timing.clocks[rows]
    increments = [  # the first mover's, then the opponent's
        0 if is_berserk else timing.increments[index]
        for index, sides in zip(chosen.tolist(), timing.berserks[chosen].tolist(), strict=True)
        for is_berserk in sides
    ]

    tokens = pa.py_buffer(parsed.tokens.take(rows, axis=0))
    columns = {
        "tokens": pa.Array.from_buffers(SCHEMA.field("tokens").type, len(rows), [None, tokens]),
        "move": parsed.moves[rows],
        "game_id": parsed.game_ids[chosen][game],
        "ply": ply,
        "elo": _spread("elo", ratings, mover),
        "opponent_elo": _spread("opponent_elo", ratings, mover ^ 1),
        "player": _spread("player", players, mover),
        "outcome": _spread("outcome", outcomes, mover),
        "base_seconds": _spread("base_seconds", timing.bases, chosen[game]),
        "increment_seconds": _spread("increment_seconds", increments, 2 * game + ply % 2),
        "clock": pa.array(clocks, mask=np.isnan(clocks)),
        "legal_moves": list_legal_moves([parsed.pgn[index] for index in chosen])
        if held_out
        else pa.nulls(len(rows), SCHEMA.field("legal_moves").type),
    }
    return pa.table(columns, schema=SCHEMA)


def _spread(column: str, values: Sequence[object], indices: NDArray[np.integer]) -> pa.Array:
    array = pa.array(values, SCHEMA.field(column).type)
    return (
        pa.nulls(len(indices), array.type)
        if array.null_count == len(array)
        else array.take(indices)
    )
