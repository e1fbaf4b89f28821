"""The table of strengths that lies beside a model."""

from pathlib import Path

from chessexp.errors import ChessexpError
from chessexp.models.model_paths import MODEL_FILE
from chessexp.players.backends.backend import Backend
from chessexp.players.backends.opening import WEIGHTS_DIGEST, weights_digest
from chessexp.players.strength.table import Rung, read_rungs, table_path


def find_rungs(model: Path, backend: Backend) -> list[Rung]:
    """Return the rungs of a model file, a graph or a folder, which `backend` runs."""
    if not (path := table_path(model_file(model))).is_file():
        raise ChessexpError(
            "This model has not been calibrated, so it has no elo. Run `chessexp calibrate` on it, "
            "or set rating, temperature and nodes yourself."
        )
    return read_rungs(path, digest_of(model, backend))


def model_file(model: Path) -> Path:
    return model / MODEL_FILE if model.is_dir() else model


def digest_of(model: Path, backend: Backend) -> str:
    """Return the digest of the weights, which a graph remembers."""
    remembered: dict[str, str] = getattr(backend, "metadata", {})
    return remembered.get(WEIGHTS_DIGEST) or weights_digest(model_file(model))
