"""The measure `openings`."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import chess
from pydantic import Field, model_validator

from chessexp.caching import digest_file
from chessexp.config.section import Count, Text, Whole
from chessexp.errors import ChessexpError
from chessexp.evaluation.game_sources import load_games
from chessexp.evaluation.measuring import Measure, MeasureSettings, Result, changed, digest_games
from chessexp.evaluation.openings.books import Book, is_polyglot, open_book
from chessexp.evaluation.openings.ranks import (
    BOOK_DEPTH,
    BOOK_TOP1,
    LINES,
    OPENING_RANK,
    POSITIONS,
    rank_openings,
)
from chessexp.formatting import format_table, interval
from chessexp.players.base import Player


class OpeningsSettings(MeasureSettings):
    book: Text | None = None
    """a Polyglot .bin, PGN or a prepared folder; by default the embedded master games"""
    explorer: Literal["lichess", "masters"] | None = None
    """use Lichess's opening explorer as the book; needs LICHESS_TOKEN"""
    max_games: Count | None = None
    """build the book from only the first N games of --book"""
    lines: Annotated[Whole, Field(le=1000)] = LINES
    """popular lines to play besides the main one, with each colour"""
    positions: Annotated[Count, Field(le=100_000)] = POSITIONS
    """size of the fixed set of book positions"""

    @model_validator(mode="after")
    def _one_book(self) -> Self:
        if self.book and self.explorer:
            raise ChessexpError("--explorer is not allowed with --book. Give one of them.")
        return self

    def refuse_unused(self) -> None:
        if self.max_games and self.book is None:
            raise ChessexpError("--max-games needs --book. Give a book, or leave it out.")
        if self.max_games and self.book and is_polyglot(self.book):
            raise ChessexpError("--max-games needs games, and a Polyglot book holds none. Drop it.")


def rank_rows(summary: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"line": line["opening"] or "main line", "color": line["color"], **answer}
        for line in summary["lines"]
        for answer in line["answers"]
    ]


class OpeningsMeasure(Measure):
    """Rank a player's opening moves against a book.

    example: chessexp measure openings pretrained --book games.pgn
    """

    Settings = OpeningsSettings
    settings: OpeningsSettings
    metrics = (BOOK_TOP1, OPENING_RANK)
    figures = (replace(OPENING_RANK, name="mean_rank"), BOOK_DEPTH)
    plays_games = True

    @cached_property
    def book(self) -> Book:
        settings = self.settings
        return open_book(settings.book, explorer=settings.explorer, max_games=settings.max_games)

    def run(self, player: Player) -> Result:
        settings = self.settings
        ranks = rank_openings(player, self.book, lines=settings.lines, positions=settings.positions)
        if self.context.save_games:
            self.context.save_games(ranks.pgn_games())
        summary = ranks.to_json()
        return Result(summary, ranks.tallies(), tables={"ranks": rank_rows(summary)})

    def check(self) -> None:
        if self.settings.explorer:
            self.book.moves(chess.Board())
        elif self.settings.book:
            open_book(self.settings.book, max_games=1)

    def cache_key(self) -> dict[str, Any]:
        settings, book = self.settings, self.settings.book
        if book and is_polyglot(book):
            book = digest_file(Path(book).expanduser())
        elif book:
            book = digest_games(load_games(book, max_games=settings.max_games, split="train"))
        key = {"opening_lines": settings.lines, "book": book}
        return key | changed(settings, "explorer", "positions")

    @classmethod
    def render(cls, summary: dict[str, Any]) -> str:
        rows = []
        for line in summary["lines"]:
            answers = [f"{answer['san']}({answer['rank'] or 'out'})" for answer in line["answers"]]
            rows.append([line["opening"] or "main line", line["color"], " ".join(answers)])
        return (
            f"{summary['player']['name']} against the book of {summary['book']}\n\n"
            f"{format_table(['from', 'as', 'answers (rank)'], rows)}\n\n"
            f"mean rank: {interval(summary, 'mean_rank', '.2f')}\n"
            f"answers in book, per line: {interval(summary, 'book_depth', '.1f')}\n"
            f"most popular move in {summary['book_positions']} fixed positions: "
            f"{interval(summary, 'book_top1', '.1%')}"
        )
