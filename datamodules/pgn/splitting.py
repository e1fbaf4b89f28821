"""Splitting PGN text into games, and a game into its tags, main line and result.

A game ends at a result outside comments and side lines, or where the next one plainly begins.
A blank line, or a line that starts with a bracket, proves nothing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from chessexp.datamodules.pgn.skips import Fault, Reason
from chessexp.datamodules.pgn.tags import RESULT, read_result, read_tag, read_tag_lines

# Loose on purpose: a game in another language must be counted as unreadable, not overlooked.
_MOVE = r"(?:[^\s\d.]{0,2}[a-h]?[1-8]?[-x:]?[a-h][1-8](?!\d)|[O0o]-[O0o])"
_NUMBER = r"\d++ ?[.…][.… ]*+"
_QUOTED_TAG = r'\[ *+\w++[ \t]*+"'
_RESULT = rf"(?:\*|(?<![\w/-]){RESULT}(?![\w/]|-0))"

_TAGS_START = re.compile(rf"{_QUOTED_TAG}|\[ *+\w++[ \t]++[^\]\n]++\]")
_MOVES_START = re.compile(
    rf"{_NUMBER}\s*+(?:\S++\s++)?{_MOVE}|(?:\d++\s++)?{_MOVE}\S*+\s++(?:{_MOVE}|\{{)"
)
_BLANK = re.compile(r"(?:[\s\ufeff]++|[;%][^\n]*+)*+")
_TITLE = re.compile(
    rf"[^\n]+?(?={_QUOTED_TAG}|(?<!\d)1\. ?{_MOVE}[^\n]{{0,9999}}{_RESULT} *$|$)", re.MULTILINE
)
_TAG_LINES = re.compile(r"(?:\[[^\n]*+(?<=\])\n)++")
_TAG_OPENING = re.compile(r"[ \t]*+\n?[ \t]*+(\[ *+\w[^\n]*+)")
_TAG_LINE = re.compile(rf"\n[ \t\ufeff]*+(?={_QUOTED_TAG})")
_FIRST_MOVE_LINE = rf"[ \t\ufeff]*+1\.\s*+{_MOVE}"
# All that needs no decision, in one match: usually the whole game up to its result.
_ORDINARY = re.compile(
    r"(?:[^{}();\[*\n01½\ufffd]++"
    r"|\{[^{}]*+\}"
    r"|[01](?![-‐-—−:/,\ufffd]| [-‐-—−:\ufffd]|\.5)"
    rf"|\n(?![ \t]*+%|{_FIRST_MOVE_LINE})"
    rf"|(?!{_RESULT})[01½\ufffd]"
    r"|\([QRBN]\))*+"
)
_RESULT_MARKER = re.compile(_RESULT)
_NEXT_TAG = re.compile(_QUOTED_TAG)
_ANY_MOVE = re.compile(rf"(?<![^\s.…]){_MOVE}")
_LATER_MOVE_NUMBER = re.compile(r"(?!1\D)\d+")
_DANGLING_NUMBER = re.compile(r"\s\d+[.…]*\s*\Z")
COMMENT = re.compile(r"\{[^}]*+\}")


@dataclass(slots=True)
class GameText:
    start: int
    end: int
    tags: dict[str, str] = field(default_factory=dict)
    moves: str = ""  # the main line and its brace comments
    marker: str | None = None  # the result after the moves, as written
    fault: Fault | None = None

    @property
    def result(self) -> str:
        return read_result(self.tags.get("Result"), self.marker)


def split_games(text: str) -> Iterator[GameText]:
    """Yield the games of a text whose lines end in LF. What stands between them is ignored."""
    position = 0
    while (position := _end_of(_BLANK, text, position)) < len(text):
        if _TAGS_START.match(text, position):
            game = _read_tagged_game(text, position)
            position = game.end
            # Otherwise it was a heading in square brackets.
            if game.marker or '"' in text[game.start : game.end] or _has_moves(game.moves):
                yield game
        elif _MOVES_START.match(text, position):
            game = GameText(position, position)
            if number := _LATER_MOVE_NUMBER.match(text, position):
                game.fault = Fault(Reason.CUT_OFF, f"it begins at move {number[0]}")
            _read_moves(text, game)
            position = game.end
            yield game
        elif text[position] == "{" and (end := _end_of_comment(text, position)):
            position = end
        else:
            position = _end_of(_TITLE, text, position)


def _read_tagged_game(text: str, start: int) -> GameText:
    game = GameText(start, start)
    game.tags, game.end, game.fault = _read_tags(text, start)
    while True:
        _read_moves(text, game)
        if game.marker or not _TAGS_START.match(text, game.end) or _has_moves(game.moves):
            return game
        # More tags and no move so far: they are this game's own unless they repeat one.
        tags, end, fault = _read_tags(text, game.end)
        if not game.tags.keys().isdisjoint(tags):
            return game
        game.tags |= tags
        game.end, game.fault = end, game.fault or fault


def _read_tags(text: str, position: int) -> tuple[dict[str, str], int, Fault | None]:
    """Read tags up to a blank line or anything else. Return them, their end and any fault."""
    if (lines := _TAG_LINES.match(text, position)) and (pairs := read_tag_lines(lines[0])):
        tags = dict(pairs)
        if len(tags) == len(pairs) and not _TAG_OPENING.match(text, lines.end() - 1):
            return tags, lines.end() - 1, None
    tags, fault = {}, None
    while opening := _TAG_OPENING.match(text, position):
        if not (tag := read_tag(text, position)):
            fault, position = Fault(Reason.BAD_TAG, opening[1]), opening.end()
        elif tag[0] == next(iter(tags), None):
            break  # the first tag again: the game had no moves
        else:
            _, tags[tag[0]], position = tag
    return tags, position, fault


def _read_moves(text: str, game: GameText) -> None:
    """Read on from `game.end` to the end of the game, keeping its main line."""
    main_line: list[str] = []
    position, depth = game.end, 0
    while True:
        stop = _end_of(_ORDINARY, text, position)
        if not depth:
            main_line.append(text[position:stop])
        mark, position = text[stop : stop + 1], stop + 1
        if not mark or (mark == "[" and _NEXT_TAG.match(text, stop)):
            position = stop
            break
        if mark == "(":
            depth += 1
        elif mark == ")" and depth:
            depth -= 1
        elif mark in ")}":
            game.fault = game.fault or Fault(Reason.UNBALANCED, f"{mark} closes nothing")
        elif mark == "{":
            if not (position := _end_of_comment(text, stop)):
                game.fault = game.fault or Fault(Reason.UNBALANCED, "{ is never closed")
                next_game = _TAG_LINE.search(text, stop)
                position = next_game.end() if next_game else len(text)
                break
        elif mark == ";" or (mark == "\n" and text[position : position + 80].lstrip()[:1] == "%"):
            position = end if (end := text.find("\n", position)) >= 0 else len(text)
        elif mark == "\n":  # before move 1: another game's, if this one has moves already
            if not depth and any(map(_has_moves, main_line)):
                break
        elif mark == "[":
            if not depth:
                # Tags without quotes are no surer a boundary than a note in brackets.
                main_line.append(mark)
        elif marker := _RESULT_MARKER.match(text, stop):
            position = marker.end()
            if not depth:
                game.marker = marker[0]
                break
    game.end, game.moves = position, " ".join(main_line)
    if depth:
        game.fault = game.fault or Fault(Reason.UNBALANCED, "( is never closed")
    elif not game.marker and position == len(text) and _looks_cut_off(game, text):
        game.fault = game.fault or Fault(Reason.CUT_OFF, game.moves[-20:].strip())


def _end_of_comment(text: str, start: int) -> int:
    """Return where the comment that opens at `start` ends, or 0 if its writer never closed it."""
    end = text.find("}", start)
    inner = text.rfind("{", start + 1, end)
    # If tags and then another opening brace come first, the closing one is another game's.
    return 0 if end < 0 or (inner >= 0 and _TAG_LINE.search(text, start, inner)) else end + 1


def _looks_cut_off(game: GameText, text: str) -> bool:
    """Judge a game that runs to the end of the file without a result."""
    if _DANGLING_NUMBER.search(game.moves[-12:]):
        return True
    # What is left may read as a move, and yet be the first half of O-O-O or of a won game.
    return game.result != "*" and not text.endswith(("\n", "#"))


def _has_moves(movetext: str) -> bool:
    return bool(_ANY_MOVE.search(COMMENT.sub(" ", movetext)))


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
