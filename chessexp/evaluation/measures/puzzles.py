"""The measure `puzzles`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from chessexp.config.section import Count, Text
from chessexp.errors import ChessexpError
from chessexp.evaluation.measuring import Measure, MeasureSettings, Result, digest_lines
from chessexp.evaluation.puzzles.puzzle_file import Puzzle, read_puzzles
from chessexp.evaluation.puzzles.solving import PUZZLES_SOLVED, solve_puzzles, tally_attempts
from chessexp.formatting import format_table, interval
from chessexp.players.base import Player


class PuzzlesSettings(MeasureSettings):
    file: Text | None = None
    """Lichess's puzzle CSV or an EPD suite, plain or compressed"""
    max_puzzles: Count | None = None
    """solve only the first N puzzles"""


class PuzzlesMeasure(Measure):
    """Solve Lichess puzzles.

    example: chessexp measure puzzles pretrained --file puzzles.csv.zst --max-puzzles 2000
    """

    Settings = PuzzlesSettings
    settings: PuzzlesSettings
    metrics = (PUZZLES_SOLVED,)

    def run(self, player: Player) -> Result:
        results = solve_puzzles(player, self._puzzles())
        return Result(results.to_json(), {PUZZLES_SOLVED.name: tally_attempts(results.attempts)})

    def check(self) -> None:
        if not list(self._puzzles()):
            raise ChessexpError(f"{self.settings.file} holds no puzzle. Give another file.")

    def cache_key(self) -> dict[str, Any]:
        questions = ((p.start.fen(), p.moves, p.answers, p.rating) for p in self._puzzles())
        return {"puzzles": digest_lines(questions)}

    def _puzzles(self) -> Iterator[Puzzle]:
        if not self.settings.file:
            raise ChessexpError(
                "The measure puzzles has no puzzles to set. Name Lichess's puzzle CSV or an EPD "
                "suite with --file=FILE."
            )
        return islice(read_puzzles(self.settings.file), self.settings.max_puzzles)

    @classmethod
    def render(cls, summary: dict[str, Any]) -> str:
        rating = "none, as the file has none"
        if summary["bands"]:
            rating = interval(summary, "rating", ".0f")
        rows = [
            [name, band["puzzles"], band["solved"], interval(band, "rate", ".1%")]
            for name, band in {**summary["bands"], "all": summary}.items()
        ]
        table = format_table(["rating", "puzzles", "solved", "share"], rows)
        return f"{summary['player']['name']}: puzzle rating {rating}\n\n{table}"
