"""The players that ship, each made from the text after its colon, as a user's is."""

import re
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.players.base import Player
from chessexp.players.engine_players import LichessLevel, UciPlayer, split_command
from chessexp.players.minimax import MAX_DEPTH, MinimaxPlayer
from chessexp.players.random_mover import RandomPlayer

ENGINE_OPTIONS = ("engine_seconds", "engine_timeout")


def network(path: Path | None, *, device: str = "cpu", **options: Any) -> Player:
    """A model file or a run folder; the shipped model for None."""
    # Imported only now, so that the other players and a mistyped name never wait for torch.
    from chessexp.models.model_file import PRETRAINED_PATH, load_model
    from chessexp.players.network import NetworkPlayer, usable_device

    model = load_model(path or PRETRAINED_PATH).network.to(usable_device(device))
    return NetworkPlayer(model, **{k: v for k, v in options.items() if k not in ENGINE_OPTIONS})


def pretrained(argument: str | None, **options: Any) -> Player:
    """The model that ships with chessexp."""
    _refuse_argument("pretrained", argument)
    return network(None, **options)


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
