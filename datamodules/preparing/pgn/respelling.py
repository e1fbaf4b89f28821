"""The second opinion on a main line that the compiled parser refuses or might misread.

python-chess's own PGN reader passes over what it does not know, so that Sf3 becomes the pawn
move f3. Here every character must be accounted for.
"""

import re

import chess

from chessexp.datamodules.preparing.pgn.results import DASH
from chessexp.datamodules.preparing.pgn.skips import Fault, Reason

MAX_PLIES = 10_000

_FIGURINES = str.maketrans("♔♕♖♗♘♙♚♛♜♝♞♟×", "KQRBNPKQRBNPx", "\ufe0e\ufe0f")
_KING_CASTLES = {"Ke1g1": "O-O", "Ke8g8": "O-O", "Ke1c1": "O-O-O", "Ke8c8": "O-O-O"}
_SIGNS = "+#=!?~/±∓∞⩲⩱□→↑⇆∆Δ⌓⨀†‡‼⁇⁈⁉"
_SIGN = rf"(?:[{_SIGNS}]|{DASH}(?=[+/])|(?<=[+/]){DASH})"
_TOKEN = re.compile(
    rf"""
    (?P<comment> \{{[^}}]*+\}} )
  | (?P<null> -- | Z0 | 0000 | @@@@ )
  | (?: (?P<castling> [O0o] {DASH}?+ [O0o] (?P<long> {DASH}?+ [O0o] )?+ )
      | (?P<piece> [KQRBNP] )? (?P<origin> [a-h]?[1-8]? ) (?: (?<=\w) (?: [x:] | {DASH} ) )?
        (?P<target> [a-h][1-8] ) (?: (?<=[18]) [=/(]? (?P<promotion> [QRBNqrbn] ) \)? )?+
        (?: [ ]?e\.?[ ]?p\b\.? )?+
    ) (?![^\W_]) :? {_SIGN}*+
  | (?P<bare_number> \d{{1,4}}+ ) (?! \S | \s*+[.…] )
  | (?P<filler>
        [\s\ufeff\u200b\x1a,.…]++ | \d++ (?: \s*+[.…] | \ufffd ) | \$\d++ | e\.?p\b
      | (?<!\S) (?: N | TN | \ufffd ) (?!\S)
      | {_SIGN}++ (?!\w)  # not before a square: ?f3 is a figurine that was lost
    )
    """,
    re.VERBOSE,
)
_STANDARD = re.compile(
    r"(?:\s++|[1-9][0-9]*+\.++|\{[^}]*+\}|\$[0-9]++|\.\.\."
    r"|(?:[KQRBNa-h][a-h1-8x=QRBN]++|O-O(?:-O)?+|0-0(?:-0)?+)[+#]?+[!?]*+(?!\w))*+"
)


def is_standard(movetext: str) -> bool:
    """Tell whether the compiled parser can be trusted with it: it passes over 0000, 5 and ?."""
    return bool(_STANDARD.fullmatch(movetext))


def respell(movetext: str, start: chess.Board) -> str:
    """Return the main line in standard notation, with its comments, or raise its `Fault`.

    >>> respell("1. e2-e4 {best} 1…♞f6 += 2. e5 d5 3. e5:d6 e.p.", chess.Board())
    'e4 {best} Nf6 e5 d5 exd6'
    """
    text, board = movetext.translate(_FIGURINES), start.copy()
    words, position = [], 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise Fault(Reason.UNREADABLE_MOVE, _word_at(text, position))
        position = token.end()
        if token["null"]:
            raise Fault(Reason.NULL_MOVE, token[0])
        if token["comment"]:
            words.append(token[0])
        elif token["bare_number"]:
            if int(token[0]) not in (board.fullmove_number, len(board.move_stack) // 2 + 1):
                raise Fault(Reason.UNREADABLE_MOVE, token[0])
        elif not token["filler"]:
            words.append(board.san_and_push(_find_move(token, board)))
        if len(board.move_stack) > MAX_PLIES:
            raise Fault(Reason.TOO_LONG)
    if not board.move_stack:
        raise Fault(Reason.NO_MOVES)
    return " ".join(words)


def _find_move(token: re.Match[str], board: chess.Board) -> chess.Move:
    if token["castling"]:
        san = "O-O-O" if token["long"] else "O-O"
    else:
        parts = token.group("piece", "origin", "target", "promotion")
        san = "".join(part or "" for part in parts).removeprefix("P")
    try:
        return board.parse_san(_KING_CASTLES.get(san, san))
    except ValueError:
        number = f"{board.fullmove_number}{'.' if board.turn == chess.WHITE else '...'}"
        raise Fault(Reason.ILLEGAL_MOVE, f"{number} {token[0]}") from None


def _word_at(text: str, position: int) -> str:
    return text[position : position + 40].split()[0]
