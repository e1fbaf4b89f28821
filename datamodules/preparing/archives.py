"""Unpacking a byte stream, whose format is told by its first bytes and not by its name."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from chessexp.errors import ChessexpError, one_line

CHUNK_BYTES = 1 << 20
PGN_NAME = re.compile(r"[^.].*\.(pgn(\.(zst|zstd|gz|bz2|xz))?|zip)", re.IGNORECASE | re.DOTALL)
TABLE_NAME = re.compile(r"[^.].*\.(csv|tsv|ndjson|jsonl)(\.(zst|zstd|gz|bz2|xz))?", re.IGNORECASE)

Text = tuple[str, Iterator[bytes]]  # the name to show, and the content

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    # pzstd, which packs the Lichess dumps, begins with a skippable frame. Arrow's reader is used
    # because zstandard's ends without an error on a file that is cut off.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_MAGIC_BYTES = 6
_MAX_NESTING = 4


def unpack(stream: IO[bytes], name: str, depth: int = 0) -> Iterator[Text]:
    """Yield the texts in a stream: itself, what it decompresses to, or a zip's PGN members."""
    if depth > _MAX_NESTING:
        raise ChessexpError(f"{name} is packed more than {_MAX_NESTING} times over. Unpack it.")
    with _reporting_damage(name):
        magic = stream.read(_MAGIC_BYTES)
        whole: Any = io.BufferedReader(_Rejoined(magic, stream))
        for pattern, decompressor in _DECOMPRESSORS.items():
            if re.match(pattern, magic):
                yield from unpack(decompressor(whole), name, depth + 1)
                return
        if magic.startswith(_ZIP):
            yield from _unzip(stream if depth == 0 and stream.seekable() else whole, name, depth)
        else:
            yield name, _chunks(magic, stream, name)


def _unzip(stream: IO[bytes], name: str, depth: int) -> Iterator[Text]:
    with ExitStack() as stack:
        if not stream.seekable():  # a zip's index is at its end
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        archive = stack.enter_context(zipfile.ZipFile(stream))
        files = [(PurePosixPath(x.filename).name, x) for x in archive.infolist() if not x.is_dir()]
        members = [member for file, member in files if PGN_NAME.fullmatch(file)]
        members = members or [member for file, member in files if TABLE_NAME.fullmatch(file)]
        if not members:
            raise ChessexpError(f"{name} holds no .pgn file. Give an archive of PGN files.")
        for member in members:
            try:
                content = archive.open(member)
            except RuntimeError as error:  # a password, or a rare kind of compression
                raise ChessexpError(f"{name}: {one_line(error)}. Unpack it first.") from None
            with content:
                yield from unpack(content, f"{name}/{member.filename}", depth + 1)


def _chunks(magic: bytes, stream: IO[bytes], name: str) -> Iterator[bytes]:
    with _reporting_damage(name):
        yield magic + stream.read(CHUNK_BYTES - len(magic))
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # the system's fault, not the content's
            raise
        raise ChessexpError(
            f"{name} is cut off or damaged ({one_line(error)}). "
            "Fetch it again and repeat the command."
        ) from None


class _Rejoined(io.RawIOBase):
    """A stream with the bytes already taken from it put back in front."""

    def __init__(self, taken: bytes, rest: IO[bytes]) -> None:
        self._taken, self._rest = io.BytesIO(taken), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._taken.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
