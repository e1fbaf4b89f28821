"""From the name that a user types to a `Player`."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.players import built_in
from chessexp.players.base import Player
from chessexp.players.engines import TIMEOUT_SECONDS
from chessexp.players.guarding import guarded_player
from chessexp.players.specs import PRETRAINED as PRETRAINED
from chessexp.players.specs import resolve_player


def load_player(
    spec: str | os.PathLike[str],
    *,
    temperature: float = 0.0,
    seed: int = 0,
    rating: int | None = None,
    play_for: str | None = None,
    avoid_repetition: bool = True,
    nodes: int = 1,
    elo: int | None = None,
    device: str = "cpu",
    engine_seconds: float = 0.1,
    engine_timeout: float = TIMEOUT_SECONDS,
) -> Player:
    """Return the player that `spec` names. Close it, or use it in a `with` block.

    `spec` is a run folder, a `.safetensors` or `.onnx` file, `pretrained`, `hf:OWNER/NAME`,
    `random`, `minimax:DEPTH`, `minimax:DEPTH+positional`, `stockfish:LEVEL`, `uci:COMMAND` or a
    user's player; a `Path` is always a model. Settings after an `@`, as in
    `pretrained@rating=1400`, win over the options.
    A player ignores the options that are not about its kind: see `NetworkPlayer` for a
    network's. `engine_seconds` is a `uci:` engine's time for a move, and `engine_timeout` is
    how much longer any engine may take before it counts as hung.

    >>> load_player("minimax:2").name
    'minimax:2'
    """
    found, name = resolve_player(spec), os.fspath(spec)
    if "elo" in found.settings:  # it wins over the options that it stands for
        temperature, rating, play_for, nodes = 0.0, None, None, 1
    elif found.settings.keys() & {"temperature", "rating", "play_for", "nodes"}:
        elo = None
    options: dict[str, Any] = (
        {
            "name": name,
            "temperature": temperature,
            "seed": seed,
            "rating": rating,
            "play_for": play_for,
            "avoid_repetition": avoid_repetition,
            "device": device,
            "engine_seconds": engine_seconds,
            "engine_timeout": engine_timeout,
        }
        | ({"nodes": nodes} if nodes != 1 else {})
        | ({"elo": elo} if elo is not None else {})
        | found.settings
    )
    if (plugin := found.plugin) is None:
        return built_in.network(found.path, **options)
    factory: Callable[..., Player] = plugin.load()
    taken = _taken_by(factory, options)
    if unused := [key for key in found.settings if key not in taken]:
        raise ChessexpError(
            f"{plugin.name} has no setting {unused[0]}, which is a network's. Drop it from {name}."
        )
    make = partial(factory, found.argument, **taken)
    return make() if plugin.is_built_in else guarded_player(plugin, make, name)


def _taken_by(factory: Callable[..., Player], options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that a player's function asks for as keyword-only parameters."""
    parameters = list(inspect.signature(factory).parameters.values())
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return options
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    return {key: value for key, value in options.items() if key in names}
