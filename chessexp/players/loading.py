"""From the name that a user types to a `Player`."""

import os
import re
from pathlib import Path

from chessexp.errors import ChessexpError
from chessexp.players.base import Player
from chessexp.players.engine_players import LichessLevel, UciPlayer, split_command
from chessexp.players.engines import TIMEOUT_SECONDS
from chessexp.players.minimax import MAX_DEPTH, MinimaxPlayer
from chessexp.players.random_mover import RandomPlayer

PRETRAINED = "pretrained"


def load_player(
    spec: str | os.PathLike[str],
    *,
    temperature: float = 0.0,
    seed: int = 0,
    rating: int | None = None,
    play_for: str | None = None,
    avoid_repetition: bool = True,
    device: str = "cpu",
    engine_seconds: float = 0.1,
    engine_timeout: float = TIMEOUT_SECONDS,
) -> Player:
    """Return the player that `spec` names. Close it, or use it in a `with` block.

    `spec` is a run folder, a `.safetensors` file, `pretrained`, `random`, `minimax:DEPTH`,
    `minimax:DEPTH+positional`, `stockfish:LEVEL` or `uci:COMMAND`; a `Path` is always a model.
    A player ignores the options that are not about its kind: see `NetworkPlayer` for a
    network's. `engine_seconds` is a `uci:` engine's time for a move, and `engine_timeout` is
    how much longer any engine may take before it counts as hung.

    >>> load_player("minimax:2").name
    'minimax:2'
    """
    if isinstance(spec, str):
        kind, colon, detail = spec.strip().partition(":")
        kind = kind.lower()
        if kind == "random" and not colon:
            return RandomPlayer(seed)
        if kind == "uci" and colon:
            command = split_command(detail)
            return UciPlayer(command, spec, seconds=engine_seconds, timeout=engine_timeout)
        if kind == "minimax" and (colon or not os.path.exists(spec)):
            return _minimax(detail, seed)
        if kind == "stockfish" and (colon or not os.path.exists(spec)):
            return _lichess_level(detail, engine_timeout)
    path = None if spec == PRETRAINED else _existing_path(spec)

    # Imported only now, so that the other players and a mistyped name never wait for torch.
    from chessexp.models.model_file import PRETRAINED_PATH, load_model
    from chessexp.players.network import NetworkPlayer, usable_device

    return NetworkPlayer(
        load_model(path or PRETRAINED_PATH).network.to(usable_device(device)),
        os.fspath(spec),
        temperature=temperature,
        seed=seed,
        rating=rating,
        play_for=play_for,
        avoid_repetition=avoid_repetition,
    )


def _minimax(detail: str, seed: int) -> Player:
    if not (found := re.fullmatch(r"\s*(\d{1,9})(\+positional)?", detail)):
        raise ChessexpError(
            f"minimax needs a depth from 1 to {MAX_DEPTH}, not {detail!r}. "
            "Write minimax:3, or minimax:3+positional."
        )
    return MinimaxPlayer(int(found[1]), positional=bool(found[2]), seed=seed)


def _lichess_level(detail: str, timeout: float) -> Player:
    if not re.fullmatch(r"\s*\d{1,9}", detail):
        raise ChessexpError(
            f"stockfish needs a Lichess level, not {detail!r}. Write stockfish:1 to stockfish:8, "
            "or uci:stockfish for the engine at full strength."
        )
    return LichessLevel(int(detail), timeout=timeout)


def _existing_path(spec: str | os.PathLike[str]) -> Path:
    path = os.path.expanduser(spec)
    if not os.path.exists(path):
        raise ChessexpError(
            f"{os.fspath(spec)!r} is neither a file, a folder nor a player's name. Give a run "
            "folder, a .safetensors file, pretrained, random, minimax:DEPTH, stockfish:LEVEL "
            "or uci:COMMAND."
        )
    return Path(path)
