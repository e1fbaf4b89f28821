"""The settings under `judge`."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from chessexp.config.section import Count, OneOrMany, Section, Text, Whole


class JudgeSettings(Section):
    """conf/judge/default.yaml explains each."""

    prefix: ClassVar[str] = "judge."

    stages: Annotated[tuple[Text, ...], OneOrMany, BeforeValidator(lambda names: names or [])] = (
        "move_matching",
        "openings",
        "match",
        "collapse",
    )
    games: Text | None = None
    max_games: Count | None = 1000
    skip_plies: Whole = 10
    book: Text | None = None
    book_games: Count | None = 20_000
    opening_lines: Whole = 10
    opponent: Text = "stockfish:1"
    match_games: Annotated[Count, Field(ge=2)] = 40
    collapse_positions: Count = 100
    collapse_nodes: Count = 20_000
    play_for: Literal["win", "draw", "loss"] | None = None
    device: Text = "cpu"
    seed: Whole = 0
