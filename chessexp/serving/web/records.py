"""What a PGN says besides its moves. The page keeps it, and sends it back with each request."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import chess

from chessexp.notation.clocks import Clocks, read_clocks_after, true_time_control
from chessexp.notation.ratings import MAX_RATING
from chessexp.notation.tags import read_rating
from chessexp.notation.time_controls import read_time_control
from chessexp.serving.web.json_fields import list_field, number_field, typed_field

ASSUMED_RATING = 1500  # where the PGN gives neither player's
_COMMAND = re.compile(r"\[%[^][]*\]")


@dataclass(frozen=True)
class Record:
    tags: dict[str, str]
    result: str
    white_rating: int | None
    black_rating: int | None
    time_control: str | None  # in seconds, where the tag may give minutes
    clocks: list[float | None]  # each side's at the start, then the mover's after each move
    comments: list[str]  # before the first move, then after each, without commands such as %clk

    @classmethod
    def from_pgn(
        cls, tags: dict[str, str], result: str, board: chess.Board, comments: Mapping[int, str]
    ) -> "Record":
        """`board` is after the last move, and a comment's key is the number of moves before it."""
        notes = [comments.get(ply, "") for ply in range(len(board.move_stack) + 1)]
        moves = "".join(
            f"{move} {{{' '.join(_COMMAND.findall(note))}}} "
            for move, note in zip(board.move_stack, notes[1:], strict=True)
        )
        control = true_time_control(tags.get("TimeControl"), moves)
        full = None if "FEN" in tags else read_time_control(control)[0]
        after = read_clocks_after(moves, tags.get("TimeControl"), full, len(board.move_stack))
        known = [None if math.isnan(seconds) else seconds for seconds in after]
        return cls(
            tags=tags,
            result=result,
            white_rating=read_rating(tags.get("WhiteElo")),
            black_rating=read_rating(tags.get("BlackElo")),
            time_control=control,
            clocks=[full, full, *known] if any(each is not None for each in known) else [],
            comments=[" ".join(_COMMAND.sub(" ", note).split()) for note in notes],
        )

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> "Record":
        tags = typed_field(sent, "tags", dict, {})
        return cls(
            tags={name: typed_field(tags, name, str, "") for name in tags},
            result=typed_field(sent, "result", str, "*"),
            white_rating=int(number_field(sent, "white_rating", MAX_RATING)) or None,
            black_rating=int(number_field(sent, "black_rating", MAX_RATING)) or None,
            time_control=typed_field(sent, "time_control", str, None),
            clocks=list_field(sent, "clocks", int | float | None),
            comments=list_field(sent, "comments", str),
        )

    def ratings(self, mover: chess.Color) -> tuple[int, int]:
        """Return the mover's rating, then the opponent's. One that is unknown is the other."""
        white = self.white_rating or self.black_rating or ASSUMED_RATING
        black = self.black_rating or white
        return (white, black) if mover == chess.WHITE else (black, white)

    def clocks_at(self, plies: int) -> Clocks:
        """Return the clocks after that many moves. Past the last that was noted, none is known."""
        before = [*self.clocks, *[None] * (plies + 2 - len(self.clocks))]
        base, increment = read_time_control(self.time_control)
        return Clocks(before[plies], before[plies + 1], base, increment, before[:plies])
