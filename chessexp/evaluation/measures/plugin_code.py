"""Which version of a user's code a result came from."""

from typing import Any

from chessexp.config.code import code_digests
from chessexp.plugins import OWN_PACKAGE, Plugin

# By id, since a callable need not be hashable. Holding the object keeps its id from being reused.
_first_seen: dict[int, tuple[Any, dict[str, str]]] = {}


def plugin_code(plugin: Plugin) -> dict[str, str]:
    """Return the plugin's target and the digests of its source; nothing for a built-in one."""
    if plugin.package == OWN_PACKAGE:
        return {}
    loaded = plugin.load()
    # Read once: after a later edit, this process still runs the code that it imported.
    if id(loaded) not in _first_seen:
        _first_seen[id(loaded)] = loaded, code_digests([loaded])
    label = f"{plugin.kind} {plugin.name}"
    digests = _first_seen[id(loaded)][1]
    return {label: plugin.target} | {f"{label}: {module}": d for module, d in digests.items()}
