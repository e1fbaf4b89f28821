"""The game that a browser tab sends with each request, and what the page is told about it."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import chess
import chess.pgn

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import parse_fen
from chessexp.notation.ratings import MAX_RATING
from chessexp.notation.tokens import encode_board, spell
from chessexp.serving.opinions import MAX_TEMPERATURE

MAX_PLIES = 2000


@dataclass(frozen=True)
class WebGame:
    whole: chess.Board  # after all the game's moves
    board: chess.Board  # after those that the page shows
    human: chess.Color
    rating: int | None
    temperature: float
    seed: int

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> "WebGame":
        start, moves = (
            _field(sent, "start", str, chess.STARTING_FEN),
            _field(sent, "moves", list, []),
        )
        check_length(len(moves))
        whole = parse_fen(start)
        for word in moves:
            try:
                if not whole.push_uci(str(word)):
                    raise chess.IllegalMoveError
            except ValueError as error:
                raise ChessexpError(
                    f"The game has an illegal move, {str(word)[:40]!r}. Start a new game."
                ) from error
        board = whole.copy()
        for _ in range(len(moves) - int(_number(sent, "shown", len(moves), default=len(moves)))):
            board.pop()
        return cls(
            whole=whole,
            board=board,
            human=sent.get("human") != "black",
            rating=int(_number(sent, "rating", MAX_RATING)) or None,
            temperature=_number(sent, "temperature", MAX_TEMPERATURE),
            seed=_field(sent, "seed", int, 0),
        )

    def describe(self) -> dict[str, Any]:
        board, ending = self.board, _ending(self.board)
        return {
            "fen": board.fen(),
            "turn": chess.COLOR_NAMES[board.turn],
            "check": board.is_check(),
            "last_move": board.peek().uci() if board.move_stack else None,
            "legal_moves": [] if ending else [move.uci() for move in board.legal_moves],
            "ending": ending,
            "tokens": spell(encode_board(board)).split(),
            "history": self._history(),
        }

    def to_pgn(self, player_name: str, date: datetime.date) -> str:
        game = chess.pgn.Game.from_board(self.whole)
        model, human = ("Black", "White") if self.human == chess.WHITE else ("White", "Black")
        game.headers.update(
            Event="Casual game", Site="chessexp", Date=f"{date:%Y.%m.%d}", Round="-"
        )
        game.headers.update({human: "You", model: " ".join(player_name.split())})
        if _ending(self.whole) and not self.whole.is_checkmate():
            game.headers["Result"] = "1/2-1/2"
        return game.accept(chess.pgn.StringExporter()) + "\n"

    def _history(self) -> list[dict[str, Any]]:
        replay, history = self.whole.root(), []
        for move in self.whole.move_stack:
            number, color = replay.fullmove_number, chess.COLOR_NAMES[replay.turn]
            history.append({"number": number, "color": color, "san": replay.san_and_push(move)})
        return history


def check_length(plies: int) -> None:
    if plies > MAX_PLIES:
        raise ChessexpError(f"The game is over {MAX_PLIES} plies long. Start from a FEN instead.")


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


def _field(sent: Mapping[str, Any], name: str, kind: Any, default: Any) -> Any:
    if (value := sent.get(name)) is None:
        return default
    if not isinstance(value, kind):
        raise ChessexpError(f"The game's {name} has the wrong type. Start a new game.")
    return value


def _number(sent: Mapping[str, Any], name: str, high: int, default: int = 0) -> float:
    value = _field(sent, name, int | float, default)
    if not 0 <= value <= high:
        raise ChessexpError(f"The game's {name} is {value}. Use 0 to {high}.")
    return value
