"""The players that ship, each made from the text after its colon, as a user's is."""

import re
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.models.model_paths import GRAPH_SUFFIX, PRETRAINED_PATH
from chessexp.players.base import Player
from chessexp.players.engine_players import LichessLevel, UciPlayer, split_command
from chessexp.players.minimax import MAX_DEPTH, MinimaxPlayer
from chessexp.players.random_mover import RandomPlayer
from chessexp.players.specs import PRETRAINED, resolve_player

ENGINE_OPTIONS = ("engine_seconds", "engine_timeout")


def network(path: Path | None, *, device: str = "cpu", **options: Any) -> Player:
    """A model file, a graph or a folder with either; the shipped model for None."""
    # Imported only now, so that the other players and a mistyped name never wait for NumPy.
    from chessexp.players.backends.opening import open_backend
    from chessexp.players.network import NetworkPlayer

    backend = open_backend(path or PRETRAINED_PATH, device, prefer_graph=path is None)
    return NetworkPlayer(backend, **{k: v for k, v in options.items() if k not in ENGINE_OPTIONS})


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
        _refuse_argument(PRETRAINED, found.argument)
        return PRETRAINED_PATH
    if found.path is None or found.path.suffix.lower() == GRAPH_SUFFIX:
        raise ChessexpError(
            f"{spec} has no weights. Give a run folder, a .safetensors file, pretrained or "
            "hf:OWNER/NAME."
        )
    return found.path


def pretrained(argument: str | None, **options: Any) -> Player:
    """The model that ships with chessexp."""
    _refuse_argument("pretrained", argument)
    return network(None, **options)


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
