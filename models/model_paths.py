"""The names of a model's files, known without importing torch."""

from pathlib import Path

from chessexp.errors import ChessexpError

MODEL_FILE = "model.safetensors"
GRAPH_SUFFIX = ".onnx"  # an exported graph lies beside its weights, under the same stem
STRENGTH_SUFFIX = ".strength.json"  # and so does what `chessexp calibrate` found
PERSON_KEY = "person"  # in the metadata of a personal model, and of its graph
PRETRAINED_PATH = Path(__file__).parent / "weights" / "pretrained.safetensors"
_VERSIONS = {"1": PRETRAINED_PATH.with_stem("pretrained-1"), "2": PRETRAINED_PATH}


def pretrained_path(version: str | int | None = None) -> Path:
    """Return the weights of `pretrained:VERSION`, the latest for None."""
    if version is None:
        return PRETRAINED_PATH
    if (path := _VERSIONS.get(str(version).strip())) is None:
        names = ", ".join(f"pretrained:{known}" for known in _VERSIONS)
        raise ChessexpError(f"pretrained has no version {version!r}. Write pretrained, {names}.")
    return path
