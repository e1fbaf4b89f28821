"""The settings under `judge`."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from chessexp.config.section import Count, OneOrMany, Section, Text, Whole

MAX_GAMES = 5000  # of a match
MAX_NODES = 100_000_000  # of a search
STAGES = ("move_matching", "openings", "match", "collapse")  # those judged by default

Names = Annotated[
    tuple[Text, ...],
    OneOrMany,
    BeforeValidator(lambda names: names or []),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
]


class JudgeSettings(Section):
    """conf/judge/default.yaml explains each."""

    prefix: ClassVar[str] = "judge."

    stages: Names = STAGES
    games: Text | None = None
    max_games: Count | None = 1000
    skip_plies: Whole = 10
    by: Names = ()
    book: Text | None = None
    book_games: Count | None = 20_000
    opening_lines: Whole = 10
    opponent: Text = "stockfish:1"
    match_games: Annotated[Count, Field(ge=2, le=MAX_GAMES)] = 40
    time_control: Text | None = None
    collapse_positions: Count = 100
    collapse_nodes: Annotated[Count, Field(le=MAX_NODES)] = 20_000
    puzzles: Text | None = None
    max_puzzles: Count | None = 1000
    play_for: Literal["win", "draw", "loss"] | None = None
    device: Text = "cpu"
    seed: Whole = 0
