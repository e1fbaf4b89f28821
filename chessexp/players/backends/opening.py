"""From a model's path to what runs it. Each library is imported only if it is the one used."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError, one_line
from chessexp.models.model_paths import GRAPH_SUFFIX, MODEL_FILE
from chessexp.players.backends.backend import Backend, needing_packages

WEIGHTS_DIGEST = "weights_sha256"  # in a graph's metadata: the file that it was exported from


def open_backend(path: Path, device: str = "cpu", *, prefer_graph: bool = False) -> Backend:
    """Open a model file, a graph, or a folder that holds either.

    On a CPU, a folder plays through its graph, and so does a file with `prefer_graph`. A graph
    that was exported from other weights than those beside it is passed over.
    """
    weights = path / MODEL_FILE if path.is_dir() else path
    graph = weights.with_suffix(GRAPH_SUFFIX)
    if path.suffix.lower() == GRAPH_SUFFIX and path.is_file():
        backend = _graph_backend(path)
    elif path.is_dir() and graph.is_file() and not weights.exists():
        backend = _graph_backend(graph)
    else:
        if device == "cpu" and (prefer_graph or path.is_dir()) and graph.is_file():
            backend = _graph_backend(graph)
            if backend.metadata.get(WEIGHTS_DIGEST) == weights_digest(weights):
                backend.load_weights = partial(torch_backend, weights)
                return backend
        return torch_backend(weights, device)
    return backend if device == "cpu" else backend.in_torch()


def torch_backend(weights: Path, device: str = "cpu") -> Backend:
    with needing_packages(str(weights)):
        from chessexp.models.model_file import load_model
        from chessexp.players.backends.torch_backend import TorchBackend

    return TorchBackend(load_model(weights).network.to(usable_device(device)))


def usable_device(name: str) -> Any:
    """Return torch's device of that name, having checked that this machine has it."""
    import torch

    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = one_line(error)[:120]
        raise ChessexpError(f"Cannot use the device {name!r} ({reason}). Use cpu.") from error


def weights_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _graph_backend(path: Path) -> Any:
    with needing_packages(str(path)):
        from chessexp.players.backends.onnx_backend import OnnxBackend

    return OnnxBackend(path)
