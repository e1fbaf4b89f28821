"""Digests of the source behind a class or function, so that a result knows the code that made it.

Comments, docstrings and layout do not count. Imports are followed through the user's own code,
and not into libraries.
"""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Set
from functools import cache, lru_cache, partial
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from chessexp.errors import ChessexpError

# Only these parts of chessexp define networks and columns. Editing a report retrains nothing.
FOLLOWED_PACKAGES = ("chessexp.models.", "chessexp.notation.")
FRAMEWORKS = frozenset({"torch", "lightning", "pytorch_lightning", "numpy", "chess"})
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_imported: dict[str, tuple[Any, str]] = {}  # a module's spec, which a reload replaces, and digest


class Source(NamedTuple):
    digest: str
    imports: frozenset[str]  # names that may be modules
    mentions: frozenset[str]  # names that it may take from another module


def code_digests(objects: Iterable[Any]) -> dict[str, str]:
    """Return a digest for each module that defines the objects, or that those import.

    Other plugins in the same files are left out, so that editing a measure retrains nothing.
    """
    things = list(objects)
    parts = [part for thing in things for part in _parts_of(thing)]
    roots = {name for thing in things if (name := _module_of(thing))}
    own = {name.partition(".")[0] for name in roots}
    roots |= {name for part in parts if (name := _module_of(part)) and _is_followed(name, own)}
    others = _other_plugins(parts)
    while True:  # until no module turns out to use one of the others as a helper
        sources = _follow(roots, others)
        used = {name for source in sources.values() for name in source.mentions}
        if not any(names & used for names in others.values()):
            return {name: source.digest for name, source in sorted(sources.items())}
        others = {package: names - used for package, names in others.items()}


def _follow(roots: set[str], others: dict[str, frozenset[str]]) -> dict[str, Source]:
    own = {name.partition(".")[0] for name in roots}
    sources: dict[str, Source] = {}
    waiting, seen = list(roots), set(roots)
    while waiting:
        name = waiting.pop()
        if (path := source_file(name)) is None:
            continue
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        without = others.get(name.partition(".")[0], frozenset())
        sources[name] = read_source(path.read_bytes(), package, without)
        waiting += [module for module in sources[name].imports - seen if _is_followed(module, own)]
        seen |= sources[name].imports
    return sources


def _other_plugins(parts: list[Any]) -> dict[str, frozenset[str]]:
    """Return, by top-level package, the names of the plugins that are not among `parts`."""
    others: dict[str, frozenset[str]] = {}
    for entry in (entry for package in distributions() for entry in package.entry_points):
        if entry.group.startswith("chessexp.") and entry.attr and "." not in entry.attr:
            loaded = getattr(sys.modules.get(entry.module), entry.attr, None)
            if not any(
                loaded is part or entry.attr == getattr(part, "__name__", "") for part in parts
            ):
                package = entry.module.partition(".")[0]
                others[package] = others.get(package, frozenset()) | {entry.attr}
    return others


def require_imported_as_stored(modules: Iterable[str]) -> None:
    """Refuse to run a module that was edited after its import, as in a notebook.

    The result would be of the old code, and recorded as of the new.
    """
    for name in modules:
        if name in sys.modules and (path := source_file(name)):
            spec, digest = sys.modules[name].__spec__, read_source(path.read_bytes(), "").digest
            earlier_spec, earlier_digest = _imported.get(name, (None, digest))
            if earlier_spec is spec and earlier_digest != digest:
                raise ChessexpError(
                    f"{path} changed after Python imported it. Restart Python, or reload {name}."
                )
            _imported[name] = spec, digest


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


def _parts_of(thing: Any) -> list[Any]:
    """A base class, or the function that a wrapper was given, may come from another module."""
    wrapped = [thing.func] if isinstance(thing, partial) else []
    return [thing, inspect.unwrap(thing), *wrapped, *getattr(thing, "__mro__", ())]


def _module_of(part: Any) -> str | None:
    name = part.__name__ if inspect.ismodule(part) else getattr(part, "__module__", None)
    is_own = name and name.partition(".")[0] not in FRAMEWORKS | sys.stdlib_module_names
    return name if is_own else None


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
def read_source(text: bytes, package: str, without: frozenset[str] = frozenset()) -> Source:
    """Leave out comments, docstrings and layout, and `without`'s names with what only they use.

    >>> one, other = b"a = 1; b = 2", b"a = 1  # first\\nb = 3"
    >>> len({read_source(text, "", frozenset("b")).digest for text in (one, other)})
    1
    """
    try:
        tree = ast.parse(text)
    except SyntaxError:  # in a module that is imported late; that import will report it
        return Source(_digest(text), frozenset(), frozenset())
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [part for line in body for part in _parts(line)]
    unwanted = _reached(tree.body, [line for line in tree.body if _defined(line) & without])
    wanted = _reached(tree.body, [line for line in tree.body if line not in unwanted])
    tree.body = [line for line in tree.body if line in wanted]
    imports, mentions = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports.add(node.names[0].name)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports |= {base, f"{base}.{node.names[0].name}"}
            mentions.add(node.names[0].name)
        elif isinstance(node, ast.Attribute):
            mentions.add(node.attr)
    return Source(_digest(ast.unparse(tree).encode()), frozenset(imports), frozenset(mentions))


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


def _parts(line: ast.stmt) -> Iterator[ast.stmt]:
    """Yield nothing for a docstring or `pass`, and one statement for each imported name."""
    if isinstance(line, ast.Import):
        yield from (ast.Import([name]) for name in line.names)
    elif isinstance(line, ast.ImportFrom):
        yield from (ast.ImportFrom(line.module, [name], line.level) for name in line.names)
    elif isinstance(line, ast.Expr):
        yield from [] if isinstance(line.value, ast.Constant) else [line]
    elif not isinstance(line, ast.Pass):
        yield line


def _defined(line: ast.stmt) -> Set[str]:
    if isinstance(line, ast.FunctionDef | ast.ClassDef):
        return {line.name}
    if isinstance(line, ast.Import | ast.ImportFrom):
        return {line.names[0].asname or line.names[0].name.partition(".")[0]}
    if isinstance(line, ast.Assign):  # `f.attribute = ...` belongs to f
        return {name for target in line.targets for name in _used(target)}
    return _used(line.target) if isinstance(line, ast.AnnAssign) else set()


def _used(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _reached(lines: list[ast.stmt], start: list[ast.stmt]) -> set[ast.stmt]:
    reached, waiting = set(start), list(start)
    while waiting:
        names = _used(waiting.pop())
        found = [line for line in lines if line not in reached and _defined(line) & names]
        reached.update(found)
        waiting += found
    return reached
