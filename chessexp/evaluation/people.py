"""One person's games: finding them by name, and putting them in the order they were played."""

import difflib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import chess

from chessexp.errors import ChessexpError
from chessexp.notation.games import Game
from chessexp.notation.names import (
    Spellings,
    first_spelling,
    name_key,
    name_keys,
    near_spellings,
    spellings_of,
)
from chessexp.notation.tags import is_bot, read_player

log = logging.getLogger(__name__)

NAME_TAGS = {chess.WHITE: "White", chess.BLACK: "Black"}
SUGGESTED_NAMES = 3
LISTED_SPELLINGS = 8
_DATE_TAGS = ("UTCDate", "Date", "EndDate")
_TIME_TAGS = ("UTCTime", "StartTime", "Time", "EndTime")

Moment = tuple[int, ...]  # from the year to the second, with 0 for what is unknown


def names_in(game: Game) -> dict[chess.Color, str]:
    names = {color: read_player(game.tags.get(tag)) for color, tag in NAME_TAGS.items()}
    return {color: name for color, name in names.items() if name}


def colors_of(game: Game, person: Spellings | None) -> list[chess.Color]:
    """Return the sides that the person played, which are both for None."""
    if person is None:
        return list(chess.COLORS)
    wanted = name_keys(person)
    return [color for color, name in names_in(game).items() if name_key(name) in wanted]


def plies_of(game: Game, person: Spellings | None) -> list[int]:
    """Return the indices in `game.moves` of the person's moves."""
    colors = colors_of(game, person)
    return [ply for ply in range(len(game.moves)) if game.start.turn ^ bool(ply % 2) in colors]


def games_of(games: Iterable[Game], person: Spellings) -> Iterator[Game]:
    """Yield the person's games, then warn of other spellings that may be theirs.

    If there is no game, the error offers the nearest names.
    """
    others: Counter[str] = Counter()
    found = False
    shown = " or ".join(map(repr, spellings_of(person)))
    try:
        for game in games:
            if colors_of(game, person):
                found = True
                yield game
            else:  # whoever played against the person is someone else
                others.update(names_in(game).values())
    finally:  # also where the caller has enough games before the end
        if found and (near := near_spellings(person, others)):
            log.warning(
                f"Games under names like {shown} are left out: {_with_counts(near)}. "
                "If they are the same person's, repeat --player for each."
            )
    if not found:
        raise ChessexpError(f"No game has the player {shown}. {_offer(person, others)}")


def own_games(games: Iterable[Game], person: Spellings) -> list[Game]:
    """Return the games in which the person moves against a person, under their first spelling.

    People play otherwise against a program, and its rating is on no human scale.
    """
    name, own, against_programs = first_spelling(person), [], 0
    for game in games:
        if not plies_of(game, person):
            continue
        colors = colors_of(game, person)
        if any(is_bot(game.tags, tag) for color, tag in NAME_TAGS.items() if color not in colors):
            against_programs += 1
            continue
        respelt = {NAME_TAGS[color]: name for color in set(colors) - set(colors_of(game, name))}
        own.append(replace(game, tags=game.tags | respelt))
    if against_programs:
        log.warning(f"Games against a computer are left out: {against_programs:,}.")
    return own


def _offer(person: Spellings, names: Counter[str]) -> str:
    if not names:
        return "The games name nobody: put the name in their White and Black tags."
    if near := near_spellings(person, names):
        return f"The nearest names there: {_with_counts(near)}."
    commonest, wanted = [name for name, _ in names.most_common()], min(name_keys(person))
    spelt = {name_key(name): name for name in reversed(commonest)}
    nearest = [spelt[name_key(name)] for name in commonest if wanted in name_key(name)]
    nearest += [spelt[name] for name in difflib.get_close_matches(wanted, spelt, SUGGESTED_NAMES)]
    listed = ", ".join(map(repr, list(dict.fromkeys(nearest or commonest))[:SUGGESTED_NAMES]))
    return f"The {'nearest' if nearest else 'commonest'} names there: {listed}."


def _with_counts(names: dict[str, int]) -> str:
    listed = [f"{name!r} ({count:,} game{'s' * (count != 1)})" for name, count in names.items()]
    more = len(listed) - LISTED_SPELLINGS
    return ", ".join(listed[:LISTED_SPELLINGS]) + (f" and {more} more" if more > 0 else "")


def oldest_first(games: Iterable[Game], *, newest_first: bool = False) -> list[Game]:
    """Return each distinct game once, by date and time. Those without a date come first.

    Games of one moment keep the file's order, which is read backwards if its dates mostly fall,
    or if they show no direction and `newest_first` is set.
    """
    distinct: dict[int, Game] = {}
    for game in games:
        distinct.setdefault(game.game_id, game)
    timed = [(moment_of(game), game) for game in distinct.values()]
    known = [moment for moment, _ in timed if moment]
    rises = sum((later > earlier) - (later < earlier) for earlier, later in pairwise(known))
    if rises < 0 or (not rises and newest_first):
        timed.reverse()
    return [game for _, game in sorted(timed, key=lambda each: each[0])]


def moment_of(game: Game) -> Moment:
    """Return when the game was played, or () if its tags give no year."""
    dates = (_date(game.tags.get(tag, "")) for tag in _DATE_TAGS)
    times = (_numbers(game.tags.get(tag, "")) for tag in _TIME_TAGS)
    date = next(filter(None, dates), ())
    return date and (*date, *next(filter(None, times), ()))


def _date(text: str) -> Moment:
    """Read a date that has a year. With the year last, the day is taken to come first.

    >>> [_date(text) for text in ("2024.05.??", "2024-5-3", "03.05.2024", "????.05.03")]
    [(2024, 5, 0), (2024, 5, 3), (2024, 5, 3), ()]
    """
    numbers = _numbers(re.sub(r"\?+", "0", text))
    if numbers and numbers[-1] >= 1000:
        # 05/03/2024 is May to some and March to others, so the file's order decides.
        numbers = numbers[-1:] if "/" in text else numbers[::-1]
    return (*numbers, 0, 0)[:3] if numbers and numbers[0] >= 1000 else ()


def _numbers(text: str) -> Moment:
    return tuple(map(int, re.findall("[0-9]{1,4}", text)[:3]))
