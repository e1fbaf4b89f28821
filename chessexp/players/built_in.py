"""The players that ship, each made from the text after its colon, as a user's is."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.models.model_paths import GRAPH_SUFFIX, PRETRAINED_PATH, pretrained_path
from chessexp.players.base import Player
from chessexp.players.engine_players import LichessLevel, UciPlayer, split_command
from chessexp.players.minimax import MAX_DEPTH, MinimaxPlayer
from chessexp.players.random_mover import RandomPlayer
from chessexp.players.specs import PRETRAINED, resolve_player

ENGINE_OPTIONS = ("engine_seconds", "engine_timeout")
_SET_BY_ELO = ("rating", "temperature", "nodes", "play_for")


def network(
    path: Path | None,
    *,
    device: str = "cpu",
    elo: int | None = None,
    prefer_graph: bool = False,
    **options: Any,
) -> Player:
    """A model file, a graph or a folder with either; the shipped model for None."""
    # Imported only now, so that the other players and a mistyped name never wait for NumPy.
    from chessexp.players.backends.opening import open_backend
    from chessexp.players.network import NetworkPlayer
    from chessexp.players.personal import PersonalPlayer, find_person
    from chessexp.players.strength.finding import find_rungs, model_file

    if elo is not None and (rivals := [key for key in _SET_BY_ELO if options.get(key)]):
        raise ChessexpError(f"elo chooses the {rivals[0]} itself. Give only one of the two.")
    path, prefer_graph = (PRETRAINED_PATH, True) if path is None else (path, prefer_graph)
    backend = open_backend(path, device, prefer_graph=prefer_graph)
    own = {key: value for key, value in options.items() if key not in ENGINE_OPTIONS}
    person = find_person(model_file(path), backend)
    make = NetworkPlayer if person is None else partial(PersonalPlayer, person)
    player = make(backend, strengths=partial(find_rungs, path, backend), **own)
    return player if elo is None else player.at_elo(elo)


def weights_of(spec: str) -> Path:
    """Return the model file, or its folder, of a `PLAYER` that is a network."""
    found = resolve_player(spec)
    name = found.plugin and found.plugin.name
    if found.settings:
        raise ChessexpError(f"A model file holds no settings. Drop the part after @ in {spec}.")
    if name == "hf":
        from chessexp.players.hub_models import download_model

        return download_model(found.argument)
    if name == PRETRAINED:
        return pretrained_path(found.argument)
    if found.path is None or found.path.suffix.lower() == GRAPH_SUFFIX:
        raise ChessexpError(
            f"{spec} has no weights. Give a run folder, a .safetensors file, pretrained or "
            "hf:OWNER/NAME."
        )
    return found.path


def shipped_weights(spec: str) -> Path | None:
    """Return the model file, if the `PLAYER` is a version of `pretrained`."""
    found = resolve_player(spec)
    is_shipped = found.plugin is not None and found.plugin.name == PRETRAINED
    return pretrained_path(found.argument) if is_shipped else None


def pretrained(argument: str | None, **options: Any) -> Player:
    """The model that ships with chessexp; pretrained:VERSION stays the same in every release."""
    return network(pretrained_path(argument), prefer_graph=True, **options)


def hf(argument: str | None, **options: Any) -> Player:
    """hf:OWNER/NAME is an exported model on the Hugging Face Hub."""
    from chessexp.players.hub_models import download_model

    return network(download_model(argument), **options)


def random(argument: str | None, *, seed: int) -> Player:
    """Any legal move."""
    _refuse_argument("random", argument)
    return RandomPlayer(seed)


def minimax(argument: str | None, *, seed: int) -> Player:
    """minimax:DEPTH searches for material."""
    if not (found := re.fullmatch(r"\s*(\d{1,9})(\+positional)?", argument or "")):
        raise ChessexpError(
            f"minimax needs a depth from 1 to {MAX_DEPTH}, not {argument or ''!r}. "
            "Write minimax:3, or minimax:3+positional."
        )
    return MinimaxPlayer(int(found[1]), positional=bool(found[2]), seed=seed)


def stockfish(argument: str | None, *, engine_timeout: float) -> Player:
    """stockfish:LEVEL is one of Lichess's eight levels."""
    if argument is None or not re.fullmatch(r"\s*\d{1,9}", argument):
        raise ChessexpError(
            f"stockfish needs a Lichess level, not {argument or ''!r}. Write stockfish:1 to "
            "stockfish:8, or uci:stockfish for the engine at full strength."
        )
    return LichessLevel(int(argument), timeout=engine_timeout)


def uci(argument: str | None, *, name: str, engine_seconds: float, engine_timeout: float) -> Player:
    """uci:COMMAND is any engine."""
    command = split_command(argument or "")
    return UciPlayer(command, name, seconds=engine_seconds, timeout=engine_timeout)


def _refuse_argument(name: str, argument: str | None) -> None:
    if argument is not None:
        raise ChessexpError(f"{name} takes nothing after a colon, not {argument!r}. Write {name}.")
