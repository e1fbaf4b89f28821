"""Positions and moves as people write them: FENs, and the one grammar of movetext.

python-chess's own PGN reader passes over what it does not know, so that the German Sf3 becomes the
pawn move f3. Here every character must be accounted for.
"""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Literal, NamedTuple

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.tokens import MAX_PIECES

MAX_FEN_LENGTH = 1000
MAX_MOVES_LENGTH = 100_000
MAX_PLIES = 10_000
DASH = "[-‐‑‒–—−]"

_QUOTES = "\"'`“”‘’"
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−", "-"))
_FAULTS = {
    chess.Status.EMPTY_BOARD: "the board is empty",
    chess.Status.MISSING_KING: "a king is missing",
    chess.Status.TOO_MANY_KINGS: "a side has more than one king",
    chess.Status.PAWNS_ON_BACKRANK: "a pawn stands on the first or last rank",
    chess.Status.OPPOSITE_CHECK: "the side not to move is in check",
    chess.Status.IMPOSSIBLE_CHECK: "no move could have given this check",
    chess.Status.TOO_MUCH_MATERIAL: "a side has more pieces than promotions can explain",
}

_FIGURINES = "♔♕♖♗♘♙♚♛♜♝♞♟"
_AS_LETTERS = str.maketrans(_FIGURINES, "KQRBNP" * 2)
_KING_CASTLES = {"Ke1g1": "O-O", "Ke8g8": "O-O", "Ke1c1": "O-O-O", "Ke8c8": "O-O-O"}
_SIGN = rf"(?:[+#=!?~/±∓∞⩲⩱□→↑⇆∆Δ⌓⨀†‡‼⁇⁈⁉]|{DASH}(?=[+/])|(?<=[+/]){DASH})"
_SPACE = r"(?:[^\S\n]|[\ufeff\u200b\x1a,.…])"
# Before Python 3.11.5, a possessive group keeps the text of its failed last attempt. So in all our
# patterns such a group has an empty alternative, which cannot fail, or is written as an atomic one.
_MOVE = re.compile(
    rf"""
    (?P<castling> [O0o] {DASH}?+ [O0o] (?> (?P<long> {DASH}?+ [O0o] )? ) )
  | (?P<capitals> (?:[A-H][1-8]){{2}} [QRBN]? )
  | (?: (?P<piece> [KQRBNPkqrn{_FIGURINES}] ) [\ufe0e\ufe0f]? )?  # a small b is a file
    (?P<origin> [a-h]?[1-8]? ) (?: (?<=[\w{_FIGURINES}\ufe0e\ufe0f]) (?: [x×:] | {DASH} ) )?
    (?P<target> [a-h][1-8] )
    (?> (?<=[18]) [=/(]? (?P<promotion> [QRBNqrbn♕♖♗♘♛♜♝♞] ) (?: (?<=\(.) \) | [\ufe0e\ufe0f] )?
    | )
    (?> [ ]?e\.?[ ]?p\b\.? | )
    """,
    re.VERBOSE,
)
_TOKEN = re.compile(
    rf"""
    \{{ (?P<comment> [^}}]*+ ) \}} | ; (?P<remark> .*+ )
  | (?P<null> -- | Z0 | 0000 | @@@@ )
  | (?P<result> 1{DASH}0 | 0{DASH}1 | 1/2{DASH}1/2 | ½{DASH}½ | \* )
  | (?P<move> {_MOVE.pattern} ) (?![^\W_]) :? (?P<marks> (?:{_SIGN}|)*+ )
  | (?P<number> \d{{1,4}}+ ) (?! \S | \s*+[.…] )
  | (?P<open> \( ) | (?P<close> \) )
  | (?P<nag> \$\d++ )
  | (?P<signs> (?<!\S) T?N (?![^\s)]) | {_SIGN}(?:{_SIGN}|)*+
      (?!\w) )  # not before a square, as in ?f3
  | (?P<filler> ^[ \t]*+%.*+ | \n | {_SPACE}(?:{_SPACE}|)*+ | \d++\s*+[.…] | e\.?p\b )
  | (?P<unreadable> \S{{1,40}} )
    """,
    re.VERBOSE | re.MULTILINE,
)
# The numeric annotation glyphs of the PGN standard, and the signs that stand for each.
_NAG_SIGNS = {
    **{1: "!", 2: "?", 3: "!! ‼", 4: "?? ⁇", 5: "!? ⁉", 6: "?! ⁈", 7: "□", 10: "=", 13: "∞ ~"},
    **{14: "+= +/= ⩲", 15: "=+ =/+ ⩱", 16: "+/- ±", 17: "-/+ ∓", 18: "+-", 19: "-+", 22: "⨀"},
    **{36: "↑", 40: "→", 44: "=/∞", 132: "⇆", 140: "∆ Δ", 142: "⌓", 146: "N TN"},
}
_NAGS = {sign: f"${nag}" for nag, signs in _NAG_SIGNS.items() for sign in signs.split()}
_NAG_SIGN = re.compile("|".join(map(re.escape, sorted(_NAGS, key=len, reverse=True))))


class Reason(StrEnum):
    """Why a game is left out: the keys of a manifest's `skipped`."""

    BELOW_MIN_ELO = "below_min_elo"
    NO_RATING = "no_rating"
    TIME_CONTROL = "time_control"
    NOT_SAMPLED = "not_sampled"
    BOT = "bot"
    ABANDONED = "abandoned"
    RULES_INFRACTION = "rules_infraction"
    VARIANT = "variant"
    BAD_TAG = "bad_tag"
    BAD_FEN = "bad_fen"
    NO_MOVES = "no_moves"
    ILLEGAL_MOVE = "illegal_move"
    UNREADABLE_MOVE = "unreadable_move"
    NULL_MOVE = "null_move"
    UNBALANCED = "unbalanced_brackets"
    CUT_OFF = "cut_off"
    TOO_LONG = "too_long"


class Fault(ChessexpError):
    """What is wrong with one game. A reader of many games skips it, and counts the reason."""

    def __init__(self, reason: Reason, detail: str = "", message: str = "") -> None:
        self.reason = reason
        self.detail = detail if len(detail) <= 100 else f"{detail[:100]}..."
        cause = reason.replace("_", " ") + (f": {self.detail!r}" if detail else "")
        super().__init__(message or f"The game cannot be read ({cause}). Correct it.")


class Chess960Error(ChessexpError):
    """The position has the castling rights of Chess960."""


def parse_fen(text: str, *, fill_in: bool = False) -> chess.Board:
    """Return the valid position that a FEN or EPD describes, without rights it cannot have.

    With `fill_in`, fields that are left out mean White to move and no rights.

    >>> parse_fen('"4k3/8/8/3P4/8/8/8/4K2R_w_KQkq_e6"').fen(en_passant="fen")
    '4k3/8/8/3P4/8/8/8/4K2R w K - 0 1'
    """
    if len(text) > MAX_FEN_LENGTH:
        raise ChessexpError(f"The FEN is over {MAX_FEN_LENGTH} characters long. Give one position.")
    tidy = text.translate(_DASHES).replace("_", " ").replace("%20", " ").partition(";")[0]
    fields = tidy.strip().strip(_QUOTES).split()
    if fields == ["startpos"]:
        return chess.Board()
    if fill_in and fields:
        fields += ["w", "-", "-"][len(fields) - 1 :]
    if len(fields) < 4:
        raise ChessexpError(
            f"The FEN {text!r} is incomplete. Give the board, the side to move, the castling "
            f"rights and the en passant square, as in {chess.STARTING_FEN!r}."
        )
    placement, turn, castling, en_passant, *tail = fields
    counters = [] if tail and tail[0][0].isalpha() else tail[:2]  # a word opens an EPD operation
    if tail[2:] and counters and not tail[2][0].isalpha():
        counters = tail  # python-chess names the surplus
    castling = "".join(sorted(castling, key=str.islower))
    try:
        board = chess.Board(" ".join([placement, turn.lower(), castling, en_passant, *counters]))
    except ValueError as error:
        raise ChessexpError(f"Cannot read the FEN: {error}. Correct that field.") from error
    if board.status() or board.ep_square is not None:  # most positions need no tidying
        _drop_impossible_rights(board, castling)
        _check_position(board)
    return board


def _drop_impossible_rights(board: chess.Board, castling: str) -> None:
    board.chess960 = True
    shuffled_rights = board.clean_castling_rights()
    board.chess960 = False
    if shuffled_rights & ~board.clean_castling_rights():
        # `KQkq` is also what a board editor leaves behind after a king or rook has moved.
        names_files = not set(castling) <= set("KQkq")
        if names_files or _is_shuffled_array(board):
            raise Chess960Error(
                f"The FEN's castling rights {castling!r} are those of Chess960, which is not "
                "supported. Write - for the rights to play the position without castling."
            )
    board.castling_rights = board.clean_castling_rights()
    if board.status() & chess.Status.INVALID_EP_SQUARE or not board.has_legal_en_passant():
        board.ep_square = None


def _is_shuffled_array(board: chess.Board) -> bool:
    """Tell whether both kings face each other off the e-file, or their rooks off the corners."""
    kings, rooks = board.kings & chess.BB_BACKRANKS, board.rooks & chess.BB_BACKRANKS
    mirrored = kings == chess.flip_vertical(kings) and rooks == chess.flip_vertical(rooks)
    return mirrored and (board.occupied & chess.BB_BACKRANKS).bit_count() >= 14


def _check_position(board: chess.Board) -> None:
    status = board.status()
    faults = [reason for flag, reason in _FAULTS.items() if status & flag]
    if board.occupied.bit_count() > MAX_PIECES:
        faults = [f"it has more than {MAX_PIECES} pieces"]
    if faults:
        raise ChessexpError(
            f"The FEN {board.fen()!r} is not a legal position: {faults[0]}. Correct the board."
        )


class Token(NamedTuple):
    """A token of movetext. A "number" is a move number with no dot; the others are dropped."""

    kind: Literal[
        "move", "null", "comment", "nag", "open", "close", "number", "result", "unreadable"
    ]
    text: str  # a move as written, a comment without its braces, a NAG as $1


def tokenize(movetext: str) -> Iterator[Token]:
    """Yield the moves, comments, NAGs and brackets of a game, variations included.

    >>> [text for _, text in tokenize("1. e2-e4!? {best} (1. d4 ±) 1…♞f6 $2")]
    ['e2-e4', '$5', 'best', '(', 'd4', '$16', ')', '♞f6', '$2']
    """
    for found in _TOKEN.finditer(movetext):
        kind = found.lastgroup
        if kind in ("marks", "signs"):
            if kind == "marks":
                yield Token("move", found["move"])
            for sign in _NAG_SIGN.findall(found[kind].translate(_DASHES)):
                yield Token("nag", _NAGS[sign])
        elif kind and kind != "filler":
            yield Token("comment" if kind == "remark" else kind, found[kind])  # type: ignore[arg-type]


def parse_move(board: chess.Board, text: str) -> chess.Move:
    """Return the legal move that a token stands for, however it is spelt, or raise its `Fault`."""
    if not (found := _MOVE.fullmatch(text)):
        if (null := _TOKEN.fullmatch(text)) and null["null"]:
            reason, problem = Reason.NULL_MOVE, "is a null move"
            remedy = "Give a FEN of the position after it"
        else:
            reason, problem = Reason.UNREADABLE_MOVE, "is not a move"
            remedy = "Write moves in SAN (Nf3) or UCI (g1f3)"
        raise Fault(reason, text, f"{text[:40]!r} {problem} in {board.fen()}. {remedy}.")
    try:
        return board.parse_san(_as_san(found))  # it also reads UCI, as fully specified SAN
    except chess.AmbiguousMoveError:
        problem, remedy = "is ambiguous", "Name the piece's file or rank, as in Nbd2"
    except ValueError:
        problem, remedy = "is illegal", "Check it and the moves before it"
    number = f"{board.fullmove_number}{'.' if board.turn == chess.WHITE else '...'}"
    message = f"{text!r} {problem} in {board.fen()}. {remedy}."
    raise Fault(Reason.ILLEGAL_MOVE, f"{number} {text}", message)


def _as_san(move: re.Match[str]) -> str:
    if move["castling"]:
        return "O-O-O" if move["long"] else "O-O"
    if move["capitals"]:
        return move[0].lower()
    piece, origin, target, promotion = (
        part or "" for part in move.group("piece", "origin", "target", "promotion")
    )
    san = f"{piece.upper()}{origin}{target}{promotion}".translate(_AS_LETTERS).removeprefix("P")
    return _KING_CASTLES.get(san, san)


def read_main_line(movetext: str, start: chess.Board) -> tuple[list[chess.Move], list[str]]:
    """Return the main line's moves, and the comments before the first move and after each.

    >>> read_main_line("1. e4 {best} {by test} (1. d4 {too})", chess.Board())
    ([Move.from_uci('e2e4')], ['', 'best by test'])
    """
    board, depth = start.copy(stack=False), 0
    comments: list[list[str]] = [[]]
    for kind, text in tokenize(movetext):
        if kind == "open" or depth:
            depth += (kind == "open") - (kind == "close")
        elif kind == "comment":
            comments[-1].append(text)
        elif not (kind in ("nag", "result") or (kind == "number" and _counts_moves(text, board))):
            board.push(parse_move(board, text))
            comments.append([])
            if len(board.move_stack) > MAX_PLIES:
                raise Fault(Reason.TOO_LONG)
    if depth:
        raise Fault(Reason.UNBALANCED, "( is never closed")
    return board.move_stack, [" ".join(each) for each in comments]


def _counts_moves(number: str, board: chess.Board) -> bool:
    """Tell a move number without its dot from what is left of a move. A FEN may lack the count."""
    return int(number) == board.fullmove_number or board.root().epd() != chess.Board().epd()


def parse_moves(board: chess.Board, text: str) -> list[chess.Move]:
    """Return the main line of movetext that continues from `board`.

    >>> parse_moves(chess.Board(), "1.e4 c7c5, 2. Nf3!? {the main line}")[-1]
    Move.from_uci('g1f3')
    """
    if len(text) > MAX_MOVES_LENGTH:
        raise ChessexpError(f"The moves are over {MAX_MOVES_LENGTH} characters. Give one game.")
    return read_main_line(text.strip().strip(_QUOTES), board)[0]


def play_moves(board: chess.Board, text: str) -> chess.Board:
    """Push the moves of `parse_moves` on `board` and return it. On an error it is unchanged."""
    for move in parse_moves(board, text):
        board.push(move)
    return board
