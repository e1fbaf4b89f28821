"""The game that a browser tab sends with each request, and what the page is told about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.clocks import Clocks, GameClocks
from chessexp.notation.parsing import parse_fen
from chessexp.notation.ratings import MAX_RATING
from chessexp.notation.tokens import encode_board, spell
from chessexp.serving.opinions import MAX_TEMPERATURE

Json = dict[str, Any]

MAX_PLIES = 2000
ASSUMED_RATING = 1500  # where the PGN gives neither player's
_MAX_SECONDS = 10**10


@dataclass(frozen=True)
class Record:
    """What a PGN says besides its moves. The page keeps it, and sends it back with each request."""

    tags: dict[str, str]
    result: str
    white_rating: int | None
    black_rating: int | None
    time_control: str | None  # in seconds, where the tag may give minutes
    clocks: list[float | None]  # each side's at the start, then the mover's after each move
    comments: list[str]  # before the first move, then after each, without commands such as %clk
    marker: str | None = None  # the result after the moves, as written
    is_disputed: bool = False  # the marker and the Result tag disagree
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> "Record":
        tags = typed_field(sent, "tags", dict, {})
        clocks = list_field(sent, "clocks", int | float | None)
        if not all(0 <= (seconds or 0) < _MAX_SECONDS for seconds in clocks):
            raise ChessexpError("A clock of the game is out of range. Paste the game again.")
        return cls(
            tags={name: typed_field(tags, name, str, "") for name in tags},
            result=typed_field(sent, "result", str, "*"),
            white_rating=int(number_field(sent, "white_rating", MAX_RATING)) or None,
            black_rating=int(number_field(sent, "black_rating", MAX_RATING)) or None,
            time_control=typed_field(sent, "time_control", str, None),
            clocks=clocks,
            comments=list_field(sent, "comments", str),
            marker=typed_field(sent, "marker", str, None),
        )

    def ratings(self, mover: chess.Color) -> tuple[int, int]:
        """Return the mover's rating, then the opponent's. One that is unknown is the other."""
        white = self.white_rating or self.black_rating or ASSUMED_RATING
        black = self.black_rating or white
        return (white, black) if mover == chess.WHITE else (black, white)

    def clocks_at(self, plies: int) -> Clocks:
        return GameClocks(self.time_control, self.clocks).at(plies)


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
    resigned: chess.Color | None = None  # the side that gave up after the last move

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> "WebGame":
        start = parse_fen(typed_field(sent, "start", str, chess.STARTING_FEN))
        whole = after_moves(start, typed_field(sent, "moves", list, []))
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
            resigned={"white": True, "black": False}.get(typed_field(sent, "resigned", str, "")),
        )

    def describe(self) -> Json:
        board, ending = self.board, self._ending()
        return {
            "fen": board.fen(),
            "turn": chess.COLOR_NAMES[board.turn],
            "check": board.is_check(),
            "last_move": board.peek().uci() if board.move_stack else None,
            "legal_moves": [] if ending else [move.uci() for move in board.legal_moves],
            "ending": ending,
            "result": self.result(),
            "tokens": spell(encode_board(board)).split(),
            "history": self._history(),
        }

    def result(self) -> str:
        if self.record and self.record.result != "*":
            return self.record.result
        if not any(self.whole.legal_moves):
            return self.whole.result()
        if self.resigned is not None:
            return "0-1" if self.resigned == chess.WHITE else "1-0"
        return "1/2-1/2" if not self.record and _ending(self.whole) else "*"

    def _ending(self) -> str | None:
        if not any(self.board.legal_moves):
            return _ending(self.board)
        if len(self.board.move_stack) < len(self.whole.move_stack):
            return None
        if self.resigned is not None:
            loser, winner = (chess.COLOR_NAMES[each] for each in (self.resigned, not self.resigned))
            return f"{loser.title()} resigned. {winner.title()} wins"
        # People play on where a draw could be claimed, so only the model's games end there.
        return None if self.record else _ending(self.board)

    def _history(self) -> list[Json]:
        replay, history = self.whole.root(), []
        for move in self.whole.move_stack:
            number, color = replay.fullmove_number, chess.COLOR_NAMES[replay.turn]
            history.append({"number": number, "color": color, "san": replay.san_and_push(move)})
        return history


def _ending(board: chess.Board) -> str | None:
    if board.is_checkmate():
        return f"Checkmate. {chess.COLOR_NAMES[not board.turn].title()} wins"
    if board.is_stalemate():
        return "Draw by stalemate"
    if board.is_insufficient_material():
        return "Draw by insufficient material"
    if board.is_fifty_moves():
        return "Draw by the fifty-move rule"
    return "Draw by repetition" if board.is_repetition(3) else None


def named_move(board: chess.Board, move: chess.Move) -> Json:
    return {"move": move.uci(), "san": board.san(move)}


def check_length(plies: int) -> None:
    if plies > MAX_PLIES:
        raise ChessexpError(f"The game is over {MAX_PLIES} plies long. Start from a FEN instead.")


def after_moves(start: chess.Board, moves: Sequence[Any]) -> chess.Board:
    check_length(len(moves))
    board = start.copy()
    for word in moves:
        push_sent(board, word)
    return board


def push_sent(board: chess.Board, word: Any) -> chess.Move:
    """Play a move that was sent in UCI notation, and return it."""
    if not isinstance(word, str):
        raise _wrong_type("move")
    try:
        if not (move := board.push_uci(word)):
            raise chess.IllegalMoveError
    except ValueError as error:
        raise ChessexpError(
            f"The game has an illegal move, {word[:40]!r}. Start a new game."
        ) from error
    return move


def typed_field(sent: Mapping[str, Any], name: str, kind: Any, default: Any) -> Any:
    if (value := sent.get(name)) is None:
        return default
    if not isinstance(value, kind):
        raise _wrong_type(name)
    return value


def list_field(sent: Mapping[str, Any], name: str, kind: Any) -> list[Any]:
    values = typed_field(sent, name, list, [])
    if not all(isinstance(value, kind) for value in values):
        raise _wrong_type(name)
    return values


def number_field(sent: Mapping[str, Any], name: str, high: int, default: int = 0) -> float:
    value = typed_field(sent, name, int | float, default)
    if not 0 <= value <= high:
        raise ChessexpError(f"The game's {name} is {value}. Use 0 to {high}.")
    return value


def _wrong_type(name: str) -> ChessexpError:
    return ChessexpError(f"The game's {name} has the wrong type. Start a new game.")
