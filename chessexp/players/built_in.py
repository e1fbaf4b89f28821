"""The built-in players. Like a plugin, each is a function of the text after its colon."""

import re
from pathlib import Path

from chessexp.errors import ChessexpError, needing_packages, one_line
from chessexp.models.model_paths import GRAPH_SUFFIX, MODEL_FILE, pretrained_path
from chessexp.outputs import is_installed
from chessexp.players.base import Player
from chessexp.players.baselines import MAX_DEPTH, MinimaxPlayer, RandomPlayer
from chessexp.players.engines import LichessLevel, UciPlayer, split_command
from chessexp.players.loading import PRETRAINED, network_player, resolve_player
from chessexp.players.settings import PlaySettings

_LOCATION = re.compile(r"(?://)?(?P<repository>[\w.-]+/[\w.-]+)(?::(?P<revision>\w[\w./-]*))?")
_FILES = [MODEL_FILE, Path(MODEL_FILE).stem + GRAPH_SUFFIX]
_FITS = [f"{Path(MODEL_FILE).stem}.*.json"]  # such as the table of strengths


def weights_of(spec: str, *, allow_graph: bool = False) -> Path:
    """Return the model file, or its folder, of a `PLAYER` that is a network."""
    found = resolve_player(spec)
    name = found.plugin and found.plugin.name
    if found.settings:
        raise ChessexpError(f"A model file holds no settings. Drop the part after @ in {spec}.")
    if name == "hf":
        return download_model(found.argument)
    if name == PRETRAINED:
        return pretrained_path(found.argument)
    if found.path is None or (found.path.suffix.lower() == GRAPH_SUFFIX and not allow_graph):
        raise ChessexpError(
            f"{spec} has no weights. Give a run folder, a .safetensors file, pretrained or "
            "hf:OWNER/NAME."
        )
    return found.path


def is_users_own(spec: str) -> bool:
    """Tell whether the `PLAYER` is a model that neither ships nor lies in the Hub's cache."""
    path = resolve_player(spec).path
    return path is not None and not is_installed(path)


def shipped_weights(spec: str) -> Path | None:
    """Return the model file, if the `PLAYER` is a version of `pretrained`."""
    found = resolve_player(spec)
    is_shipped = found.plugin is not None and found.plugin.name == PRETRAINED
    return pretrained_path(found.argument) if is_shipped else None


def pretrained(argument: str | None, *, name: str, play: PlaySettings) -> Player:
    """The model that ships with chessexp; pretrained:VERSION stays the same in every release."""
    return network_player(pretrained_path(argument), name, play, prefer_graph=True)


def hf(argument: str | None, *, name: str, play: PlaySettings) -> Player:
    """hf:OWNER/NAME is an exported model on the Hugging Face Hub."""
    return network_player(download_model(argument), name, play)


def random(argument: str | None, *, seed: int) -> Player:
    """Any legal move."""
    if argument is not None:
        raise ChessexpError(f"random takes nothing after a colon, not {argument!r}. Write random.")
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


def download_model(location: str | None) -> Path:
    """Return the cached folder of `OWNER/NAME[:REVISION]`. Only the model's files are fetched."""
    if not (found := _LOCATION.fullmatch((location or "").strip())):
        raise ChessexpError(
            f"hf needs a repository, not {location or ''!r}. "
            "Write hf:OWNER/NAME, or hf:OWNER/NAME:REVISION."
        )

    with needing_packages(f"hf:{location}"):
        from huggingface_hub import snapshot_download

    repository, revision = found.groups()
    try:
        wanted = [*_FILES, *_FITS]
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))
    except Exception as error:  # the Hub's own errors, and those of its HTTP library
        raise ChessexpError(
            f"Cannot fetch hf:{location} ({one_line(error)[:200]}). Check its name and the "
            "network, and run `hf auth login` if it is private."
        ) from error
    if not any((folder / name).is_file() for name in _FILES):
        raise ChessexpError(
            f"hf:{location} has neither {' nor '.join(_FILES)}. "
            "Upload the folder that `chessexp export` writes."
        )
    return folder
