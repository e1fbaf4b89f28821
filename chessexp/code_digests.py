"""Digests of the source behind a class or function, so that a result knows the code that made it.

chessexp's own code, as released, counts by `TRAINING_VERSION`. An edited module of it counts by
its digest, as a user's does. Libraries, comments, docstrings and layout never count.
"""

import ast
import csv
import inspect
import itertools
import json
import os
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from chessexp.caching import digest
from chessexp.errors import ChessexpError

# Raise it when a seeded run gives other weights: tests/training/test_reference_runs.py tells.
TRAINING_VERSION = 1
CHESSEXP = "chessexp"
RELEASED_DIGESTS = Path(__file__).with_name("released_digests.json")  # by tools/release_digests.py

# The parts of chessexp that can decide weights. Editing a report or a measure retrains nothing.
_FOLLOWED = ("config.", "datamodules.", "models.", "notation.", "training.")
_NOT_FOLLOWED = (
    *("config.compose", "config.judging", "config.overrides", "config.search"),
    *("training.doctor", "training.personal", "training.tracking"),
    "datamodules.preparing",  # prepared data counts by its rows
    "models.registry",  # adding an architecture changes no other
)
# These are libraries even where they were built from source.
_FRAMEWORKS = {"chess", "lightning", "numpy", "pyarrow", "pytorch_lightning", "scipy", "torch"}
_MOST_VARIANTS = 64
_imported: dict[str, tuple[Any, str]] = {}  # a module's spec, which a reload replaces, and digest


@dataclass(frozen=True)
class Source:
    """A module without its `other_plugins` and what only they use, apart from `needed` names.

    >>> texts = b"a = 1; b = 2", b"a = 1  # first\\nb = 3"
    >>> len({Source(text, "", frozenset("b")).digest for text in texts})
    1
    """

    text: bytes
    package: str  # for its relative imports
    other_plugins: frozenset[str] = frozenset()
    needed: frozenset[str] = frozenset()

    @cached_property
    def tree(self) -> ast.Module:
        lines = _statements(self.text)
        plugins = [line for line in lines if _defined(line) & self.other_plugins]
        if theirs := _reached(lines, plugins):
            ours = [line for line in lines if line not in theirs or _defined(line) & self.needed]
            kept = _reached(lines, ours)
            lines = [line for line in lines if line in kept]
        return ast.Module(lines, [])

    @cached_property
    def digest(self) -> str:
        return digest(_canonical(self.tree).encode(), 16)

    @cached_property
    def imports(self) -> set[tuple[str, str | None]]:
        """Each module that it may import, with the name that it takes or None for all of it."""
        found: set[tuple[str, str | None]] = set()
        is_dynamic = b"import_module" in self.text
        for node in ast.walk(self.tree) if is_dynamic else _walk_statements(self.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    bound = [alias.name] if alias.asname else _with_parents(alias.name)
                    found |= {(module, None) for module in bound}
            elif isinstance(node, ast.ImportFrom) and (self.package or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), self.package)
                for name in (alias.name for alias in node.names):
                    found |= {(base, None if name == "*" else name), (f"{base}.{name}", None)}
            elif isinstance(node, ast.Call) and _used(node.func) & {"importlib", "import_module"}:
                found |= {(name, None) for name in _text_arguments(node) if name[:1].isalpha()}
        return found

    @cached_property
    def mentions(self) -> set[str]:
        """The names that it may take from a module which is imported whole."""
        nodes = list(ast.walk(self.tree))
        names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names.update(*(_text_arguments(node) for node in nodes if isinstance(node, ast.Call)))
        has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
        return names | _used(self.tree) if has_star else names

    def wider_trees(self) -> Iterator[ast.Module]:
        """Yield its tree, then those that also hold some or all of the other plugins."""
        names = self.other_plugins & set().union(*map(_defined, _statements(self.text)))
        some = (kept for n in range(len(names)) for kept in itertools.combinations(names, n))
        for kept in (*itertools.islice(some, _MOST_VARIANTS), names):
            yield Source(self.text, self.package, names.difference(kept), self.needed).tree


_source = lru_cache(maxsize=512)(Source)  # a study asks for the same modules once for each job


def code_digests(objects: Iterable[Any]) -> dict[str, str]:
    """Return the training version, and a digest for each other module behind the objects."""
    return digests_of(sources_behind(objects))


def digests_of(sources: Mapping[str, Source]) -> dict[str, str]:
    counted = {name: source for name, source in sources.items() if not _is_released(name, source)}
    digests = {name: source.digest for name, source in sorted(counted.items()) if source.tree.body}
    return {CHESSEXP: str(TRAINING_VERSION)} | digests


def sources_behind(objects: Iterable[Any]) -> dict[str, Source]:
    """Return the modules that define the objects, and those that they import, libraries apart.

    Other plugins in the same files are left out, so that editing a measure retrains nothing.
    """
    things = list(objects)
    parts = [part for thing in things for part in _parts_of(thing)]
    needed: dict[str, set[str]] = defaultdict(set)  # by module
    for part in parts:
        needed[_module_of(part)].add(getattr(part, "__qualname__", "").partition(".")[0])
    roots = {_module_of(thing) for thing in things}
    others: dict[str, set[str]] = defaultdict(set)  # by top-level package
    for module, attribute in _plugin_targets():
        loaded = getattr(sys.modules.get(module), attribute, None)
        if not any(loaded is part or attribute == getattr(part, "__name__", "") for part in parts):
            others[_top(module)].add(attribute)
        elif loaded is not None and not _is_defined_plainly(loaded):  # by a factory or `partial`
            roots.add(module)
            needed[module].add(attribute)
    own = {_top(name) for name in roots}
    roots = {name for name in roots if not is_library(name, own)}
    roots |= {name for name in needed if _is_followed(name, own)}

    while True:  # until no module turns out to need more of another
        sources = _follow(roots, own, others, needed)
        users = [source for name, source in sources.items() if not _is_released(name, source)]
        mentions = set().union(*(source.mentions for source in users))
        for module, name in itertools.chain(*(source.imports for source in users)):
            needed[module] |= mentions if name is None else {name}
        if all(needed[name] <= each.needed for name, each in sources.items() if each.other_plugins):
            return sources


def _follow(
    roots: set[str], own: set[str], others: Mapping[str, set[str]], needed: Mapping[str, set[str]]
) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    waiting, seen = list(roots), set(roots)
    while waiting:
        name = waiting.pop()
        if (path := source_file(name)) is None:
            continue
        sources[name] = source = _read(name, path, others[_top(name)], needed[name])
        imported = {module for module, _ in source.imports} - seen
        if _is_released(name, source):  # whatever else it imports is a library
            imported = {module for module in imported if _top(module) == CHESSEXP}
        waiting += [module for module in imported if _is_followed(module, own)]
        seen |= imported
    return sources


def _read(name: str, path: Path, others: Iterable[str] = (), needed: Iterable[str] = ()) -> Source:
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    others = frozenset(others)
    return _source(path.read_bytes(), package, others, frozenset(needed if others else ()))


def require_imported_as_stored(sources: Mapping[str, Source]) -> None:
    """Refuse to run a module that was edited after its import, as in a notebook.

    The result would be of the old code, and recorded as of the new.
    """
    for name, source in sources.items():
        if name in sys.modules and (path := source_file(name)):
            spec, now = sys.modules[name].__spec__, _read(name, path).digest
            earlier_spec, earlier = _imported.get(name, (None, None))
            if earlier_spec is spec and earlier is not None:
                is_edited = earlier != now
            else:
                is_edited = not _is_released(name, source) and _has_stale_bytecode(spec, path)
            if is_edited:
                raise ChessexpError(
                    f"{path} changed after Python imported it. Restart Python, or reload {name}."
                )
            _imported[name] = spec, now


def _has_stale_bytecode(spec: ModuleSpec | None, path: Path) -> bool:
    """An import leaves the source's time and size in its .pyc file (PEP 552), if it can."""
    if not (spec and spec.cached and type(spec.loader) is SourceFileLoader):
        return False
    bytecode, source = Path(spec.cached), path.stat()
    is_writable = os.access(bytecode, os.W_OK) and os.access(bytecode.parent, os.W_OK)
    if sys.dont_write_bytecode or not is_writable:
        return False
    is_by_hash, *stamp = struct.unpack_from("<4xIII", bytecode.read_bytes())
    return not is_by_hash and stamp != [int(source.st_mtime), source.st_size]


# Whose code a module is.


@cache
def released_digests() -> dict[str, str]:
    return dict(json.loads(RELEASED_DIGESTS.read_bytes()))


def installed_digests() -> dict[str, str]:
    """Return what `released_digests` would be if chessexp were released as it now is."""
    folder, found = Path(__file__).parent, {}
    for path in (path for part in _FOLLOWED for path in (folder / part[:-1]).rglob("*.py")):
        dotted = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
        if _is_followed(name := dotted.removesuffix(".__init__")):
            found[name] = _read(name, path).digest
    return dict(sorted(found.items()))


def is_library(module: str, own: Set[str] = frozenset()) -> bool:
    """Tell whether a module is someone else's. `own` are packages that the settings name."""
    top = _top(module)
    if not top or top in _FRAMEWORKS or top in sys.stdlib_module_names:
        return True
    if top == CHESSEXP or (path := source_file(module)) is None:
        return False
    depth = module.count(".") + (path.stem == "__init__")
    folder = path.parents[min(depth, len(path.parents) - 1)]  # the entry of `sys.path`
    owners = _installed_files(folder, folder.stat().st_mtime_ns)
    if (owner := owners.get(path.relative_to(folder).as_posix())) is not None:
        return not _is_users(owner)
    # A system's package manager may leave no list of files.
    return folder.name in ("site-packages", "dist-packages") and top not in own


@lru_cache(maxsize=16)
def _installed_files(folder: Path, modified: int) -> dict[str, Distribution]:
    """Return the owner of each file that an installer put into the folder."""
    return {
        row[0]: package
        for package in distributions(path=[str(folder)])
        for row in csv.reader((package.read_text("RECORD") or "").splitlines())
        if row and row[0].endswith(".py")
    }


def _is_users(package: Distribution) -> bool:
    """Tell whether a package builds on chessexp, or came from a folder or URL and no index."""
    if any(entry.group.startswith(f"{CHESSEXP}.") for entry in package.entry_points):
        return True
    if any(requirement.lower().startswith(CHESSEXP) for requirement in package.requires or ()):
        return True
    # conda's packages keep the record of the folder where they were built.
    is_condas = (package.read_text("INSTALLER") or "").strip() == "conda"
    return bool(package.read_text("direct_url.json")) and not is_condas


def _is_followed(module: str, own: Set[str] = frozenset()) -> bool:
    if _top(module) != CHESSEXP:
        return not is_library(module, own)
    inner = module.partition(".")[2]
    return inner.startswith(_FOLLOWED) and not inner.startswith(_NOT_FOLLOWED)


def _is_released(module: str, source: Source) -> bool:
    return released_digests().get(module) == source.digest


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


def _plugin_targets() -> Iterator[tuple[str, str]]:
    for entry in (entry for package in distributions() for entry in package.entry_points):
        if entry.group.startswith(f"{CHESSEXP}.") and entry.attr and "." not in entry.attr:
            yield entry.module, entry.attr


def _parts_of(thing: Any) -> list[Any]:
    """A base class, or the function that a wrapper was given, may come from another module."""
    wrapped = [thing.func] if isinstance(thing, partial) else []
    return [thing, inspect.unwrap(thing), *wrapped, *getattr(thing, "__mro__", ())]


def _module_of(part: Any) -> str:
    return part.__name__ if inspect.ismodule(part) else getattr(part, "__module__", None) or ""


def _is_defined_plainly(thing: Any) -> bool:
    module, name = sys.modules.get(_module_of(thing)), getattr(thing, "__qualname__", "")
    return getattr(module, name, None) is thing


def _top(module: str) -> str:
    return module.partition(".")[0]


def _with_parents(module: str) -> Iterator[str]:
    return itertools.accumulate(module.split("."), "{}.{}".format)


# Syntax trees.


@lru_cache(maxsize=512)
def _statements(text: bytes) -> list[ast.stmt]:
    try:
        tree = ast.parse(text)
    except SyntaxError:  # in a module that is imported late; that import will report it
        return [ast.Expr(ast.Constant(text))]
    for node in _walk_statements(tree):
        if body := getattr(node, "body", None):
            body[:] = [part for line in body for part in _simplified(line)]
    return tree.body


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but much faster for not entering expressions."""
    yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, block, ()):
            yield from _walk_statements(inner)


def _simplified(line: ast.stmt) -> Iterator[ast.stmt]:
    """Yield nothing for a docstring or `pass`, and one statement for each imported name."""
    if isinstance(line, ast.Import):
        yield from (ast.Import([name]) for name in line.names)
    elif isinstance(line, ast.ImportFrom):
        yield from (ast.ImportFrom(line.module, [name], line.level) for name in line.names)
    elif isinstance(line, ast.Expr):
        yield from [] if isinstance(line.value, ast.Constant) else [line]
    elif not isinstance(line, ast.Pass):
        yield line


def _canonical(node: Any) -> str:
    """Return a tree as text that is the same on every Python.

    `ast.dump` and `ast.unparse` are not: versions add fields, and split f-strings differently.
    """
    kind = type(node)
    if kind is list:
        return f"[{','.join(map(_canonical, node))}]"
    if kind is ast.Name:
        return str(node.id)
    if kind is ast.Constant:
        return ascii(node.value)
    if kind is ast.JoinedStr:
        return f"f{_f_string_parts(node)!a}"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = ((name, getattr(node, name, None)) for name in node._fields)
    filled = [f"{name}={_canonical(value)}" for name, value in fields if value not in (None, [])]
    return f"{kind.__name__}({','.join(filled)})"


def _f_string_parts(node: Any) -> list[Any]:
    parts: list[Any] = [""]
    for part in node.values if isinstance(node, ast.JoinedStr) else filter(None, [node]):
        if isinstance(part, ast.FormattedValue):
            field = [_canonical(part.value), part.conversion, _f_string_parts(part.format_spec)]
            parts += [field, ""]
        else:
            parts[-1] += getattr(part, "value", "")
    return parts


def _defined(line: ast.stmt) -> Set[str]:
    if isinstance(line, ast.FunctionDef | ast.ClassDef):
        return {line.name}
    if isinstance(line, ast.Import | ast.ImportFrom):
        return {line.names[0].asname or _top(line.names[0].name)}
    if isinstance(line, ast.Assign):  # `f.attribute = ...` belongs to f
        return {name for target in line.targets for name in _used(target)}
    return _used(line.target) if isinstance(line, ast.AnnAssign) else set()


def _used(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _text_arguments(call: ast.Call) -> list[str]:
    values = (each.value for each in call.args if isinstance(each, ast.Constant))
    return [value for value in values if isinstance(value, str)]


def _reached(lines: list[ast.stmt], start: list[ast.stmt]) -> set[ast.stmt]:
    """Return the statements of `start`, and those that define what they use."""
    reached, waiting = set(start), list(start)
    while waiting:
        names = _used(waiting.pop())
        found = [line for line in lines if line not in reached and _defined(line) & names]
        reached.update(found)
        waiting += found
    return reached
