"""Which version of a user's code a result came from."""

from typing import Any

from chessexp.code_digests import code_digests
from chessexp.plugins import OWN_PACKAGE, Plugin

# By id, since a callable need not be hashable. Holding the object keeps its id from being reused.
_first_seen: dict[int, tuple[Any, dict[str, str]]] = {}


def plugin_code(*plugins: Plugin) -> dict[str, str]:
    """Return each plugin's target and the digests of its source; nothing for a built-in one."""
    code = {}
    for plugin in plugins:
        if plugin.package != OWN_PACKAGE:
            label = f"{plugin.kind} {plugin.name}"
            code[label] = plugin.target
            code |= {f"{label}: {name}": digest for name, digest in _digests(plugin.load()).items()}
    return code


def _digests(loaded: Any) -> dict[str, str]:
    """Read the source once: after a later edit, this process still runs what it imported."""
    if id(loaded) not in _first_seen:
        _first_seen[id(loaded)] = loaded, code_digests([loaded])
    return _first_seen[id(loaded)][1]
