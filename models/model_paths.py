"""The names of a model's files, known without importing torch."""

from pathlib import Path

from chessexp.errors import ChessexpError

MODEL_FILE = "model.safetensors"
GRAPH_SUFFIX = ".onnx"  # an exported graph lies beside its weights, under the same stem
STRENGTH_SUFFIX = ".strength.json"  # and so does what `chessexp calibrate` found
PERSON_KEY = "person"  # in the metadata of a personal model, and of its graph
GAMES_KEY = "trained_games"  # in a model's `training`, a checkpoint, and a graph's metadata
_WEIGHTS = Path(__file__).parent / "weights"
# A released file never changes its inputs, since programs open the graphs by their paths.
_VERSIONS = {
    "1": _WEIGHTS / "pretrained.safetensors",
    "2": _WEIGHTS / "pretrained-2.safetensors",
    "3": _WEIGHTS / "pretrained-3.safetensors",
    "4": _WEIGHTS / "pretrained-4.safetensors",
}
PRETRAINED_PATH = _VERSIONS["4"]


def pretrained_path(version: str | int | None = None) -> Path:
    """Return the weights of `pretrained:VERSION`, or of `pretrained` for None."""
    if version is None:
        return PRETRAINED_PATH
    if (path := _VERSIONS.get(str(version).strip())) is None:
        names = ", ".join(f"pretrained:{known}" for known in _VERSIONS)
        raise ChessexpError(f"pretrained has no version {version!r}. Write pretrained, {names}.")
    return path
