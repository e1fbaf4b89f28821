"""What `data.source` names: an ordered list of parts, each read from start to end."""

import glob
import io
import os
import re
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from chessexp.caching import digest
from chessexp.datamodules.preparing.archives import PGN_NAME, TABLE_NAME, Text, unpack
from chessexp.datamodules.preparing.game_tables import as_pgn, read_parquet_as_pgn
from chessexp.errors import ChessexpError
from chessexp.notation.text import line_chunks

STANDARD_INPUT = "-"

Source = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_URL = re.compile(r"https?://", re.IGNORECASE)
_HUB = re.compile(r"hf:(?://)?(?:datasets/)?(.+)")
_ROWS_NAME = re.compile(r"[^.].*\.parquet", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """A file, a URL, a Hub dataset or standard input."""

    location: str
    # Equal stamps spare reading a part again to see that it is unchanged. A pipe has none.
    stamp: str | None
    size: int | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.location == STANDARD_INPUT else _public(self.location)

    def texts(self) -> Iterator[Text]:
        """Yield each PGN text, with lines that end in LF. Read one to its end before the next."""
        with closing(self._contents()) as contents:
            for name, chunks in contents:
                yield as_pgn(name, line_chunks(chunks))

    def _contents(self) -> Generator[Text, None, None]:
        if self.location == STANDARD_INPUT:
            yield from unpack(sys.stdin.buffer, self.name)
        elif _URL.match(self.location):
            from chessexp.datamodules.preparing.download import Download

            with io.BufferedReader(Download(self.location, self.name), 1 << 16) as stream:
                yield from unpack(stream, self.name)
        elif _HUB.match(self.location) or _ROWS_NAME.fullmatch(Path(self.location).name):
            yield f"{self.name} (as PGN)", read_parquet_as_pgn(self.location)
        else:
            with open(self.location, "rb") as file:
                yield from unpack(file, self.name)


def source_names(source: Source) -> list[str]:
    """Return the source's entries in a form that is the same from any folder, and safe to store."""
    return [_public(location) for location in _locations(source)]


def find_parts(source: Source) -> list[Part]:
    """Return the parts of a source, each once, without reading any or touching the network."""
    parts = [part for location in _locations(source) for part in _parts_at(location)]
    if not parts:
        raise ChessexpError("The list of sources is empty. Name a PGN file.")
    return list(dict.fromkeys(parts))


def _locations(source: Source) -> Iterator[str]:
    is_list = isinstance(source, Iterable) and not isinstance(source, str)
    for entry in map(str, source if is_list else [source]):  # type: ignore[arg-type]
        if hub := _HUB.match(entry):
            yield f"hf://datasets/{hub[1]}"
        elif entry == STANDARD_INPUT or _URL.match(entry):
            yield entry
        elif not entry or re.match(r"\w\w+://", entry):
            raise ChessexpError(
                f"Cannot read games from {entry!r}. Give a path, an http(s) URL, "
                "hf://datasets/OWNER/NAME, or - for standard input."
            )
        else:
            yield os.path.abspath(os.path.expanduser(entry))


def _parts_at(location: str) -> list[Part]:
    if location == STANDARD_INPUT:
        return [Part(location, None)]
    if _URL.match(location) or _HUB.match(location):
        return [Part(location, digest(location.encode(), 16))]
    if os.path.exists(location):
        matches = [location]
    elif not (matches := sorted(glob.glob(location, recursive=True))):
        raise ChessexpError(f"There is no file {location}. Check the path of the games.")
    paths = [Path(match) for match in matches]
    files = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    if not files:
        raise ChessexpError(
            f"{location} holds no .pgn, .pgn.zst, .pgn.bz2, .pgn.gz, .zip, .parquet or .csv file. "
            "Name the file itself if it has another ending."
        )
    return [_file_part(file) for file in files]


def _files_in(folder: Path) -> list[Path]:
    # Unlike Path.rglob, this leaves out hidden files and folders.
    names = sorted(glob.glob("**", root_dir=folder, recursive=True))
    files = [folder / name for name in names if not (folder / name).is_dir()]
    for kind in (PGN_NAME, _ROWS_NAME, TABLE_NAME):
        if found := [file for file in files if kind.fullmatch(file.name)]:
            return found
    return []


def _file_part(path: Path) -> Part:
    if not path.is_file():
        return Part(str(path), None)
    status = path.stat()
    return Part(str(path), f"{path.name}:{status.st_size}:{status.st_mtime_ns}", status.st_size)


def hide_secrets(stored: Any) -> Any:
    """Return plain data in which a digest stands for each URL's password and query.

    >>> hide_secrets(["data.source='https://me:secret@example.org/games.pgn'"])[0][:40]
    "data.source='hidden://example.org/games."
    """
    if isinstance(stored, dict):
        return {hide_secrets(key): hide_secrets(value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [hide_secrets(item) for item in stored]

    def hidden(url: re.Match[str]) -> str:
        if (public := _public(url[0])) == url[0]:
            return public
        return f"hidden:{public.partition(':')[2]}/{digest(url[0].encode())}"

    return re.sub(r"https?://[^\s'\"]+", hidden, stored) if isinstance(stored, str) else stored


def _public(location: str) -> str:
    """Drop a URL's password and query, either of which may be a secret."""
    if not _URL.match(location):
        return location
    try:
        url = urlsplit(location)
    except ValueError as error:
        raise ChessexpError(f"The URL of the games is not valid ({error}). Check it.") from None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
