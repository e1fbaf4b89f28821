"""Writing to a path that the user named, without ever losing a file of theirs.

What a command wrote is remembered by its digest in the user's cache. So a file that was edited
since counts as the user's own, and a deleted cache costs at most an `--overwrite`.
"""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chessexp.caching import cache_file, digest_file, read_cached, user_cache, write_cached
from chessexp.errors import ChessexpError
from chessexp.files import PARTIAL_SUFFIX, atomic_path

Place = str | os.PathLike[str]

_PACKAGE = Path(__file__).parent
# In a checkout these four lie beside the package, which links to them.
_INSTALLATION = [
    (_PACKAGE / name).resolve() for name in ("", "conf", "datamodules", "models", "sweeps")
]


class Outputs:
    """The files that one command writes.

    `inputs` are the files, folders and globs that it reads; anything else among them, such as a
    URL or None, is passed over. `overwrite` lets it replace a file that is not its own output.
    """

    def __init__(self, command: str, inputs: Iterable[object] = (), overwrite: bool = False):
        self.command, self.overwrite = command, overwrite
        self._inputs = [os.path.expanduser(i) for i in inputs if isinstance(i, str | os.PathLike)]

    def check(self, place: Place, *, recognised: bool = False) -> Path:
        """Return the path if it may be written. Call it before any slow work.

        `recognised` says that the content shows the file to be this command's. That settles it
        for a file that the cache does not know, such as one written on another machine.
        """
        path = Path(place).expanduser().resolve()
        if is_installed(path):
            raise ChessexpError(f"{place} lies in chessexp's installation. Write somewhere else.")
        folder = next(parent for parent in path.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ChessexpError(f"Cannot write {place} in {folder}. Name another place.")
        if not path.exists():
            return path
        if not path.is_file():
            raise ChessexpError(f"{place} is not a plain file. Give a file's name.")
        if self._is_input(path):
            raise ChessexpError(f"{place} is an input of this command. Write somewhere else.")
        if not self.overwrite:
            written = read_cached(self._record(path))
            if not (recognised if written is None else written == digest_file(path)):
                why = f"`chessexp {self.command}` did not write it"
                raise ChessexpError(
                    f"{place} exists, and {'it was changed since' if written else why}. "
                    "Write somewhere else, or add --overwrite to replace it."
                )
        return path

    @contextmanager
    def writing(self, place: Place, *, recognised: bool = False) -> Iterator[Path]:
        """Yield a hidden path to write to, which becomes `place` if the block succeeds."""
        path = self.check(place, recognised=recognised)
        for killed in path.parent.glob(f".{glob.escape(path.name)}.*{PARTIAL_SUFFIX}"):
            killed.unlink(missing_ok=True)
        with atomic_path(path) as partial:
            yield partial
        write_cached(self._record(path), digest_file(path))

    def write_text(self, place: Place, text: str, *, recognised: bool = False) -> None:
        with self.writing(place, recognised=recognised) as partial:
            partial.write_text(text, encoding="utf-8")

    def _record(self, path: Path) -> Path:
        return cache_file(user_cache("outputs"), self.command, str(path))

    def _is_input(self, path: Path) -> bool:
        for pattern in self._inputs:
            for name in (
                [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
            ):
                # A folder's files may be links to other places.
                files = Path(name).rglob("*") if os.path.isdir(name) else [Path(name)]
                if any(file.exists() and file.samefile(path) for file in files):
                    return True
        return False


def is_installed(path: Path) -> bool:
    """Tell whether the path lies among chessexp's own files."""
    return any(path.resolve().is_relative_to(folder) for folder in _INSTALLATION)


def has_keys(place: Place, *keys: str) -> bool:
    """Tell whether the file is a JSON object with these keys, by which a command knows its own."""
    path = Path(place).expanduser()
    stored = read_cached(path) if path.is_file() else None
    return isinstance(stored, dict) and stored.keys() >= set(keys)
