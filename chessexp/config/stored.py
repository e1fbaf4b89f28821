"""Reading the JSON files that chessexp writes: one check of the version, one of the content."""

import json
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from chessexp.errors import ChessexpError

Kind = TypeVar("Kind")
_checker: Any = cache(TypeAdapter)


class Damaged(ChessexpError):
    """A stored file is not what chessexp wrote."""


def require_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise ChessexpError(
            f"{path} has format version {found}: it was written by a newer chessexp, and this "
            f"one reads up to version {newest}. Upgrade chessexp."
        )


def read_stored(
    path: Path,
    kind: type[Kind],
    version: int = 1,
    /,
    *,
    remedy: str = "Restore it, or use another folder.",
    **given: Any,
) -> Kind | None:
    """Return the file as a `kind`, such as a dataclass, or None if there is no file.

    `given` are fields that the file does not hold. Keys that `kind` lacks are passed over.
    """
    try:
        stored = json.loads(path.read_bytes())
        require_version(path, stored["format_version"], version)
        checked: Kind = _checker(kind).validate_python(stored | given)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ChessexpError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise Damaged(f"{path} is damaged or was not written by chessexp. {remedy}") from error
    return checked


def read_versioned(path: Path, version: int = 1) -> dict[str, Any] | None:
    """Return a file whose keys are open-ended, such as a summary."""
    return read_stored(path, dict[str, Any], version)
