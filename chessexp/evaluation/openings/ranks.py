"""How a player's opening moves rank among those of a book."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import chess
import chess.pgn

from chessexp.errors import ChessexpError
from chessexp.evaluation.metrics import Metric, Tallies, estimate, tally
from chessexp.evaluation.openings.books import BOOK_PLIES, Book, popular_positions, sample_book
from chessexp.notation.games import new_game
from chessexp.players.base import Player

OPENING_RANK = Metric("opening_rank", "opening rank", decimals=2, higher_is_better=False, least=1)
BOOK_TOP1 = Metric("book_top1", "book top-1", "%", 1, main=True, interval="wilson")
BOOK_DEPTH = Metric("book_depth", "answers in book", decimals=1, least=0)
LINES = 10
POSITIONS = 200
LINE_PLIES = 4  # the moves that define a popular line, which the player does not choose


@dataclass
class Line:
    """One game against the book, from the moves in `opening` on."""

    color: chess.Color  # the player's
    opening: str  # in SAN; empty for the main line
    board: chess.Board
    answers: list[dict[str, Any]] = field(default_factory=list)
    ended_by: str | None = None  # "player", with a move the book lacks, or "book", having no more

    @property
    def ranks(self) -> list[int]:
        return [answer["rank"] for answer in self.answers if answer["rank"] is not None]

    def to_json(self) -> dict[str, Any]:
        return {
            "color": chess.COLOR_NAMES[self.color],
            "opening": self.opening,
            "moves": chess.Board().variation_san(self.board.move_stack),
            "ranks": self.ranks,
            "answers": self.answers,
            "ended_by": self.ended_by,
        }


@dataclass(frozen=True)
class OpeningRanks:
    player: dict[str, Any]
    book: str
    lines: list[Line]
    fixed_positions: dict[str, bool]  # FEN: whether the player chose the most popular move

    def tallies(self) -> Tallies:
        # Both colours of an opening run through the same book moves, so they count as one game.
        ranks = ((line.opening, sum(line.ranks), len(line.ranks)) for line in self.lines)
        hits = ((fen, hit, 1) for fen, hit in self.fixed_positions.items())
        return {OPENING_RANK.name: tally(ranks), BOOK_TOP1.name: tally(hits)}

    def to_json(self) -> dict[str, Any]:
        tallies = self.tallies()
        depths = tally((line.opening, len(line.ranks), 1) for line in self.lines)
        return {
            "player": self.player,
            "book": self.book,
            "lines": [line.to_json() for line in self.lines],
            **estimate(tallies[OPENING_RANK.name], OPENING_RANK).fields("mean_rank"),
            **estimate(depths, BOOK_DEPTH).fields("book_depth"),
            "book_positions": len(self.fixed_positions),
            **estimate(tallies[BOOK_TOP1.name], BOOK_TOP1).fields("book_top1"),
        }

    def pgn_games(self) -> list[chess.pgn.Game]:
        records = []
        for line in self.lines:
            names = {line.color: self.player["name"], not line.color: f"book of {self.book}"}
            tags = {"White": names[chess.WHITE], "Black": names[chess.BLACK]}
            records.append(new_game(line.board, {"Event": "chessexp openings", **tags}))
        return records


def rank_openings(
    player: Player, book: Book | None = None, *, lines: int = LINES, positions: int = POSITIONS
) -> OpeningRanks:
    """Play the main line and the `lines` most popular ones against the book, with both colours.

    A player that leaves the book early is asked fewer and easier questions, so it is also asked
    for its move in the book's `positions` most played positions, which are the same for all.
    """
    book = book or sample_book()
    if not book.moves(chess.Board()):
        raise ChessexpError(
            f"The book {book.name} has no game from the starting position. Give one that has."
        )
    popular = (board for board in popular_positions(book, LINE_PLIES) if board.ply() == LINE_PLIES)
    games = [
        Line(color, chess.Board().variation_san(start.move_stack), start.copy())
        for start in [chess.Board(), *islice(popular, lines)]
        for color in chess.COLORS
    ]
    while waiting := [line for line in games if _reach_players_turn(line, book)]:
        for line, move in zip(waiting, player.moves([line.board for line in waiting]), strict=True):
            _answer(line, move, book.moves(line.board))
    boards = list(islice(filter(book.moves, popular_positions(book)), positions))
    fixed = {
        board.fen(): _rank(move, book.moves(board)) == 1
        for board, move in zip(boards, player.moves(boards), strict=True)
    }
    return OpeningRanks(player.describe(), book.name, games, fixed)


def _reach_players_turn(line: Line, book: Book) -> bool:
    while not line.ended_by:
        if line.board.ply() >= BOOK_PLIES or not (counts := book.moves(line.board)):
            line.ended_by = "book"
        elif line.board.turn == line.color:
            return True
        else:
            line.board.push(next(iter(counts)))
    return False


def _answer(line: Line, move: chess.Move, counts: dict[chess.Move, int]) -> None:
    line.answers.append(
        {
            "move_number": line.board.fullmove_number,
            "san": line.board.san(move),
            "rank": _rank(move, counts),
            "games": counts.get(move, 0),
            "most_popular": line.board.san(next(iter(counts))),
        }
    )
    line.board.push(move)
    if move not in counts:
        line.ended_by = "player"


def _rank(move: chess.Move, counts: dict[chess.Move, int]) -> int | None:
    """Return the move's place, which equally popular moves share; None outside the book."""
    return 1 + sum(games > counts[move] for games in counts.values()) if move in counts else None
