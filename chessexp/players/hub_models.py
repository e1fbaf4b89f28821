"""`hf:OWNER/NAME`: a model that `chessexp export` wrote and someone put on the Hugging Face Hub."""

import re
from pathlib import Path

from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_paths import GRAPH_SUFFIX, MODEL_FILE
from chessexp.players.backends.backend import needing_packages

_LOCATION = re.compile(r"(?://)?(?P<repository>[\w.-]+/[\w.-]+)(?::(?P<revision>\w[\w./-]*))?")
_FILES = [MODEL_FILE, Path(MODEL_FILE).stem + GRAPH_SUFFIX]
_FITS = [f"{Path(MODEL_FILE).stem}.*.json"]  # such as the table of strengths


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
