"""Splitting PGN text into games, and a game into its tags, main line and result.

A game ends at a result outside comments and side lines, or where the next one plainly begins.
A blank line, or a line that starts with a bracket, proves nothing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import chess

from chessexp.notation.parsing import DASH, Fault, Reason, read_main_line
from chessexp.notation.tags import (
    RESULT,
    SIGNED_FORFEIT,
    ZEROS,
    is_awarded,
    is_standard_chess,
    read_result,
    read_start,
    read_tag,
    read_tag_lines,
)

# Loose on purpose: a game in another language must be counted as unreadable, not overlooked.
_MOVE = r"(?:[^\s\d.]{0,2}[a-h]?[1-8]?[-x:]?[a-h][1-8](?!\d)|[O0o]-[O0o])"
_NUMBER = r"\d++ ?[.…][.… ]*+"
_QUOTED_TAG = r'\[ *+\w++[ \t]*+"'
_RESULT = rf"(?:\*|(?<![\w/-]){RESULT}(?![\w/]|-0))"
_NOTES = r"(?:\s++|\{[^}]*+\}|;[^\n]*+|\$\d++|[-+=!?/±∓∞⩲⩱]++|)*+"
# 0-0 with no move after it. A move number of 1 would begin another game.
_LAST_ZEROS = (
    rf"(?<![\w/])(?<!{DASH}){ZEROS}(?![^\s{{(;\[])(?!{_NOTES}(?:\(\s*+)?"
    rf"(?:(?!1\D)\d++\s*+[.…]|(?:\d++\s++)?(?!{ZEROS}\s){_MOVE}|[(){{]\s*+[\d$({{]))"
)

_TAGS_START = re.compile(rf"{_QUOTED_TAG}|\[ *+\w++[ \t]++[^\]\n]++\]")
_MOVES_START = re.compile(
    rf"{_NUMBER}\s*+(?:\S++\s++)?{_MOVE}|(?:\d++\s++)?{_MOVE}\S*+\s++(?:{_MOVE}|\{{)"
)
_BLANK = re.compile(r"(?:[\s\ufeff]++|[;%][^\n]*+|)*+")
_TITLE = re.compile(
    rf"[^\n\[]{{1,200}}?(?=(?<!\d)1\. ?{_MOVE}[^\n]*{_RESULT} *$)|[^\n]+?(?={_QUOTED_TAG}|$)",
    re.MULTILINE,
)
_PLAIN_TAG_LINE = r'\[\w++ "[^"\\\n]*+"\]\n'
_TAG_LINES = re.compile(rf"{_PLAIN_TAG_LINE}(?:{_PLAIN_TAG_LINE}|)*+")
_TAG_OPENING = re.compile(r"[^\S\n]*+\n?[^\S\n]*+(?=\[ *+\w)")
_REST_OF_LINE = re.compile(r"[^\n]*+")
_TAG_LINE = re.compile(rf"\n[ \t]*+(?={_QUOTED_TAG})")
_FIRST_MOVE_LINE = rf"[ \t]*+1\.\s*+{_MOVE}"
# All that needs no decision, in one match: usually the whole game up to its result.
_ORDINARY = re.compile(
    r"(?:[^{}();\[*\n01½]++"
    r"|\{[^{}]*+\}"
    r"|[01](?![-‐-—−:/,Ff]| [-‐-—−:]|\.5)"
    rf"|\n(?![ \t]*+%|{_FIRST_MOVE_LINE})"
    rf"|(?!{_RESULT}|{_LAST_ZEROS})[01½]"
    r"|\([QRBN]\)|)*+"
)
_ESCAPED_LINE = re.compile(r"\n[ \t]*+%")
_RESULT_MARKER = re.compile(_RESULT)
_ZEROS = re.compile(ZEROS)
_RESULT_AHEAD = re.compile(rf"{_NOTES}(?:{_RESULT}|{ZEROS})")
_NEXT_TAG = re.compile(_QUOTED_TAG)
_ANY_MOVE = re.compile(rf"(?<![^\s.…]){_MOVE}")
_LATER_MOVE_NUMBER = re.compile(r"(?!1\D)\d+")

# How a game ends where no plain result closes its moves.
_COMMENT = re.compile(r"\{[^}]*+\}")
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


@dataclass(slots=True)
class GameText:
    """One game, cut out of a text. Its moves are not read yet, as a file may hold millions."""

    start: int  # offsets in the text
    end: int
    tags: dict[str, str] = field(default_factory=dict)
    moves: str = ""  # the main line and its brace comments
    marker: str | None = None  # the result after the moves, as written
    fault: Fault | None = None
    is_exported: bool = False  # proven to be in the export format
    movetext: str = ""  # all between the tags and the result, for `tokenize`

    @property
    def result(self) -> str:
        return read_result(self.tags.get("Result"), self.marker)

    def read_start(self) -> chess.Board:
        """Return the position that the game starts from, or raise the `Fault` of its text."""
        if not is_standard_chess(variant := self.tags.get("Variant", "")):
            message = f"The game is {variant[:40]!r}. Give one of standard chess."
            raise Fault(Reason.VARIANT, variant, message)
        if self.fault:
            raise self.fault
        return read_start(self.tags.get("FEN"))

    def read_main_line(self) -> tuple[chess.Board, list[chess.Move], list[str]]:
        """Return the start, the moves, and the comments before the first move and after each."""
        start = self.read_start()
        return start, *read_main_line(self.moves, start)


def split_games(text: str) -> Iterator[GameText]:
    """Yield the games of a text whose lines end in LF. What stands between them is ignored."""
    position = 0
    while (position := _end_of(_BLANK, text, position)) < len(text):
        if _TAGS_START.match(text, position):
            game = _read_tagged_game(text, position)
            position = game.end
            # Otherwise it was a heading in square brackets.
            if game.marker or '"' in text[game.start : game.end] or _find_moves(game.moves):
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


def number_games(text: str, line: int = 1) -> Iterator[tuple[int, GameText]]:
    """Yield each game with the number of its first line, given that of the text's."""
    counted = 0
    for game in split_games(text):
        line += text.count("\n", counted, game.start)
        counted = game.start
        yield line, game


def _read_tagged_game(text: str, start: int) -> GameText:
    game = GameText(start, start)
    game.tags, game.end, game.fault = _read_tags(text, start)
    while True:
        _read_moves(text, game)
        if game.marker or not _TAGS_START.match(text, game.end) or _find_moves(game.moves):
            return game
        # More tags and no move so far: they are this game's own unless they repeat one.
        tags, end, fault = _read_tags(text, game.end)
        if not game.tags.keys().isdisjoint(tags):
            return game
        game.tags |= tags
        game.end, game.fault = end, game.fault or fault


def _read_tags(text: str, position: int) -> tuple[dict[str, str], int, Fault | None]:
    """Read tags up to a blank line or anything else. Return them, their end and any fault."""
    lines = _TAG_LINES.match(text, position)
    is_regular = lines and not _TAG_OPENING.match(text, lines.end() - 1)
    if lines and is_regular and (tags := read_tag_lines(lines[0])):
        return tags, lines.end() - 1, None
    tags, fault = {}, None
    while opening := _TAG_OPENING.match(text, position):
        if not (tag := read_tag(text, position)):
            position = _end_of(_REST_OF_LINE, text, opening.end())
            fault = Fault(Reason.BAD_TAG, text[opening.end() : position])
        elif tag[0] == next(iter(tags), None):
            break  # the first tag again: the game had no moves
        else:
            _, tags[tag[0]], position = tag
    return tags, position, fault


def _read_moves(text: str, game: GameText) -> None:
    """Read on from `game.end` to the end of the game, keeping its main line."""
    main_line: list[str] = []
    position, depth, result_tag = game.end, 0, game.tags.get("Result", "")
    start = position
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
            if _find_moves(text[stop + 1 : text.rfind("{", stop, position)]):
                # Moves and then a second opening brace: more likely a slip than a comment.
                game.fault = game.fault or Fault(Reason.UNBALANCED, "{ is never closed")
        elif mark == ";" or _ESCAPED_LINE.match(text, stop):
            position = _end_of(_REST_OF_LINE, text, position)
        elif mark == "\n":  # before move 1: another game's, if this one has moves already
            if not depth and len(_find_moves(" ".join(main_line))) > 1:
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
        elif zeros := _ZEROS.match(text, stop):
            position = zeros.end()
            if not depth:
                has_result_after = bool(_RESULT_AHEAD.match(text, position))
                if _is_double_forfeit(" ".join(main_line), result_tag, has_result_after):
                    game.marker = zeros[0]
                    break
                main_line.append(zeros[0])
    game.end, game.moves = position, " ".join(main_line)
    if game.marker:
        game.movetext = text[start : position - len(game.marker)]
    else:
        game.moves, game.marker = _split_off_result(game.moves, result_tag)
        game.movetext = _split_off_result(text[start:position], result_tag)[0]
    if depth:
        game.fault = game.fault or Fault(Reason.UNBALANCED, "( is never closed")
    elif (
        not game.marker
        and position == len(text)
        and _looks_cut_off(text[game.start :], game.moves, game.result)
    ):
        game.fault = game.fault or Fault(Reason.CUT_OFF, game.moves[-20:].strip())


def _end_of_comment(text: str, start: int) -> int:
    """Return where the comment that opens at `start` ends, or 0 if its writer never closed it."""
    if (end := text.find("}", start)) < 0:
        return 0
    inner = text.rfind("{", start + 1, end)
    # If tags and then another opening brace come first, the closing one is another game's.
    return 0 if inner >= 0 and _TAG_LINE.search(text, start, inner) else end + 1


def _find_moves(movetext: str) -> list[str]:
    return _ANY_MOVE.findall(_COMMENT.sub(" ", movetext))


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _is_double_forfeit(moves: str, result_tag: str, has_result_after: bool) -> bool:
    """Tell whether a 0-0 that follows these moves, and that no move follows, is the result."""
    bare = _SIGN_OR_NAG.sub(" ", _COMMENT.sub(" ", moves))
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


def _split_off_result(moves: str, result_tag: str) -> tuple[str, str | None]:
    """Return the moves, and a result that ends them as a comment or in an arbiter's signs.

    >>> _split_off_result("1. e4 {0-1}", ""), _split_off_result("1. e4 -:+", "-:+")
    (('1. e4 ', '0-1'), ('1. e4 ', '-:+'))
    """
    if comment := _RESULT_COMMENT.search(moves):
        return moves[: comment.start()], comment[1]
    if SIGNED_FORFEIT.fullmatch(result_tag) and moves.split()[-1:] == [result_tag]:
        return moves.rstrip().removesuffix(result_tag), result_tag
    return moves, None


def _looks_cut_off(text: str, moves: str, result: str) -> bool:
    """Judge a game whose text runs to the end of the file with no result after its moves."""
    if _DANGLING_NUMBER.search(moves[-12:]):
        return True
    # What is left may read as a move, and yet be the first half of O-O-O or of a won game.
    if result == "*" or text.rstrip(" \t").endswith("\n"):
        return False
    if _COMMENT.sub("", moves).rstrip(" \t\n").endswith("#"):
        return False
    # A file may as well be cut after a clock or a note as anywhere else.
    comment = _LAST_COMMENT.search(text)
    return not (comment and _TELLS_THE_END.search(comment[0]))
