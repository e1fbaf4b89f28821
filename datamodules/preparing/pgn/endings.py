"""How a game ends where no plain result closes its moves."""

import re

from chessexp.datamodules.preparing.pgn.results import DASH, RESULT, SIGNED_FORFEIT, is_awarded

COMMENT = re.compile(r"\{[^}]*+\}")

_ENDS_IN_NUMBER = re.compile(r"(?:\A|\s)\d+ ?[.…][.… ]*\s*\Z")
_ENDS_IN_FULL_MOVE = re.compile(r"\d\. *+[^\s.…]++\s++(?:\d+ ?[.…][.… ]*+)?[^\s.…]++\s*+\Z")
_SIGN_OR_NAG = re.compile(r"\$\d+|(?<!\S)(?:[^\w\s.…]+|e\.?p\.?|T?N)(?!\S)")
_LETTER_CASTLING = re.compile(rf"O{DASH}O")
_DANGLING_NUMBER = re.compile(r"\s\d+[.…]*\s*\Z")
_RESULT_COMMENT = re.compile(rf"\{{\s*({RESULT})\s*\}}\s*\Z")
_LAST_COMMENT = re.compile(r"(?:\{[^{}]*+\}|;[^\n{}]*+)\s*+\Z")
_TELLS_THE_END = re.compile(
    rf"(?<![\w:./-]){RESULT}(?![\w:/-])|\b(?:resign(?:s|ed|ation)|checkmated|stalemate|forfeits?"
    r"|adjudicat\w+|abandon(?:s|ed)|(?:wins|won|loses|lost|drawn?) (?:by|on time)|out of time"
    r"|game drawn|draw agreed|agreed drawn|(?:white|black) (?:wins|won|mates)\W*\Z)",
    re.IGNORECASE,
)


def is_double_forfeit(moves: str, result_tag: str, has_result_after: bool) -> bool:
    """Tell whether a 0-0 that follows these moves, and that no move follows, is the result."""
    bare = _SIGN_OR_NAG.sub(" ", COMMENT.sub(" ", moves))
    if _ENDS_IN_NUMBER.search(bare):
        return False
    lacks_its_number = bool(_ENDS_IN_FULL_MOVE.search(bare))
    if has_result_after:
        return lacks_its_number and is_awarded(result_tag)
    return (
        is_awarded(result_tag)
        or lacks_its_number
        or not bare.strip()
        or bool(_LETTER_CASTLING.search(bare))
    )


def split_off_result(moves: str, result_tag: str) -> tuple[str, str | None]:
    """Return the moves, and a result that ends them as a comment or in an arbiter's signs.

    >>> split_off_result("1. e4 {0-1}", ""), split_off_result("1. e4 -:+", "-:+")
    (('1. e4 ', '0-1'), ('1. e4 ', '-:+'))
    """
    if comment := _RESULT_COMMENT.search(moves):
        return moves[: comment.start()], comment[1]
    if SIGNED_FORFEIT.fullmatch(result_tag) and moves.split()[-1:] == [result_tag]:
        return moves.rstrip().removesuffix(result_tag), result_tag
    return moves, None


def looks_cut_off(text: str, moves: str, result: str) -> bool:
    """Judge a game whose text runs to the end of the file with no result after its moves."""
    if _DANGLING_NUMBER.search(moves[-12:]):
        return True
    # What is left may read as a move, and yet be the first half of O-O-O or of a won game.
    if result == "*" or text.rstrip(" \t\ufeff").endswith("\n"):
        return False
    if COMMENT.sub("", moves).rstrip(" \t\n\ufeff").endswith("#"):
        return False
    # A file may as well be cut after a clock or a note as anywhere else.
    comment = _LAST_COMMENT.search(text)
    return not (comment and _TELLS_THE_END.search(comment[0]))
