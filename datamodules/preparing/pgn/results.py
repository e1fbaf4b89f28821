"""A game's result, as people and arbiters write it: in the tag, after the moves or in a comment."""

import re
from functools import lru_cache

# U+FFFD is what decoding leaves of a dash or a ½ in a Windows code page.
DASH = "[-‐‑‒–—−\ufffd]"
_HALF = r"(?:1/2|½|0[.,]5|\ufffd)"
_AGAINST = rf" ?(?:{DASH}|:) ?"
_SCORE = rf"(?:{_HALF}|[01])[Ff]?"
_PLAYED = re.compile(rf"1{_AGAINST}0|0{_AGAINST}1|{_HALF}{_AGAINST}{_HALF}|1/2|½")
# A double forfeit, or castling written with zeros: only its place in the game tells which.
ZEROS = rf"0{DASH}0(?![Ff])"
# Any two scores but those, so also an arbiter's 1/2-0, 0:0 and 1F-0F.
RESULT = rf"(?:(?!{ZEROS}){_SCORE}{_AGAINST}{_SCORE}|1/2|½)"
SIGNED_FORFEIT = re.compile(r"[-+][-:/]{0,2}[-+]")  # +/-, -:+, --+ and the like
_AWARDED = re.compile(rf"{_SCORE}{_AGAINST}{_SCORE}|{SIGNED_FORFEIT.pattern}")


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
