"""UCI's messages: `position`, `go` and the clocks coming in, `info` going out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import parse_fen
from chessexp.players.base import Clocks
from chessexp.serving.opinions import Opinion, Score

CLOCK_SHARE = 0.1  # of the time left, the most that one move may use
MOVES_AHEAD = 30  # a tree search shares its clock among this many


def read_position(words: Sequence[str]) -> chess.Board:
    """Return the board, with its history, that the words after `position` describe."""
    cut = words.index("moves") if "moves" in words else len(words)
    start, moves = words[:cut], words[cut + 1 :]
    if "fen" in start:
        board = parse_fen(" ".join(start[start.index("fen") + 1 :]))
    elif start and start[-1] == "startpos":
        board = chess.Board()
    else:
        raise ChessexpError(
            "Cannot read the position. Send `startpos` or `fen FEN`, then `moves` and the moves."
        )
    for word in moves:
        try:
            move = board.parse_uci(word.lower())
            if not move and board.is_check():  # analysis boards send 0000 to pass
                raise chess.IllegalMoveError
        except ValueError as error:
            raise ChessexpError(
                f"The move {word[:40]!r} is illegal in {board.fen()}. Send the position again."
            ) from error
        board.push(move)
    return board


@dataclass(frozen=True)
class Go:
    """The words after `go`."""

    words: Sequence[str]

    def allowed_moves(self, board: chess.Board) -> list[chess.Move]:
        """Return the legal moves among `searchmoves`, or all of them if it names none."""
        legal = list(board.legal_moves)
        if "searchmoves" not in self.words:
            return legal
        named = set()
        for word in self.words[self.words.index("searchmoves") + 1 :]:
            with suppress(ValueError):  # the list ends at the next keyword, which is no move
                named.add(board.parse_uci(word.lower()))
        return [move for move in legal if move in named] or legal

    def milliseconds(
        self, mover: chess.Color, overhead: int, share: float = CLOCK_SHARE
    ) -> float | None:
        """Return how long the move may take, or None if no clock runs.

        >>> Go("btime 5000 wtime 60000 binc 100".split()).milliseconds(chess.BLACK, overhead=30)
        570.0
        """
        side = "w" if mover == chess.WHITE else "b"
        limits = []
        if (movetime := self.number("movetime")) is not None:
            limits.append(movetime)
        if (clock := self.number(f"{side}time")) is not None:
            increment = self.number(f"{side}inc") or 0
            limits.append(min(share * clock + increment, clock / 2))
        return max(min(limits) - overhead, 0) if limits else None

    def seconds_to_search(self, mover: chess.Color, overhead: int) -> float | None:
        """Return the time for a search that uses all it gets, and so must leave some for later."""
        moves_left = min(max(self.number("movestogo") or MOVES_AHEAD, 1), MOVES_AHEAD)
        milliseconds = self.milliseconds(mover, overhead, 1 / moves_left)
        return None if milliseconds is None else milliseconds / 1000

    def seconds(self, side: chess.Color, what: str) -> float | None:
        """Return a side's "time" or "inc", if the host gave it."""
        milliseconds = self.number(chess.COLOR_NAMES[side][0] + what)
        return None if milliseconds is None else max(milliseconds, 0) / 1000

    def number(self, keyword: str) -> float | None:
        for word, following in pairwise(self.words):
            if word == keyword and following.removeprefix("-").isdecimal():
                return float(following)
        return None


def info_lines(opinion: Opinion, milliseconds: int, *, show_wdl: bool) -> Iterator[str]:
    if opinion.policy:
        shares = (f"{move} {opinion.policy[move]:.1%}" for move, _ in opinion.lines)
        yield f"info string probabilities {' '.join(shares)}"
    for rank, (move, score) in enumerate(opinion.lines, start=1):
        yield (
            f"info depth 1 multipv {rank} score {format_score(score, show_wdl)} "
            f"nodes {len(opinion.lines)} time {milliseconds} pv {move}"
        )


def format_score(score: Score, show_wdl: bool) -> str:
    text = f"mate {score.mates:d}" if score.mates else f"cp {score.centipawns}"
    if not (show_wdl and score.chances):
        return text
    win, draw, _ = score.chances
    # Rounding the running totals keeps the three at 1000 and none below 0.
    wins, unbeaten = round(1000 * win), round(1000 * (win + draw))
    return f"{text} wdl {wins} {unbeaten - wins} {1000 - unbeaten}"


BOOK_PLIES = 20  # a host may play this far from its book before it starts the clocks


class ClockLog:
    """UCI tells neither the base time nor earlier clocks, so they are kept from earlier `go`s."""

    def __init__(self) -> None:
        self._start: chess.Board | None = None
        self._base: float | None = None
        self._before_ply: dict[int, float | None] = {}
        self._last_ply = 0

    def read(self, board: chess.Board, go: Go, base_seconds: float | None = None) -> Clocks | None:
        """Return the clocks for this `go`, or None if it has none."""
        ply, start = len(board.move_stack), board.root()
        if start != self._start or ply < self._last_ply:
            self._start, self._base, self._before_ply = start, None, {}
        self._last_ply = ply
        own, opponents = go.seconds(board.turn, "time"), go.seconds(not board.turn, "time")
        if own is None:
            return None
        if ply < 2 and board.ply() <= BOOK_PLIES:
            self._base = own
        elif not self._before_ply and board.ply() <= BOOK_PLIES:
            self._base = max(own, opponents or 0)
        base = base_seconds or self._base
        # The opponent's clock stands still until this move is made.
        self._before_ply |= {ply: own, ply + 1: opponents}
        earlier = [self._before_ply.get(each, base if each < 2 else None) for each in range(ply)]
        return Clocks(own, opponents, base, go.seconds(board.turn, "inc") or 0, earlier)
