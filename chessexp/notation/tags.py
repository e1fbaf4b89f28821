"""A game's tags and its result, as people, programs and arbiters write them."""

import re
from collections.abc import Mapping
from functools import lru_cache

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.parsing import DASH, Chess960Error, Fault, Reason, parse_fen
from chessexp.notation.ratings import MAX_RATING

_QUOTES = "\"'“”„‘’"
_TAG = re.compile(
    r"""\s*+ \[ \s*+ (\w++) \s*+ (?:
        " ((?:[^"\\\n]++ | \\. |)*+) "  # by the standard
      | " (.*?) "                       # quotes or a backslash inside, not escaped
      | (?!") ([^\]\n]*+)               # other quotes, or none
    ) \s*+ \]""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r'\\(["\\])')
_BOT_TAGS = {side: (f"{side}Title", f"{side}Type", f"{side}IsComp") for side in ("White", "Black")}
_PROGRAM = {"program", "computer", "engine", "yes", "true", "1"}
_LICHESS_AI = re.compile(r"lichess AI level \d", re.IGNORECASE)  # it has no BOT title
_SPELLINGS = {
    name.lower(): name
    for name in (
        *("Event", "Site", "Date", "Round", "White", "Black", "Result", "FEN", "SetUp", "ECO"),
        *("WhiteElo", "BlackElo", *_BOT_TAGS["White"], *_BOT_TAGS["Black"]),
        *("Variant", "TimeControl", "Termination", "Opening", "UTCDate"),
    )
}
_RATING = re.compile(r"\s*\(?([0-9][,. ]?[0-9]{3}|[0-9]{1,3})(?:\.0*)?[?*Pp]?\)?\s*")
_DATE = re.compile(r"\s*([12][0-9]{3})(?:[./-]([0-9]{1,2})\b(?:[./-]([0-9]{1,2}))?)?(?![0-9])")
_STANDARD_VARIANTS = {"", "?", "-", "standard", "normal", "chess", "classical", "fromposition"}

_HALF = r"(?:1/2|½|0[.,]5)"
_AGAINST = rf" ?(?:{DASH}|:) ?"
_SCORE = rf"(?:{_HALF}|[01])[Ff]?"
_PLAYED = re.compile(rf"1{_AGAINST}0|0{_AGAINST}1|{_HALF}{_AGAINST}{_HALF}|1/2|½")
# A double forfeit, or castling written with zeros: only its place in the game tells which.
ZEROS = rf"0{DASH}0(?![Ff])"
# Any two scores but those, so also an arbiter's 1/2-0, 0:0 and 1F-0F.
RESULT = rf"(?:(?!{ZEROS}){_SCORE}{_AGAINST}{_SCORE}|1/2|½)"
SIGNED_FORFEIT = re.compile(r"[-+][-:/]{0,2}[-+]")  # +/-, -:+, --+ and the like
_AWARDED = re.compile(rf"{_SCORE}{_AGAINST}{_SCORE}|{SIGNED_FORFEIT.pattern}")


def read_tag_lines(text: str) -> dict[str, str] | None:
    """Read lines of the exact form [Name "value"], with no escapes. None if a name is repeated."""
    parts = text.split('"')
    names = _tag_names("".join(parts[::2]))
    tags = dict(zip(names, parts[1::2], strict=True))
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


def read_date(tags: Mapping[str, str]) -> int | None:
    """Return the date as YYYYMMDD, with 00 for an unknown month or day. None without a year.

    >>> [read_date({"Date": x}) for x in ("2024.06.30", "2024-6-3", "1995.??.??", "30.06.2024")]
    [20240630, 20240603, 19950000, None]
    """
    return _read_date(tags.get("UTCDate", "")) or _read_date(tags.get("Date", ""))


@lru_cache(maxsize=8192)
def _read_date(value: str) -> int | None:
    if not (date := _DATE.match(value)):
        return None
    year, month, day = (int(part or 0) for part in date.groups())
    if month > 12 or day > 31:
        month = 0
    return 10_000 * year + (month and 100 * month + day)


def write_date(date: int) -> str:
    """Return the value of PGN's tag.

    >>> write_date(20240600)
    '2024.06.??'
    """
    return f"{date // 10_000}.{date // 100 % 100:02}.{date % 100:02}".replace(".00", ".??")


def has_bot(tags: Mapping[str, str]) -> bool:
    """Tell whether either side is marked as a program, as Lichess, the standard or FICS do it."""
    return is_bot(tags, "White") or is_bot(tags, "Black")


def is_bot(tags: Mapping[str, str], side: str) -> bool:
    if _LICHESS_AI.match(tags.get(side, "")):
        return True
    return not tags.keys().isdisjoint(_BOT_TAGS[side]) and any(  # few games have any of these
        "bot" in value.lower() if name.endswith("Title") else value.strip().lower() in _PROGRAM
        for name in _BOT_TAGS[side]
        if (value := tags.get(name))
    )


def is_standard_chess(variant: str) -> bool:
    return re.sub(r"[\s_]", "", variant).lower() in _STANDARD_VARIANTS


def read_start(fen: str | None) -> chess.Board:
    """Return the position that a game starts from, less any right that cannot be used."""
    if not fen or fen.strip() in ("", "?", "-"):
        return chess.Board()
    try:
        board = parse_fen(fen, fill_in=True)
    except ChessexpError as error:
        reason = Reason.VARIANT if isinstance(error, Chess960Error) else Reason.BAD_FEN
        raise Fault(reason, fen, str(error)) from None
    if board.promoted:  # the mark of Crazyhouse
        raise Fault(Reason.BAD_FEN, fen)
    return board


@lru_cache(maxsize=256)
def read_result(tag: str | None, marker: str | None) -> str:
    """Return the result that the tag and the marker after the moves give.

    It is "*" if they disagree, or if an arbiter awarded it, which says nothing of the play.

    >>> read_result("½-½", None), read_result("*", "1:0"), read_result("1-0", "0-1")
    ('1/2-1/2', '1-0', '*')
    >>> read_result("1/2-0", "1/2-0"), read_result("0-0", "1-0")
    ('*', '*')
    """
    results = set()
    for text in (tag or "").strip(), marker or "":
        if _PLAYED.fullmatch(text):
            results.add({"10": "1-0", "01": "0-1"}.get(text[0] + text[-1], "1/2-1/2"))
        elif is_awarded(text):
            return "*"
    return results.pop() if len(results) == 1 else "*"


def is_awarded(result: str) -> bool:
    """Tell a result that only an arbiter gives, such as 0-0, 1/2-0 or +/-."""
    return bool(_AWARDED.fullmatch(result.strip())) and not _PLAYED.fullmatch(result.strip())
