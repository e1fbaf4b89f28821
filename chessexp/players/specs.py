"""What a `PLAYER` stands for, found without loading it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from chessexp.errors import ChessexpError, did_you_mean
from chessexp.plugins import Plugin, Registry

PRETRAINED = "pretrained"
MAX_NODES = 100_000  # of a search; its tree then takes up to a gigabyte
_MODEL_FILES = ("*.safetensors", "*.onnx")
PLAYERS = Registry(
    "player",
    {
        name: f"chessexp.players.built_in:{name}"
        for name in (PRETRAINED, "hf", "random", "minimax", "stockfish", "uci")
    },
)
# What may follow `@`. Each is a keyword of `built_in.network`, where its range is checked.
SETTINGS: dict[str, tuple[Callable[[str], Any], str]] = {
    "rating": (int, "a whole number"),
    "temperature": (float, "a number"),
    "nodes": (int, "a whole number"),
    "elo": (int, "a whole number"),
    "seed": (int, "a whole number"),
    "play_for": (str, "win, draw or loss"),
}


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
        whole = _located(text)
        # An engine's command, or the argument of a user's player, may hold an @ of its own.
        if whole and (whole.path or not at or _takes_any_text(whole)):
            return whole
        if at and (found := _located(base)):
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


def _located(text: str) -> PlayerSpec | None:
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
