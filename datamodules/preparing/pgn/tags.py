"""Reading tag pairs and their values as people write them."""

import re
from functools import lru_cache

import chess

from chessexp.datamodules.preparing.pgn.skips import Fault, Reason
from chessexp.notation.ratings import MAX_RATING

# U+FFFD is what decoding leaves of a dash or a ½ in a Windows code page.
DASH = "[-‐‑‒–—−\ufffd]"
_HALF = r"(?:1/2|½|0[.,]5|\ufffd)"
_AGAINST = rf" ?(?:{DASH}|:) ?"
RESULT = rf"(?:1{_AGAINST}0|0{_AGAINST}1|{_HALF}{_AGAINST}{_HALF}|1/2|½)"

_QUOTES = "\"'“”„‘’\ufffd"
_TAG = re.compile(
    r"""\s*+ \[ \s*+ (\w++) \s*+ (?:
        " ((?:[^"\\\n]++ | \\.)*+) "  # by the standard
      | " (.*?) "                     # quotes or a backslash inside, not escaped
      | (?!") ([^\]\n]*+)             # other quotes, or none
    ) \s*+ \]""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r'\\(["\\])')
_SPELLINGS = {
    name.lower(): name
    for name in (
        *("Event", "Site", "Date", "Round", "White", "Black", "Result", "FEN", "SetUp", "ECO"),
        *("WhiteElo", "BlackElo", "WhiteTitle", "BlackTitle", "WhiteType", "BlackType"),
        *("Variant", "TimeControl", "Termination", "Opening"),
    )
}
_RATING = re.compile(r"\s*\(?([0-9][,. ]?[0-9]{3}|[0-9]{1,3})(?:\.0*)?[?*Pp]?\)?\s*")
_STANDARD_VARIANTS = {"", "?", "-", "standard", "normal", "chess", "classical", "fromposition"}


def read_tag_lines(text: str) -> dict[str, str] | None:
    """Read lines of the exact form [Name "value"], with no escapes. None if a name is repeated."""
    pieces = text.split('"')
    names = _tag_names("".join(pieces[::2]))
    tags = dict(zip(names, pieces[1::2], strict=True))
    return tags if len(tags) == len(names) else None


@lru_cache(maxsize=1024)
def _tag_names(lines_without_values: str) -> list[str]:
    """The games of a file share a few layouts, so each is worked out once."""
    return [_SPELLINGS.get(name.lower(), name) for name in re.findall(r"\w+", lines_without_values)]


def read_tag(text: str, start: int) -> tuple[str, str, int] | None:
    """Return the name, value and end of the tag at `start`, however it is spelt."""
    if not (tag := _TAG.match(text, start)):
        return None
    name, escaped, plain, unquoted = tag.groups()
    value = _ESCAPE.sub(r"\1", escaped) if escaped else plain or (unquoted or "").strip(_QUOTES)
    return _SPELLINGS.get(name.lower(), name), value, tag.end()


@lru_cache(maxsize=8192)
def read_rating(value: str | None) -> int | None:
    """Return the rating, or None if unknown. A provisional one counts.

    >>> [read_rating(value) for value in ("2100", "1500?", "2,100", "?", "0", "99999")]
    [2100, 1500, 2100, None, None, None]
    """
    if not (number := _RATING.fullmatch(value or "")):
        return None
    rating = int(re.sub("[,. ]", "", number[1]))
    return rating if 0 < rating <= MAX_RATING else None


def read_player(value: str | None) -> str | None:
    name = (value or "").strip()
    return None if name in ("", "?", "-") else name


@lru_cache(maxsize=256)
def read_result(tag: str | None, marker: str | None) -> str:
    """Return the result that the tag and the marker after the moves give; "*" if they disagree.

    >>> read_result("½-½", None), read_result("*", "1:0"), read_result("1-0", "0-1")
    ('1/2-1/2', '1-0', '*')
    """
    results = set()
    for text in (tag or "").strip(), marker or "":
        if re.fullmatch(RESULT, text):
            results.add({"10": "1-0", "01": "0-1"}.get(text[0] + text[-1], "1/2-1/2"))
    return results.pop() if len(results) == 1 else "*"


def is_standard_chess(variant: str) -> bool:
    return re.sub(r"[\s_]", "", variant).lower() in _STANDARD_VARIANTS


def read_start(fen: str | None) -> chess.Board:
    """Return the position that a game starts from, less any right that cannot be used."""
    fields = (fen or "").split()
    if fields in ([], ["?"], ["-"]):
        return chess.Board()
    try:
        board = chess.Board(" ".join(fields))
    except ValueError:
        raise Fault(Reason.BAD_FEN, fen or "") from None
    if board.status() & chess.STATUS_INVALID_CASTLING_RIGHTS and _is_shuffled_start(board):
        raise Fault(Reason.VARIANT, fen or "")
    board.castling_rights = board.clean_castling_rights()
    if board.status() & chess.STATUS_INVALID_EP_SQUARE or not board.has_legal_en_passant():
        board.ep_square = None
    if not board.is_valid() or board.promoted:
        raise Fault(Reason.BAD_FEN, fen or "")
    return board


def _is_shuffled_start(board: chess.Board) -> bool:
    """Tell a Chess960 game that has no Variant tag."""
    return board.occupied == chess.Board().occupied
