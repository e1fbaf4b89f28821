"""A short cut past `split_games` for games that are exactly as programs export them.

Arrow's regular expressions prove that a game holds nothing to decide, much faster than
Python's and without the interpreter's lock. Two cuts then take it apart.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chessexp.notation.pgn import GameText
from chessexp.notation.tags import read_tag_lines

_LATER_NUMBER = r"(?:[2-9]|[1-9][0-9]+)\.|[1-9][0-9]*\.\.\."
_MOVE = r"(?:[KQRBNa-h][a-h1-8x=QRBN]+|O-O|O-O-O)[+#]?[!?]*"
_NOTE = r"\{[^{}]*\}|\$[0-9]+"
_GAME = (
    r'^(?:\[\w+ "[^"\\\n]*"\]\n)+\n'
    rf"1\.[ \n]*(?:(?:(?:{_LATER_NUMBER})[ \n]*)?(?:{_MOVE}|{_NOTE})[ \n]+)+"
    r"(?:1-0|0-1|1/2-1/2|\*)\n*$"
)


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
