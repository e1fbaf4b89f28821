"""A FEN or a PGN, as pasted into the browser board.

Moves go through `play_moves`, which refuses a word that it cannot read. python-chess's PGN reader
would skip it, and take the German Sf3 for the pawn move f3.
"""

import re

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import MAX_MOVES_LENGTH, parse_fen, play_moves

_BOARD_FIELD = re.compile(r"\W*[1-8A-Za-z]+(/[1-8A-Za-z]+){3}")
_TOKEN = re.compile(
    r"""
      \[ \s* (?P<tag>\w+) \s* "(?P<value>.{0,255}?)" \s* \]
    | \{ [^{}]* \} | ; .* | ^% .*   # comments
    | (?P<result> 1[-–]0 | 0[-–]1 | 1/2[-–]1/2 | ½[-–]½ | \* ) (?![\w-])
    | (?P<word> [^\s(){\[;]+ | \S )
    """,
    re.VERBOSE | re.MULTILINE,
)
_ASSESSMENT = re.compile(r"[-+=]/?[+=]|\+/?-|[=±∓⩲⩱∞]")
_STANDARD_CHESS = ("", "standard", "chess", "normal", "from position")


def read_pasted(text: str) -> chess.Board:
    """Return the position of a FEN, or the end of a PGN's first game, with its history.

    >>> read_pasted('[Event "?"] 1. e4 {best by test} (1. d4 d5) e5 *').peek()
    Move.from_uci('e7e5')
    """
    if len(text) > MAX_MOVES_LENGTH:
        raise ChessexpError(f"The text is over {MAX_MOVES_LENGTH:,} characters. Paste one game.")
    text = "\n".join(text.removeprefix("\ufeff").splitlines())
    if _BOARD_FIELD.match(text):
        fen, _, moves = text.partition("moves")
        return play_moves(parse_fen(fen), moves)
    tags, words = _first_game(text)
    if tags.get("variant", "").lower() not in _STANDARD_CHESS:
        raise ChessexpError(f"The game is {tags['variant'][:40]!r}. Paste one of standard chess.")
    start = parse_fen(tags["fen"]) if tags.get("fen") else chess.Board()
    return play_moves(start, " ".join(words))


def _first_game(text: str) -> tuple[dict[str, str], list[str]]:
    """Return the game's tags, with names in lower case, and the words of its main line."""
    tags: dict[str, str] = {}
    words: list[str] = []
    depth = 0
    for token in _TOKEN.finditer(text):
        word = token["word"]
        if token["tag"] and not tags and not (words and words[0].startswith("1.")):
            words, depth = [], 0  # they were a title above the game
        if (token["tag"] and words) or (token["result"] and not depth):
            break
        if token["tag"]:
            tags[token["tag"].lower()] = token["value"].strip()
        elif word == "(":
            depth += 1
        elif word == ")" and depth:
            depth -= 1
        elif word and not depth and not _ASSESSMENT.fullmatch(word):
            words.append(word)
    if depth:
        raise ChessexpError("A variation in the PGN is never closed. Add its `)`.")
    return tags, words
