"""The `opening_rank` callback."""

from functools import cached_property

import chess
from lightning.pytorch import Trainer

from chessexp.evaluation.openings.books import Book, open_book
from chessexp.evaluation.openings.ranks import rank_openings
from chessexp.evaluation.pgn_export import write_games
from chessexp.players.base import Player
from chessexp.training.callbacks.playing_callback import PlayingCallback, wandb_logger

SCALARS = ("mean_rank", "book_depth", "book_top1")
ANSWER_COLUMNS = ("move_number", "san", "rank", "games", "most_popular")


class OpeningRank(PlayingCallback):
    """Logs how the network's opening moves rank in a book; see `rank_openings`."""

    name = "opening_rank"

    def __init__(
        self,
        every_steps: int = 1000,
        book: str | None = None,
        explorer: str | None = None,
        max_games: int = 50_000,
        lines: int = 10,
        positions: int = 200,
    ) -> None:
        super().__init__(every_steps)
        self.source, self.explorer = None if book is None else str(book), explorer
        self.max_games = self.whole_number("max_games", max_games, 1)
        self.lines = self.whole_number("lines", lines, 0)
        self.positions = self.whole_number("positions", positions, 1)

    def check(self) -> None:
        if self.explorer is not None:
            self.book.moves(chess.Board())
        elif self.source is not None:
            open_book(self.source, max_games=1)

    @cached_property
    def book(self) -> Book:
        return open_book(self.source, explorer=self.explorer, max_games=self.max_games)

    def measure(self, player: Player, trainer: Trainer) -> dict[str, float | None]:
        ranks = rank_openings(player, self.book, lines=self.lines, positions=self.positions)
        write_games(self.pgn_path(trainer), ranks.pgn_games())
        result = ranks.to_json()
        if logger := wandb_logger(trainer):
            rows = [
                [line["opening"] or "main line", line["color"], *map(answer.get, ANSWER_COLUMNS)]
                for line in result["lines"]
                for answer in line["answers"]
            ]
            columns = ["line", "color", *ANSWER_COLUMNS]
            logger.log_table("openings/ranks", columns, rows, step=trainer.global_step)
        names = [f"{name}{end}" for name in SCALARS for end in ("", "_low", "_high")]
        return {f"openings/{name}": result[name] for name in names}
