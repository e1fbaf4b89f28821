"""The game that a browser tab sends with each request, and what the page is told about it."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import parse_fen
from chessexp.notation.ratings import MAX_RATING
from chessexp.notation.tokens import encode_board, spell
from chessexp.serving.opinions import MAX_TEMPERATURE
from chessexp.serving.web.json_fields import Json, list_field, number_field, typed_field
from chessexp.serving.web.pgn_writing import played_game, recorded_game, with_side_lines
from chessexp.serving.web.records import Record

MAX_PLIES = 2000


@dataclass(frozen=True)
class WebGame:
    whole: chess.Board  # after all the game's moves
    board: chess.Board  # after those that the page shows
    human: chess.Color
    rating: int | None
    temperature: float
    seed: int
    elo: int | None = None  # the model's strength, which stands in for rating and temperature
    record: Record | None = None  # of a game that is looked at, with no model to move in it
    side_lines: Sequence[chess.Board] = ()

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> "WebGame":
        start = parse_fen(typed_field(sent, "start", str, chess.STARTING_FEN))
        whole = _after_moves(start, typed_field(sent, "moves", list, []))
        board, plies = whole.copy(), len(whole.move_stack)
        for _ in range(plies - int(number_field(sent, "shown", plies, default=plies))):
            board.pop()
        record = typed_field(sent, "record", dict, None)
        return cls(
            whole=whole,
            board=board,
            human=sent.get("human") != "black",
            rating=int(number_field(sent, "rating", MAX_RATING)) or None,
            temperature=number_field(sent, "temperature", MAX_TEMPERATURE),
            seed=typed_field(sent, "seed", int, 0),
            elo=int(number_field(sent, "elo", MAX_RATING)) or None,
            record=None if record is None else Record.from_json(record),
            side_lines=[_after_moves(start, line) for line in list_field(sent, "side_lines", list)],
        )

    def describe(self) -> Json:
        board = self.board
        # People play on where a draw could be claimed, so only the model's games end there.
        is_last = len(board.move_stack) == len(self.whole.move_stack) and not self.record
        ending = _ending(board) if is_last or not any(board.legal_moves) else None
        return {
            "fen": board.fen(),
            "turn": chess.COLOR_NAMES[board.turn],
            "check": board.is_check(),
            "last_move": board.peek().uci() if board.move_stack else None,
            "legal_moves": [] if ending else [move.uci() for move in board.legal_moves],
            "ending": ending,
            "result": self.record.result if self.record else self._result(),
            "tokens": spell(encode_board(board)).split(),
            "history": self._history(),
        }

    def to_pgn(self, player_name: str, date: datetime.date, settings: Json | None = None) -> str:
        """`settings` are the model's, each written as a tag of its side, such as BlackElo."""
        if self.record:
            game = recorded_game(self.whole, self.record)
        else:
            model = {"": player_name} | (settings or {})
            game = played_game(self.whole, self._result(), self.human, model, date)
        return with_side_lines(game, self.side_lines)

    def _result(self) -> str:
        if self.whole.is_checkmate():
            return self.whole.result()
        return "1/2-1/2" if _ending(self.whole) else "*"

    def _history(self) -> list[Json]:
        replay, history = self.whole.root(), []
        for move in self.whole.move_stack:
            number, color = replay.fullmove_number, chess.COLOR_NAMES[replay.turn]
            history.append({"number": number, "color": color, "san": replay.san_and_push(move)})
        return history


def check_length(plies: int) -> None:
    if plies > MAX_PLIES:
        raise ChessexpError(f"The game is over {MAX_PLIES} plies long. Start from a FEN instead.")


def _after_moves(start: chess.Board, moves: Sequence[Any]) -> chess.Board:
    check_length(len(moves))
    board = start.copy()
    for word in moves:
        try:
            if not board.push_uci(str(word)):
                raise chess.IllegalMoveError
        except ValueError as error:
            raise ChessexpError(
                f"The game has an illegal move, {str(word)[:40]!r}. Start a new game."
            ) from error
    return board


def _ending(board: chess.Board) -> str | None:
    if board.is_checkmate():
        return f"Checkmate. {chess.COLOR_NAMES[not board.turn].capitalize()} wins"
    if board.is_stalemate():
        return "Draw by stalemate"
    if board.is_insufficient_material():
        return "Draw by insufficient material"
    if board.is_fifty_moves():
        return "Draw by the fifty-move rule"
    return "Draw by repetition" if board.is_repetition(3) else None
