"""From a model's files to its player: whether the graph or the weights play, and if they agree.

Each of torch and onnxruntime is imported only if it is the one used.
"""

import logging
import random
from functools import partial
from pathlib import Path
from typing import Any

import chess
import numpy as np

from chessexp.caching import cached, user_cache
from chessexp.errors import ChessexpError, needing_packages
from chessexp.models.model_paths import GAMES_KEY, GRAPH_SUFFIX
from chessexp.notation.arrays import Arrays, Outcome, move_indices
from chessexp.notation.clocks import Clocks
from chessexp.notation.columns import Values
from chessexp.players.backends import (
    LEGAL_MOVES,
    WEIGHTS_DIGEST,
    Backend,
    model_file,
    usable_device,
    weights_digest,
)
from chessexp.players.base import Player
from chessexp.players.network import NetworkPlayer
from chessexp.players.personal import find_person
from chessexp.players.settings import PlaySettings
from chessexp.players.strength import find_rungs

TOLERANCE = 1e-4  # of a probability, between the graph and torch
CHECKED_POSITIONS = 64
_ZEROED_BLOCKS = bytes(8192)  # a longer run of zeros than any built-in architecture's tables have

log = logging.getLogger(__name__)


def open_network(
    path: Path, name: str, settings: PlaySettings = Player.settings, *, prefer_graph: bool = False
) -> NetworkPlayer:
    """Return the player of a model file, a graph or a folder with either."""
    backend = open_backend(path, settings.device, prefer_graph=prefer_graph)
    person, strengths = find_person(model_file(path), backend), partial(find_rungs, path, backend)
    player = NetworkPlayer(backend, name, settings, person=person, strengths=strengths)
    player.model_file, player.training_record = model_file(path), backend.training_record
    return player


def open_backend(path: Path, device: str = "cpu", *, prefer_graph: bool = False) -> Backend:
    """Open a model file, a graph, or a folder that holds either.

    On a CPU, a folder plays through its graph, and so does a file with `prefer_graph`. A graph
    that was exported from other weights than those beside it is passed over.
    """
    weights = model_file(path)
    graph = weights.with_suffix(GRAPH_SUFFIX)
    if path.suffix.lower() == GRAPH_SUFFIX and path.is_file():
        backend = _graph_backend(path, path.with_suffix(".safetensors"))
    elif path.is_dir() and graph.is_file() and not weights.exists():
        backend = _graph_backend(graph, weights)
    else:
        if device == "cpu" and (prefer_graph or path.is_dir()) and graph.is_file():
            backend = _graph_backend(graph, weights)
            if backend.metadata.get(WEIGHTS_DIGEST) == weights_digest(weights):
                backend.load_weights = partial(torch_backend, weights)
                return backend
        return torch_backend(weights, device)
    return backend if device == "cpu" else backend.in_torch()


def torch_backend(weights: Path, device: str = "cpu") -> Backend:
    with needing_packages(str(weights)):
        from chessexp.models.model_file import load_model
        from chessexp.players.torch_backend import TorchBackend

    stored = load_model(weights)
    backend = TorchBackend(stored.network.to(usable_device(device)))
    backend.training_record = stored.training.get(GAMES_KEY)
    return backend


def _graph_backend(path: Path, weights: Path) -> Any:
    with needing_packages(str(path)):
        from chessexp.players.onnx_backend import OnnxBackend

    graph = OnnxBackend(path)
    if graph.has_checksum:
        return graph
    agrees = _agrees_with_weights(graph, weights)
    if agrees is False:
        raise graph.damaged(f"its answers are not those of {weights.name} beside it")
    if agrees is None and _ZEROED_BLOCKS in path.read_bytes():
        log.warning(
            "%s has a long run of zeros and no checksum, so it may be damaged. Export it again.",
            path,
        )
    return graph


def _agrees_with_weights(graph: Any, weights: Path) -> bool | None:
    """Compare a graph without a checksum with its weights, once. None if torch cannot run them."""
    if not weights.is_file() or graph.metadata.get(WEIGHTS_DIGEST) != weights_digest(weights):
        return None

    def compare() -> bool | None:
        try:
            reference = torch_backend(weights)
        except ChessexpError:  # torch or the architecture's package is not installed
            return None
        return largest_difference(reference, graph) <= TOLERANCE

    return cached(user_cache("graphs"), weights_digest(graph.path), compare)


def largest_difference(reference: Backend, graph: Backend) -> float:
    """Return the largest difference between two backends' probabilities, over every head."""
    boards, differences = random_positions(), []
    # Other sizes and inputs than the traced example's show whatever tracing took for a constant.
    for some, outcome, known in (
        (boards, Outcome.UNKNOWN, True),
        (boards[:1], Outcome.UNKNOWN, False),
        (boards[-5:], Outcome.WIN, True),
    ):
        arrays = example_inputs(reference, some, outcome, known)
        for expected, found in zip(_heads(reference, arrays), _heads(graph, arrays), strict=True):
            # A network may need its clocks, and give NaN without them.
            if known or not np.isnan(expected).any():
                differences.append(np.abs(np.exp(expected) - np.exp(found)).max())
    return float(np.max(differences))


def _heads(backend: Backend, arrays: Arrays) -> list[Values]:
    moves = arrays[LEGAL_MOVES]
    if (arrays["outcome"] != Outcome.UNKNOWN).any():
        return [backend.log_probs(arrays, moves)]
    heads = (*backend.moves_and_outcomes(arrays, moves), backend.think_log_probs(arrays, moves))
    return [head for head in heads if head is not None]


def example_inputs(
    backend: Backend,
    boards: list[chess.Board],
    outcome: Outcome = Outcome.UNKNOWN,
    known: bool = True,
) -> Arrays:
    ratings = [(1000 + 20 * row, 1800) for row in range(len(boards))]
    clocks = [Clocks(170 - board.ply() / 2, 90, 180, 2, [175] * board.ply()) for board in boards]
    arrays = backend.encode(boards, ratings if known else None, outcome, clocks if known else None)
    return arrays | {LEGAL_MOVES: move_indices([list(board.legal_moves) for board in boards])}


def random_positions() -> list[chess.Board]:
    rng, board, boards = random.Random(0), chess.Board(), list[chess.Board]()
    while len(boards) < CHECKED_POSITIONS:
        boards.append(board.copy())
        for _ in range(3):
            board.push(rng.choice(list(board.legal_moves)))
            if board.is_game_over():
                board.reset()
    return boards
