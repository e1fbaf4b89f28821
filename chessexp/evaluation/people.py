"""One person's games: finding them by name, and putting them in the order they were played."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

import chess

from chessexp.datamodules.preparing.games import Game
from chessexp.datamodules.preparing.pgn.tags import read_player
from chessexp.errors import ChessexpError

NAME_TAGS = {chess.WHITE: "White", chess.BLACK: "Black"}
SUGGESTED_NAMES = 3
_DATE_TAGS = ("UTCDate", "Date", "EndDate")
_TIME_TAGS = ("UTCTime", "StartTime", "Time", "EndTime")

Moment = tuple[int, ...]  # from the year to the second, with 0 for what is unknown


def plain_name(name: str) -> str:
    """Return what the spellings of one name have in common.

    >>> {plain_name(name) for name in ("Carlsen, Magnus", "CARLSEN,MAGNUS", " magnus  carlsen")}
    {'magnus carlsen'}
    """
    family, _, given = unicodedata.normalize("NFKC", name).casefold().partition(",")
    return " ".join(f"{given} {family}".split())


def names_in(game: Game) -> dict[chess.Color, str]:
    names = {color: read_player(game.tags.get(tag)) for color, tag in NAME_TAGS.items()}
    return {color: name for color, name in names.items() if name}


def colors_of(game: Game, person: str | None) -> list[chess.Color]:
    """Return the sides that the person played, which are both for None."""
    if person is None:
        return list(chess.COLORS)
    wanted = plain_name(person)
    return [color for color, name in names_in(game).items() if plain_name(name) == wanted]


def plies_of(game: Game, person: str | None) -> list[int]:
    """Return the indices in `game.moves` of the person's moves."""
    colors = colors_of(game, person)
    return [ply for ply in range(len(game.moves)) if game.start.turn ^ bool(ply % 2) in colors]


def games_of(games: Iterable[Game], person: str) -> Iterator[Game]:
    """Yield the person's games. If there is none, the error offers the nearest names."""
    others: Counter[str] = Counter()
    found = False
    for game in games:
        if colors_of(game, person):
            found = True
            yield game
        elif not found:
            others.update(names_in(game).values())
    if not found:
        raise ChessexpError(f"No game has the player {person!r}. {_offer(person, others)}")


def _offer(person: str, names: Counter[str]) -> str:
    if not names:
        return "The games name nobody: put the name in their White and Black tags."
    commonest, wanted = [name for name, _ in names.most_common()], plain_name(person)
    spelt = {plain_name(name): name for name in reversed(commonest)}
    nearest = [spelt[plain_name(name)] for name in commonest if wanted in plain_name(name)]
    nearest += [spelt[name] for name in difflib.get_close_matches(wanted, spelt, SUGGESTED_NAMES)]
    listed = ", ".join(map(repr, list(dict.fromkeys(nearest or commonest))[:SUGGESTED_NAMES]))
    return f"The {'nearest' if nearest else 'commonest'} names there: {listed}."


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
