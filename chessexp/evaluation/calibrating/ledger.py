"""The finished pieces of a calibration, kept so that an interrupted one goes on."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chessexp.caching import digest, read_cached, write_cached


class Ledger:
    """A piece is filed under all that it depends on: `shared`, and its own description."""

    def __init__(self, folder: Path, shared: Any) -> None:
        self._folder, self._shared = folder, shared

    def piece(self, description: Any, work: Callable[[], Any]) -> Any:
        key = json.dumps([self._shared, description])
        path = self._folder / f"{digest(key.encode())}.json"
        if isinstance(stored := read_cached(path), dict) and stored.get("key") == key:
            return stored["result"]
        result = work()
        write_cached(path, {"key": key, "result": result})
        return result
