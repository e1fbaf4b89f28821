"""Finding the games of a block and a few of their tags with array operations alone.

Most games of a Lichess dump are unwanted, and are rejected here. This fast path handles
only the layout that programs export: tag lines, a blank line, moves that end in a result,
a blank line. Anything else is left, in stretches of whole games, to `split_games`.

Wanted games have a fast path too. Arrow's regular expressions prove that one is exactly in the
export format, much faster than Python's and without the GIL. Two splits then take it apart.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chessexp.notation.pgn import GameText
from chessexp.notation.tags import read_tag_lines

_WORD = 8
_LATER_NUMBER = r"(?:[2-9]|[1-9][0-9]+)\.|[1-9][0-9]*\.\.\."
_MOVE = r"(?:[KQRBNa-h][a-h1-8x=QRBN]+|O-O|O-O-O)[+#]?[!?]*"
_NOTE = r"\{[^{}]*\}|\$[0-9]+"
_GAME = (
    r'^(?:\[\w+ "[^"\\\n]*"\]\n)+\n'
    rf"1\.[ \n]*(?:(?:(?:{_LATER_NUMBER})[ \n]*)?(?:{_MOVE}|{_NOTE})[ \n]+)+"
    r"(?:1-0|0-1|1/2-1/2|\*)\n*$"
)


class Outline:
    """A block as stretches of whole games. A `plain` stretch is one game in the export layout."""

    def __init__(self, text: bytes) -> None:
        self._bytes = np.frombuffer(text.ljust(_WORD), np.uint8)
        # The eight bytes at every offset as one number, so that one comparison matches a prefix.
        self._words = np.ndarray(len(self._bytes) - _WORD + 1, "<u8", self._bytes, strides=(1,))
        self._line_starts = np.concatenate([[0], np.flatnonzero(self._bytes == ord("\n")) + 1])
        self._heads = self._words_at(self._line_starts)

        openings = self._heads.astype("<u2")
        is_tag = (openings.astype(np.uint8) == ord("[")) & (openings >> 8 >= ord("A"))
        blanks = np.flatnonzero(np.diff(self._line_starts) == 1)
        after = blanks[is_tag[blanks + 1] & self._follows_result(blanks)] + 1
        after = after[_outside_comments(self._bytes, self._line_starts[after])]

        self.first_lines = np.concatenate([[0], after])  # counted from 0
        self.starts = self._line_starts[self.first_lines]
        self.ends = np.append(self.starts[1:], len(text))

        first_blanks = np.searchsorted(blanks, self.first_lines)
        tags_ends = np.append(blanks, len(is_tag))[first_blanks]
        # Tags that form one run from the first line to the first blank one, and nowhere else.
        changes = np.flatnonzero(is_tag[1:] != is_tag[:-1]) + 1
        first_changes = np.searchsorted(changes, self.first_lines, side="right")
        first_moves = np.flatnonzero(openings == int(_as_word(b"1.")))
        self.plain = (
            is_tag[self.first_lines]
            & (np.append(changes, -1)[first_changes] == tags_ends)
            & (np.diff(first_changes, append=0) == 2)
            & (np.diff(first_blanks, append=0) == 2)
            & (np.diff(np.searchsorted(first_moves, self.first_lines), append=0) <= 1)
        )

    def ratings(self, tag: str) -> NDArray[np.int64]:
        """Return each stretch's rating where it is a plain number, and 0 where in doubt."""
        characters = self._values(tag).view(np.uint8).reshape(-1, _WORD)
        digits = characters[:, :4] - np.uint8(ord("0"))
        is_digit, is_quote = digits < 10, characters[:, 3:5] == ord('"')
        leading = is_digit[:, 0] & is_digit[:, 1] & is_digit[:, 2]
        hundreds = digits[:, :3] @ np.array([100, 10, 1])
        four_digits = leading & is_digit[:, 3] & is_quote[:, 1]
        return four_digits * (hundreds * 10 + digits[:, 3]) + (leading & is_quote[:, 0]) * hundreds

    def short_values(self, tag: str) -> tuple[list[str | None], NDArray[np.intp]]:
        """Return the tag's distinct values (None where in doubt) and each stretch's index there."""
        words, indices = np.unique(self._values(tag), return_inverse=True)
        parts = (word.to_bytes(_WORD, "little").partition(b'"') for word in words.tolist())
        values = [
            value.decode() if quote and value.isascii() else None for value, quote, _ in parts
        ]
        return values, indices

    def _values(self, tag: str) -> NDArray[np.uint64]:
        """Return the value's first eight bytes for each plain game that has the tag once, or 0."""
        opening = f'[{tag} "'.encode()  # 8 to 16 bytes long
        lines = np.flatnonzero(self._heads == _as_word(opening[:_WORD]))
        offsets = self._line_starts[lines] + len(opening)
        exact = self._words_at(offsets - _WORD) == _as_word(opening[-_WORD:])
        games = np.searchsorted(self.first_lines, lines[exact], side="right") - 1
        values = np.zeros(len(self.starts), "<u8")
        values[games] = self._words_at(offsets[exact])
        return values * (self.plain & (np.bincount(games, minlength=len(values)) == 1))

    def _follows_result(self, lines: NDArray[np.intp]) -> NDArray[np.bool_]:
        before = self._words_at(np.maximum(self._line_starts[lines] - 1 - _WORD, 0))
        last_three = before >> 40
        return (self._line_starts[lines] > _WORD) & (
            (last_three == _as_word(b"1-0"))
            | (last_three == _as_word(b"0-1"))
            | (last_three == _as_word(b"1/2"))
            | (before >> 56 == ord("*"))
        )

    def _words_at(self, offsets: NDArray[np.intp]) -> NDArray[np.uint64]:
        """Return the words at ascending offsets; 0 for those too near the end of the text."""
        inside = np.searchsorted(offsets, len(self._words))
        words = np.zeros(len(offsets), "<u8")
        words[:inside] = self._words[offsets[:inside]]
        return words


def _as_word(text: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(text, "little"))


def _outside_comments(text: NDArray[np.uint8], offsets: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Tell the offsets whose last brace before them is not an opening one."""
    # One pass finds both braces, and little else. A bar or an accent in between is passed over.
    places = np.flatnonzero(text >= ord("{"))
    found = text[places]
    is_brace = (found == ord("{")) | (found == ord("}"))
    if not is_brace.all():
        places, found = places[is_brace], found[is_brace]
    return np.append(np.uint8(0), found)[np.searchsorted(places, offsets)] != ord("{")


def are_exported(
    text: bytes, starts: NDArray[np.intp], chosen: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Tell, for each chosen stretch of the text, whether it is one game in the export format."""
    if not chosen.any():
        return np.zeros(0, np.bool_)
    buffers = [None, pa.py_buffer(np.append(starts, len(text))), pa.py_buffer(text)]
    stretches = pa.Array.from_buffers(pa.large_binary(), len(starts), buffers).filter(chosen)
    return pc.match_substring_regex(stretches, _GAME).to_numpy(zero_copy_only=False)


def read_exported(text: str) -> GameText | None:
    """Take apart a game that `are_exported` passed. None if it repeats a tag."""
    tag_lines, _, movetext = text.partition("\n\n")
    if (tags := read_tag_lines(tag_lines)) is None:
        return None
    moves, marker = movetext.rsplit(maxsplit=1)
    return GameText(0, len(text), tags, moves, marker, is_exported=True, movetext=moves)
