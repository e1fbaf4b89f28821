"""PGN text cut into games, without reading a move: a file may hold thousands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from chessexp.notation.tags import RESULT, read_result, read_tag

_TOKEN = re.compile(
    rf"""
      (?P<tag> \[ \s* \w+ (?: \s* ".{{0,255}}?" \s* | [^]["\n]{{0,255}} ) \] )
    | \{{ (?P<comment> [^{{}}]* ) \}} | ; (?P<remark> .* ) | ^% .*
    | (?P<result> (?-x:{RESULT}) | \* ) (?![\w-])
    | (?P<word> [^\s(){{\[;]+ | \S )
    """,
    re.VERBOSE | re.MULTILINE,
)
_ASSESSMENT = re.compile(r"[-+=]/?[+=]|\+/?-|[=±∓⩲⩱∞]")


@dataclass
class WrittenGame:
    tags: dict[str, str] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)  # of the main line
    # Each with the number of words before it.
    comments: list[tuple[int, str]] = field(default_factory=list)
    marker: str | None = None  # the result, as written after the moves
    open_variations: int = 0
    text: str = ""

    @property
    def result(self) -> str:
        return read_result(self.tags.get("Result"), self.marker)


def split_games(text: str) -> Iterator[WrittenGame]:
    """Yield each game of the text. One ends at its result, or where the next one's tags begin.

    >>> [game.words for game in split_games('1. e4 (1. d4) e5 1-0 [Round "2"] c4')]
    [['1.', 'e4', 'e5'], ['c4']]
    """
    game, start = WrittenGame(), 0
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        tag = read_tag(token[0], 0) if kind == "tag" else None
        if tag and (game.words or game.tags.keys() & {tag[0]} & {"Event", "White"}):
            if _is_game(game):
                game.text = text[start : token.start()]
                yield game
            game, start = WrittenGame(), token.start()
        if tag:
            game.tags[tag[0]] = tag[1].strip()
        elif kind == "result" and not game.open_variations:
            if game.tags or game.words:
                game.marker, game.text = token[0], text[start : token.end()]
                yield game
            game, start = WrittenGame(), token.end()
        elif kind:
            _add(game, kind, token[kind])
    if _is_game(game) or (game.words and not start):
        game.text = text[start:]
        yield game


def _is_game(game: WrittenGame) -> bool:
    """Tell a game from a title above one."""
    return bool(game.tags or (game.words and game.words[0].startswith("1.")))


def _add(game: WrittenGame, kind: str, piece: str) -> None:
    if kind == "word" and piece == "(":
        game.open_variations += 1
    elif game.open_variations:
        game.open_variations -= kind == "word" and piece == ")"
    elif kind in ("comment", "remark"):
        game.comments.append((len(game.words), piece))
    elif not _ASSESSMENT.fullmatch(piece):
        game.words.append(piece)
