"""One module's source, reduced to what can change a result."""

import ast
import hashlib
from collections.abc import Iterator, Set
from functools import lru_cache
from importlib.util import resolve_name
from typing import NamedTuple


class Source(NamedTuple):
    digest: str
    imports: frozenset[str]  # names that may be modules
    mentions: frozenset[str]  # names that it may take from another module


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
