"""People's names: the one rule for when two spellings are the same person."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

Spellings = str | Iterable[str]  # of one person's name


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """Return what the spellings of one name share: case, dots, commas and order do not matter.

    >>> {name_key(name) for name in ("Varga, Tomas L.", "VARGA,TOMAS L", " Tomas L.  Varga")}
    {'l tomas varga'}
    """
    folded = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(sorted(re.sub("[.,]", " ", folded).split()))


def spellings_of(person: Spellings) -> list[str]:
    return [person] if isinstance(person, str) else list(person)


def first_spelling(person: Spellings) -> str:
    """Return the name by which results call the person."""
    return spellings_of(person)[0]


def name_keys(person: Spellings) -> frozenset[str]:
    return frozenset(map(name_key, spellings_of(person)))


def near_spellings(person: Spellings, counts: Mapping[str, int]) -> dict[str, int]:
    """Return the other names that may be this person's, with their counts, the commonest first.

    >>> near_spellings("Varga, Tomas", {"Varga,T": 1, "Varga, T.": 2, "Varga, Eva": 9})
    {'Varga, T.': 3}
    """
    wanted = name_keys(person)
    commonest: dict[str, str] = {}
    near: dict[str, int] = {}
    for name in sorted(counts, key=lambda name: -counts[name]):
        key = name_key(name)
        if key not in wanted and any(_may_be_one_person(key, each) for each in wanted):
            shown = commonest.setdefault(key, name)
            near[shown] = near.get(shown, 0) + counts[name]
    return dict(sorted(near.items(), key=lambda item: -item[1]))


def _may_be_one_person(first: str, second: str) -> bool:
    """Tell names that differ by initials, a left-out given name, accents or a slip of the pen."""
    fewer, more = sorted((_bare_words(first), _bare_words(second)), key=len)
    if any(len(word) > 2 and word in more for word in fewer) and all(
        any(word.startswith(other) or other.startswith(word) for other in more) for word in fewer
    ):
        return True
    likeness = difflib.SequenceMatcher(None, " ".join(fewer), " ".join(more))
    return likeness.quick_ratio() >= 0.9 and likeness.ratio() >= 0.9


def _bare_words(key: str) -> list[str]:
    letters = (x for x in unicodedata.normalize("NFKD", key) if not unicodedata.combining(x))
    return sorted("".join(letters).replace("-", " ").split())
