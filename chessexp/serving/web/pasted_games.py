"""What a user pastes or types into the board: a PGN, bare moves, a FEN, or one move."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.clocks import read_clocks
from chessexp.notation.parsing import MAX_MOVES_LENGTH, Fault, parse_fen, parse_moves, tokenize
from chessexp.notation.pgn import GameText, split_games
from chessexp.notation.tags import read_player, read_rating, read_result
from chessexp.serving.web.games import Json, Record, check_length
from chessexp.serving.web.trees import flatten, read_tree

MAX_GAMES = 10_000
_PLIES_LISTED = 8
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
_LINK = re.compile(r"\b(?:https?://|www\.|lichess\.org|chess\.com)", re.IGNORECASE)
_ONLY_COMMENTS = re.compile(r"\s*+\{[^{}]*+\}(?:\s++|\{[^{}]*+\}|)*+")
_IN_POSITION = re.compile(r" in (?:\w+/){7}\w+ ([wb]) \S+ \S+ \d+ (\d+)")
_COMMAND = re.compile(r"\[%[^][]*\]")


class Pasted(NamedTuple):
    board: chess.Board  # after the main line, with its history
    record: Record
    tree: list[Json]


def read_pasted(text: str) -> Pasted:
    """Return the first game of a text. Only an empty text may have no moves and no position.

    >>> read_pasted('[Event "?"] 1. e4 {best by test} (1. d4 d5) e5 *').board.peek()
    Move.from_uci('e7e5')
    """
    if len(text) > MAX_MOVES_LENGTH:
        raise ChessexpError(f"The text is over {MAX_MOVES_LENGTH:,} characters. Paste one game.")
    if not (first := next(_find_games(text), None)):
        _refuse_link(text)
    # Text without a whole game is read as moves: it may be one move, or have a word to report.
    game = first[0] if first else GameText(0, 0, moves=text, movetext=text)
    try:
        start, moves, comments = game.read_main_line()
    except Fault as fault:
        raise _by_move_number(fault) from None
    check_length(len(moves))
    if text.strip() and not (moves or game.tags.get("FEN")):
        what = "The game has tags but no moves" if game.tags else "The text has no moves"
        raise ChessexpError(f"{what}. Paste a FEN, or a game such as 1. e4 e5.")
    board = start.copy()
    for move in moves:
        board.push(move)
    tree, broken = read_tree(game.movetext, start)
    record = _record(game, board, comments, broken)
    return Pasted(board, record, flatten(tree, record.clocks[2:]))


def _record(game: GameText, board: chess.Board, comments: list[str], broken: list[str]) -> Record:
    tag, marker = read_result(game.tags.get("Result"), None), read_result(None, game.marker)
    is_disputed = "*" not in (tag, marker) and tag != marker
    notes = []
    if is_disputed:
        notes.append(f"The results disagree: the Result tag says {tag}, the moves end in {marker}.")
    if broken:
        words = ", ".join(broken[:3])
        notes.append(f"A variation is kept as a comment from where it cannot be played: {words}.")
    is_over = not any(board.legal_moves)
    clocks = read_clocks(game.tags, comments[1:])
    return Record(
        tags=game.tags,
        result=board.result() if game.result == "*" and is_over else game.result,
        white_rating=_rating(game, "White"),
        black_rating=_rating(game, "Black"),
        time_control=clocks.time_control,
        clocks=clocks.readings,
        comments=[" ".join(_COMMAND.sub(" ", comment).split()) for comment in comments],
        marker=game.marker,
        is_disputed=is_disputed,
        notes=notes,
    )


def _rating(game: GameText, side: str) -> int | None:
    """The board's own downloads name the rating that the model imitated."""
    return read_rating(game.tags.get(f"{side}Elo") or game.tags.get(f"{side}RatingImitated"))


def list_games(text: str) -> list[Json]:
    """Return each game's text and tags, without reading its moves: a file may hold thousands."""
    listed: list[Json] = []
    for game, written in _find_games(text):
        if len(listed) == MAX_GAMES:
            raise ChessexpError(f"The text has over {MAX_GAMES:,} games. Open a part of it.")
        tag = game.tags.get
        moves = (word for kind, word in tokenize(game.moves) if kind == "move")
        listed.append(
            {
                "white": read_player(tag("White")),
                "black": read_player(tag("Black")),
                "white_rating": _rating(game, "White"),
                "black_rating": _rating(game, "Black"),
                "result": game.result,
                "event": read_player(tag("Event")),
                "date": tag("Date", tag("UTCDate", "")).strip("?.") or None,
                "opening": " ".join(islice(moves, _PLIES_LISTED)),
                "tags": game.tags,
                "text": written,
            }
        )
    return listed


def _find_games(text: str) -> Iterator[tuple[GameText, str]]:
    """Yield each game with its own text. A FEN, with any moves after it, is one game."""
    # Without a last line end, the reader would take the game for a file that is cut off.
    text = re.sub(r"\r\n?", "\n", text) + "\n"
    if found := _FEN.match(text):
        parse_fen(found["fen"])  # a tag's FEN may lack fields, but here a move could pass for one
        moves = "" if _EPD_OPERATIONS.match(text, found.end()) else text[found.end() :]
        game = next(split_games(f'[SetUp "1"]\n\n{moves}'))
        game.tags["FEN"] = found["fen"]
        yield game, text
        return
    end = 0
    for game in split_games(text):
        # Between tagged games a comment is a title. Before bare moves it is their introduction.
        if not game.tags and _ONLY_COMMENTS.fullmatch(intro := text[end : game.start]):
            game.start, game.moves, game.movetext = end, intro + game.moves, intro + game.movetext
        yield game, text[game.start : (end := game.end)]


def read_typed(board: chess.Board, text: str) -> Json:
    """Return the `move`, or for a promotion that names no piece, the squares as `promoting`."""
    _refuse_link(text)
    try:
        moves = parse_moves(board, text)
    except Fault as fault:
        with suppress(Fault, ValueError):
            [move] = parse_moves(board, text.strip("+#= ") + "=Q")
            return {"move": None, "promoting": move.uci()[:4]}
        raise _by_move_number(fault) from None
    if len(moves) != 1:
        raise ChessexpError("Type one move, such as Nf3 or g1f3.")
    return {"move": moves[0].uci()}


def _by_move_number(fault: Fault) -> ChessexpError:
    """Return the error with the move's number in place of a FEN, which tells a player nothing."""

    def place(found: re.Match[str]) -> str:
        return f" for {'White' if found[1] == 'w' else 'Black'} at move {found[2]}"

    return ChessexpError(_IN_POSITION.sub(place, str(fault)))


def _refuse_link(text: str) -> None:
    if _LINK.search(text):
        raise ChessexpError(
            "That is a link, and the board fetches nothing. Paste the game's PGN instead: "
            "Lichess has it under Share & export, and Chess.com under Share."
        )
