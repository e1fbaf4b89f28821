"""Digests of the source behind a class or function, so that a result knows the code that made it.

Comments, docstrings and layout do not count. Imports are followed through the user's own code,
and not into libraries.
"""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

# Only these parts of chessexp define networks and columns. Editing a report retrains nothing.
FOLLOWED_PACKAGES = ("chessexp.models.", "chessexp.notation.")
FRAMEWORKS = frozenset({"torch", "lightning", "pytorch_lightning", "numpy", "chess"})
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})


def code_digests(objects: Iterable[Any]) -> dict[str, str]:
    """Return a digest for each module that defines the objects, or that those import."""
    roots = {name for thing in objects for name in _defining_modules(thing)}
    own = {name.partition(".")[0] for name in roots}
    digests: dict[str, str] = {}
    waiting, seen = list(roots), set(roots)
    while waiting:
        name = waiting.pop()
        if (path := source_file(name)) is None:
            continue
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        digests[name], imports = _read(path.read_bytes(), package)
        for imported in imports - seen:
            seen.add(imported)
            if _is_followed(imported, own):
                waiting.append(imported)
    return dict(sorted(digests.items()))


def source_file(module: str) -> Path | None:
    """Return the file of a module, without importing anything."""
    origin = getattr(sys.modules.get(module), "__file__", None)
    if origin is None and module not in sys.modules:
        top, *rest = module.split(".")
        spec = find_spec(top) if top not in sys.modules else sys.modules[top].__spec__
        for part in rest:
            places = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(part, list(places)) if places else None
        origin = spec and spec.origin
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


def _defining_modules(thing: Any) -> Iterator[str]:
    """A wrapper or a factory may come from another module than the function that it was given."""
    parts = [thing, inspect.unwrap(thing), *getattr(thing, "__mro__", ())]
    if isinstance(thing, partial):
        parts.append(thing.func)
    for part in parts:
        name = part.__name__ if inspect.ismodule(part) else getattr(part, "__module__", None)
        if name and name.partition(".")[0] not in FRAMEWORKS | sys.stdlib_module_names:
            yield name


def _is_followed(module: str, own: set[str]) -> bool:
    top = module.partition(".")[0]
    if top == "chessexp":
        return module.startswith(FOLLOWED_PACKAGES)
    if top in own:
        return True
    if top in FRAMEWORKS | sys.stdlib_module_names or (path := source_file(module)) is None:
        return False
    is_installed = _LIBRARY_FOLDERS & set(path.parts) or path.is_relative_to(
        sysconfig.get_path("stdlib")
    )
    return not is_installed or top in _installed_from_source()


@cache
def _installed_from_source() -> frozenset[str]:
    """Return the import names of packages that came from a folder or a URL, not from an index."""
    return frozenset(
        file.parts[0].removesuffix(".py")
        for package in distributions()
        if package.read_text("direct_url.json")
        for file in package.files or ()
    )


@lru_cache(maxsize=512)
def _read(source: bytes, package: str) -> tuple[str, frozenset[str]]:
    """Return the digest of a module's source, and the modules that it may import."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # in a module that is imported late; that import will report it
        return hashlib.sha256(source).hexdigest()[:16], frozenset()
    imports = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _does_nothing(line)]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16], frozenset(imports)


def _does_nothing(line: ast.stmt) -> bool:
    is_docstring = isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
    return is_docstring or isinstance(line, ast.Pass)
