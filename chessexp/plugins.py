"""What chessexp and users' packages offer by name: architectures, columns, measures, players.

A plugin is imported only when its name is used, so a broken one breaks nothing else.
"""

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from chessexp.errors import ChessexpError, did_you_mean, one_line

OWN_PACKAGE = "chessexp"


@dataclass(frozen=True)
class Plugin:
    kind: str
    name: str
    target: str  # MODULE:ATTRIBUTE
    package: str

    def __str__(self) -> str:
        return f"The {self.kind} {self.name!r} of the package {self.package}"

    @property
    def is_built_in(self) -> bool:
        return self.package == OWN_PACKAGE

    def load(self) -> Any:
        try:
            with redirect_stdout(sys.stderr):  # what it prints must not spoil a command's JSON
                loaded = EntryPoint(self.name, self.target, self.kind).load()
        except (Exception, SystemExit) as error:  # a module may do anything when imported
            raise ChessexpError(
                f"{self} cannot be imported from {self.target} ({type(error).__name__}: "
                f"{one_line(error)}). Correct or reinstall that package."
            ) from error
        if not (self.is_built_in or callable(loaded)):
            raise ChessexpError(
                f"{self} is a {type(loaded).__name__}, which cannot be called. "
                f"Point its entry point, now {self.target}, at a function or a class."
            )
        return loaded

    def check_signature(self, *parameters: str) -> None:
        """Refuse a function that cannot be called with these arguments, keywords aside."""
        signature = inspect.signature(self.load())
        positional = [p for p in signature.parameters.values() if p.kind is not p.KEYWORD_ONLY]
        try:
            signature.replace(parameters=positional).bind(*parameters)
        except TypeError as error:
            raise ChessexpError(
                f"{self} has other parameters than ({', '.join(parameters)}): {error}. "
                f"Correct {self.target}."
            ) from error

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever the plugin's code raises into one line that names it."""
        try:
            yield
        except ChessexpError:
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise ChessexpError(
                f"{self} failed ({type(error).__name__}: {one_line(error)}; at {place.filename}:"
                f"{place.lineno}). Correct {self.target}."
            ) from error


@dataclass(frozen=True)
class Registry:
    """The built-in things of one kind, and those of the entry-point group `chessexp.KINDs`."""

    kind: str
    built_in: Mapping[str, str]  # name -> MODULE:ATTRIBUTE

    @property
    def group(self) -> str:
        return f"chessexp.{self.kind}s"

    def own(self, name: str) -> Plugin:
        """Return a built-in one, whatever else is installed."""
        return Plugin(self.kind, name, self.built_in[name], OWN_PACKAGE)

    def plugins(self) -> list[Plugin]:
        return [self.own(name) for name in self.built_in] + [
            Plugin(self.kind, entry.name, entry.value, entry.dist.name if entry.dist else "unknown")
            for entry in sorted(entry_points(group=self.group), key=lambda entry: entry.name)
        ]

    def names(self) -> list[str]:
        return list(dict.fromkeys(plugin.name for plugin in self.plugins()))

    def find(self, name: str) -> Plugin:
        """Return the one plugin of that name. Of two, neither is preferred in silence."""
        found = [plugin for plugin in self.plugins() if plugin.name == name]
        if len(found) > 1:
            raise ChessexpError(
                f"The {self.kind} {name!r} is offered by both {found[0].package} and "
                f"{found[1].package}. Rename it in {found[1].package}, or uninstall that."
            )
        if not found:
            names = self.names()
            raise ChessexpError(
                f"No {self.kind} is registered as {name!r} (known: {', '.join(names)}). "
                + (
                    did_you_mean(name, names)
                    or f"Install the package that adds it to the entry-point group {self.group}."
                )
            )
        return found[0]

    def load(self, name: str) -> Any:
        return self.find(name).load()
