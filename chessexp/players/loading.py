"""From the `PLAYER` that a user types to a `Player`."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import chess

from chessexp.errors import ChessexpError, did_you_mean
from chessexp.players.base import BatchClocks, BatchRatings, Boards, Player, Policy, playable_moves
from chessexp.players.settings import PlaySettings
from chessexp.plugins import Plugin, Registry

PRETRAINED = "pretrained"
_MODEL_FILES = ("*.safetensors", "*.onnx")
PLAYERS = Registry(
    "player",
    {
        name: f"chessexp.players.built_in:{name}"
        for name in (PRETRAINED, "hf", "random", "minimax", "stockfish", "uci")
    },
)
# What may follow `@`. Each is a field of `PlaySettings`, which checks its range.
SETTINGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "rating": (int, "a whole number"),
    "temperature": (float, "a number"),
    "nodes": (int, "a whole number"),
    "elo": (int, "a whole number"),
    "seed": (int, "a whole number"),
    "play_for": (str, "win, draw or loss"),
}


def load_player(
    spec: str | os.PathLike[str], settings: PlaySettings | None = None, **options: Any
) -> Player:
    """Return the player that `spec` names. Close it, or use it in a `with` block.

    `spec` is a run folder, a `.safetensors` or `.onnx` file, `pretrained`, `hf:OWNER/NAME`,
    `random`, `minimax:DEPTH`, `minimax:DEPTH+positional`, `stockfish:LEVEL`, `uci:COMMAND` or a
    user's player; a `Path` is always a model. `options` are fields of `PlaySettings`, and win over
    `settings`. Those after an `@`, as in `pretrained@rating=1400`, win over both.

    >>> load_player("minimax:2").name
    'minimax:2'
    """
    found, name = resolve_player(spec), os.fspath(spec)
    settings = (settings or PlaySettings()).but(**options).but(**found.settings)
    if (plugin := found.plugin) is None:
        return network_player(Path(found.path or name), name, settings)
    factory: Callable[..., Player] = plugin.load()
    if unused := [key for key in found.settings if not _takes(factory, key, "play")]:
        raise ChessexpError(
            f"{plugin.name} has no setting {unused[0]}, which is a network's. Drop it from {name}."
        )
    if plugin.is_built_in:
        keywords = _keyword_arguments(factory, name, settings)
        return factory(found.argument, **keywords).configured(settings)
    player = PluginPlayer(plugin, found.argument, name, settings)
    # A user's function may only load and configure a network, which needs no wrapper.
    return player.inner if player.inner.is_network else player


def network_player(
    path: Path, name: str, settings: PlaySettings, *, prefer_graph: bool = False
) -> Player:
    # Imported only now, so that the other players and a mistyped name never wait for NumPy.
    from chessexp.players.network_files import open_network

    return open_network(path, name, settings, prefer_graph=prefer_graph)


def _keyword_arguments(
    factory: Callable[..., Player], name: str, settings: PlaySettings
) -> dict[str, Any]:
    """Return the settings that a player's function has as keyword-only parameters.

    `name` is the `PLAYER`, and `play` the whole of the settings.
    """
    options = asdict(settings) | {"name": name}
    options["avoid_repetition"] = not options.pop("allow_repetition")
    if settings.nodes == 1:  # so that a function's own defaults for these two hold
        del options["nodes"]
    if settings.elo is None:
        del options["elo"]
    if "play" in inspect.getfullargspec(factory).kwonlyargs:
        options["play"] = settings
    return {key: value for key, value in options.items() if _takes(factory, key)}


def _takes(factory: Callable[..., Player], *keywords: str) -> bool:
    spec = inspect.getfullargspec(inspect.unwrap(factory))
    return bool(spec.varkw) or any(keyword in spec.kwonlyargs for keyword in keywords)


class PlayerSpec(NamedTuple):
    path: Path | None  # a model, or its run folder
    plugin: Plugin | None  # or a player that has a name
    argument: str | None  # the text after that name's colon
    settings: dict[str, Any]


def resolve_player(spec: str | os.PathLike[str]) -> PlayerSpec:
    """Return what `spec` names. A `Path` is always a model.

    >>> found = resolve_player("pretrained@rating=1400,temperature=1")
    >>> found.plugin.name, found.settings
    ('pretrained', {'rating': 1400, 'temperature': 1.0})
    """
    text = os.fspath(spec)
    if isinstance(spec, str):
        base, at, settings = text.rpartition("@")
        whole = _locate(text)
        # An engine's command, or the argument of a user's player, may hold an @ of its own.
        if whole and (whole.path or not at or _takes_any_text(whole)):
            return whole
        if at and (found := _locate(base)):
            return found._replace(settings=_read_settings(text, settings))
    elif os.path.exists(path := os.path.expanduser(text)):
        return PlayerSpec(Path(path), None, None, {})
    hint = did_you_mean(text.partition("@")[0].partition(":")[0], PLAYERS.names())
    raise ChessexpError(
        f"{text!r} is neither a file, a folder nor a player's name. Give a run folder, a "
        ".safetensors or .onnx file, pretrained, hf:OWNER/NAME, random, minimax:DEPTH, "
        "stockfish:LEVEL, uci:COMMAND or another player that `chessexp list` shows. "
        f"{hint}".strip()
    )


def _locate(text: str) -> PlayerSpec | None:
    path = os.path.expanduser(text)
    name, colon, argument = text.strip().partition(":")
    name = name.lower() if name.lower() in PLAYERS.built_in else name
    # A folder without a model, such as the one with a player's source, does not hide that player.
    is_model = os.path.isfile(path) or (
        os.path.isdir(path) and any(any(Path(path).glob(each)) for each in _MODEL_FILES)
    )
    if not is_model and name in PLAYERS.names():
        return PlayerSpec(None, PLAYERS.find(name), argument if colon else None, {})
    return PlayerSpec(Path(path), None, None, {}) if os.path.exists(path) else None


def _takes_any_text(spec: PlayerSpec) -> bool:
    return spec.plugin is not None and spec.plugin.name not in PLAYERS.built_in.keys() - {"uci"}


def _read_settings(spec: str, text: str) -> dict[str, Any]:
    settings = {}
    for item in text.split(","):
        key, _, value = (part.strip() for part in item.partition("="))
        if key not in SETTINGS:
            hint = did_you_mean(key, SETTINGS) or f"After @ come: {', '.join(SETTINGS)}."
            raise ChessexpError(f"{key!r} in {spec} is not a player's setting. {hint}")
        if key in settings:
            raise ChessexpError(f"{spec} sets {key} twice. Keep one of the two.")
        read, wanted = SETTINGS[key]
        try:
            settings[key] = read(value)
        except ValueError:
            raise ChessexpError(
                f"{key} in {spec} must be {wanted}, not {value!r}. "
                "Write settings as in pretrained@rating=1400,temperature=1."
            ) from None
    return settings


class PluginPlayer(Player):
    """Wraps a user's player, so that an exception or an illegal move is an error that names it."""

    def __init__(
        self, plugin: Plugin, argument: str | None, name: str, settings: PlaySettings
    ) -> None:
        self._plugin, self._argument, self._spec = plugin, argument, name
        self._started: list[Player] = []  # shared with the copies, so that `close` ends them all
        self._start(settings)

    def _start(self, settings: PlaySettings) -> None:
        plugin, factory = self._plugin, self._plugin.load()
        self.settings, self._keywords = settings, _keyword_arguments(factory, self._spec, settings)
        with plugin.blamed():
            inner = factory(self._argument, **self._keywords)
        if not isinstance(inner, Player):
            raise ChessexpError(
                f"{plugin} gave a {type(inner).__name__}, not a Player. Make {plugin.target} "
                "return an instance of a subclass of chessexp.players.base.Player."
            )
        self.inner, self.name = inner, inner.name or self._spec
        self.has_policy, self.needs_history = inner.has_policy, inner.needs_history
        self.has_outcomes, self.has_think_times = inner.has_outcomes, inner.has_think_times
        self.model_file, self.training_record = inner.model_file, inner.training_record
        self._started.append(inner)

    def configured(self, settings: PlaySettings) -> Self:
        """The user's function is called again if a setting that it takes has changed."""
        player = super().configured(settings)
        if _keyword_arguments(self._plugin.load(), self._spec, settings) != self._keywords:
            player._start(settings)
        return player

    def moves(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[chess.Move]:
        ask = partial(self.inner.moves, boards, ratings, clocks=clocks)
        return self._checked(ask, boards, _is_legal, "a legal chess.Move")

    def policies(
        self, boards: Boards, ratings: BatchRatings = None, clocks: BatchClocks = None
    ) -> list[Policy]:
        ask = partial(self.inner.policies, boards, ratings, clocks=clocks)
        return self._checked(
            ask, boards, _is_policy, "legal moves with probabilities that sum to 1"
        )

    def outcomes(self, *arguments: Any, **keywords: Any) -> list[list[float]] | None:
        return self.inner.outcomes(*arguments, **keywords)

    def think_times(self, *arguments: Any, **keywords: Any) -> list[list[float]] | None:
        return self.inner.think_times(*arguments, **keywords)

    def think_seconds(self, *arguments: Any, **keywords: Any) -> float | None:
        return self.inner.think_seconds(*arguments, **keywords)

    def describe(self) -> dict[str, Any]:
        about = self.inner.describe()
        return about | {"name": about.get("name") or self.name}

    def close(self) -> None:
        for player in self._started:
            player.close()

    def __getattr__(self, name: str) -> Any:
        """Forward the attributes that only the user's class has."""
        if name == "inner" or name.startswith("__"):  # as while it is being copied
            raise AttributeError(name)
        return getattr(self.inner, name)

    def _checked(
        self,
        ask: Callable[[], Any],
        boards: Boards,
        is_valid: Callable[[Any, list[chess.Move]], bool],
        wanted: str,
    ) -> list[Any]:
        plugin, legal = self._plugin, [playable_moves(board) for board in boards]
        with plugin.blamed():
            answers = list(ask())
        if len(answers) != len(boards):
            raise ChessexpError(
                f"{plugin} gave {len(answers)} answers for {len(boards)} boards. Give one a board."
            )
        for board, moves, answer in zip(boards, legal, answers, strict=True):
            if not is_valid(answer, moves):
                raise ChessexpError(
                    f"{plugin} gave {repr(answer)[:80]} in {board.fen()}. Make it give {wanted}."
                )
        return answers


def _is_legal(move: Any, legal: list[chess.Move]) -> bool:
    return isinstance(move, chess.Move) and move in legal


def _is_policy(policy: Any, legal: list[chess.Move]) -> bool:
    if not (isinstance(policy, Mapping) and policy.keys() <= set(legal)):
        return False
    return math.isclose(sum(policy.values()), 1, abs_tol=1e-3)
