"""A FEN or a PGN, as pasted into the browser board.

Moves go through `play_moves`, which refuses a word that it cannot read. python-chess's PGN reader
would skip it, and take the German Sf3 for the pawn move f3.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import MAX_MOVES_LENGTH, parse_fen, play_moves
from chessexp.notation.tags import is_standard_chess, read_player, read_rating
from chessexp.serving.web.json_fields import Json
from chessexp.serving.web.pgn_text import WrittenGame, split_games
from chessexp.serving.web.records import Record

MAX_GAMES = 10_000
_GAP = r"(?:[\s_]|%20)+"
# A number with a dot is not one of the FEN's counters: it belongs to the first move.
_FEN = re.compile(
    rf"""[^\w{{\[;%]* (?i: (?:position\s+)? fen \W+ )?
    (?P<fen> [1-8A-Za-z]+ (?:/[1-8A-Za-z]+){{3}} [^\s_]*? (?:{_GAP} [^\s_;%]+){{0,3}}
             (?:{_GAP} \d++ (?![.…/-])){{0,2}} ) ["'`”’]? (?![^\s;])
    (?:\s+ moves)?""",
    re.VERBOSE,
)
_EPD_OPERATIONS = re.compile(r'\s*(?:(?:bm|am|id)\s|c\d "|[a-z]{2,}(?:\s.*)?;)')


class Pasted(NamedTuple):
    board: chess.Board  # after the last move, with its history
    record: Record


def read_pasted(text: str) -> chess.Board:
    """Return the position of a FEN, or the end of a PGN's first game, with its history.

    >>> read_pasted('[Event "?"] 1. e4 {best by test} (1. d4 d5) e5 *').peek()
    Move.from_uci('e7e5')
    """
    return _first_game(text).board


def read_with_record(text: str) -> Pasted:
    """Return the first game, and what its tags and comments say. Refuse a text with none."""
    board, record = pasted = _first_game(text)
    if text.strip("\ufeff \t\r\n") and not (board.move_stack or record.tags.get("FEN")):
        what = "The game has tags but no moves" if record.tags else "The text has no moves"
        raise ChessexpError(f"{what}. Paste a FEN, or a game such as 1. e4 e5.")
    return pasted


def list_games(text: str) -> list[Json]:
    """Return each game's text, and enough of its tags to choose by."""
    listed: list[Json] = []
    for game in _written_games(text):
        if len(listed) == MAX_GAMES:
            raise ChessexpError(f"The text has over {MAX_GAMES:,} games. Open a part of it.")
        tag = game.tags.get
        listed.append(
            {
                "white": read_player(tag("White")),
                "black": read_player(tag("Black")),
                "white_rating": read_rating(tag("WhiteElo")),
                "black_rating": read_rating(tag("BlackElo")),
                "result": game.result,
                "event": read_player(tag("Event")),
                "date": tag("Date", tag("UTCDate", "")).strip("?.") or None,
                "opening": " ".join(word for word in game.words[:12] if not word.endswith(".")),
                "text": game.text,
            }
        )
    return listed


def _first_game(text: str) -> Pasted:
    if len(text) > MAX_MOVES_LENGTH:
        raise ChessexpError(f"The text is over {MAX_MOVES_LENGTH:,} characters. Paste one game.")
    game = next(_written_games(text), WrittenGame())
    if not is_standard_chess(variant := game.tags.get("Variant", "")):
        raise ChessexpError(f"The game is {variant[:40]!r}. Paste one of standard chess.")
    if game.open_variations:
        raise ChessexpError("A variation in the PGN is never closed. Add its `)`.")
    fen = game.tags.get("FEN")
    board, comments, done = parse_fen(fen) if fen else chess.Board(), dict[int, str](), 0
    for place, comment in game.comments:
        plies = len(play_moves(board, " ".join(game.words[done:place])).move_stack)
        comments[plies], done = f"{comments.get(plies, '')} {comment}", place
    play_moves(board, " ".join(game.words[done:]))
    result = board.result() if game.result == "*" and not any(board.legal_moves) else game.result
    return Pasted(board, Record.from_pgn(game.tags, result, board, comments))


def _written_games(text: str) -> Iterator[WrittenGame]:
    if "\0" in text:
        raise ChessexpError("The file is not plain text. Unpack it, or save it as UTF-8.")
    text = "\n".join(text.replace("\ufeff", "").splitlines())
    if not (found := _FEN.match(text)):
        yield from split_games(text)
        return
    moves = "" if _EPD_OPERATIONS.match(text, found.end()) else text[found.end() :]
    game = next(split_games(moves), WrittenGame())
    game.tags["FEN"], game.text = found["fen"], text
    yield game
