"""Where the bytes of a user's file become text."""

import codecs
import math
from collections.abc import Iterable, Iterator
from itertools import chain

# Latin-1 is the PGN standard's encoding, and Windows-1252 adds dashes and quotes to it.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_HEAD_BYTES = 64


def decode(data: bytes) -> str:
    r"""Return the text of a whole file, with every line ending in LF.

    >>> {decode("Peña\r\n".encode(each)) for each in ("utf-8", "utf-8-sig", "utf-16", "latin-1")}
    {'Peña\n'}
    """
    return decode_lines(b"".join(line_chunks([data])))


def decode_lines(data: bytes) -> str:
    """Return the text of whole lines that `line_chunks` gave.

    Each line is decoded by itself, since files are often joined from parts in different encodings.
    """
    if data.isascii():
        return data.decode()
    lines = data.splitlines(keepends=True)
    return "".join(line.decode() if line.isascii() else _detect(line)[1] for line in lines)


def line_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a file's chunks so that every line ends in the byte LF. UTF-16 becomes UTF-8."""
    chunks = iter(chunks)
    first = next(chunks, b"")
    chunks = chain([first], chunks)
    if not first[:_HEAD_BYTES].isascii() and _detect(first[:_HEAD_BYTES])[0] == "utf_16":
        chunks = map(str.encode, codecs.iterdecode(chunks, "utf_16", errors="replace"))
    after_return = False
    for chunk in chunks:
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk


def _detect(data: bytes) -> tuple[str, str]:
    """Return the encoding, and the text without its byte order mark."""
    from charset_normalizer import from_bytes

    # Chess notation looks like noise to the library, so its measure of noise is switched off:
    # the first encoding that fits is taken. Latin-1 fits all bytes.
    match = from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        steps=1,
        chunk_size=1,
        preemptive_behaviour=False,
    )[0]
    return match.encoding, str(match)
