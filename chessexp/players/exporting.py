"""The folder that `chessexp export` writes: the graph, the weights and a model card."""

import glob
import hashlib
import json
import random
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import chess
import numpy as np

from chessexp.errors import ChessexpError
from chessexp.files import atomic_path
from chessexp.models.interface import input_columns
from chessexp.models.model_file import StoredModel, load_model, packages_of, save_model
from chessexp.models.model_paths import GRAPH_SUFFIX, MODEL_FILE, PERSON_KEY
from chessexp.models.registry import count_parameters
from chessexp.notation.arrays import Arrays, Outcome, move_indices
from chessexp.notation.clocks import Clocks
from chessexp.notation.columns import Values
from chessexp.players.backends import WEIGHTS_DIGEST, Backend, weights_digest
from chessexp.players.onnx_backend import GRAPH_VERSION, LEGAL_MOVES, OnnxBackend
from chessexp.players.onnx_graph import network_graph
from chessexp.players.personal import find_person
from chessexp.players.torch_backend import TorchBackend

TOLERANCE = 1e-4  # of a probability, between the graph and torch
CHECKED_POSITIONS = 64


def export_model(source: Path, folder: Path, *, overwrite: bool = False) -> dict[str, Any]:
    """Write the model at `source` into `folder`, having checked the graph against torch.

    A card that someone wrote or edited is kept. Other weights are replaced only with `overwrite`.
    """
    source = source / MODEL_FILE if source.is_dir() else source
    with tempfile.TemporaryDirectory() as scratch:
        weights, card = Path(scratch, MODEL_FILE), Path(scratch, CARD_FILE)
        graph = weights.with_suffix(GRAPH_SUFFIX)
        if source.suffix == ".ckpt":
            network, settings, training = load_model(source)
            save_model(weights, network, settings, training=training)
        else:
            load_model(source)  # so that a fault is told under the name that the user gave
            shutil.copyfile(source, weights)
        held = folder / MODEL_FILE
        if held.exists() and not overwrite and weights_digest(held) != weights_digest(weights):
            raise ChessexpError(
                f"{folder} holds another model. Use a new folder, or add --overwrite."
            )
        stored = load_model(weights)
        difference = write_graph(weights, graph)
        packages = packages_of(stored.settings["name"], stored.network)
        card.write_text(model_card(stored, packages), encoding="utf-8")
        keeps_card = (folder / CARD_FILE).exists() and not is_generated_card(folder / CARD_FILE)
        written = [weights, graph] + [card] * (not keeps_card)
        for fit in source.parent.glob(f"{glob.escape(source.stem)}.*.json"):  # such as strengths
            name = weights.stem + fit.name.removeprefix(source.stem)
            written.append(Path(shutil.copyfile(fit, weights.with_name(name))))
        for file in written:
            with atomic_path(folder / file.name) as partial:
                shutil.copyfile(file, partial)
    files = [str(folder / file.name) for file in written]
    return {"files": files, "kept_card": keeps_card, "largest_difference": difference}


def write_graph(weights: Path, path: Path) -> float:
    """Write the graph of a model file, and return its largest difference from torch."""
    network, settings, _ = load_model(weights)
    metadata = {
        "format_version": str(GRAPH_VERSION),
        "architecture": settings["name"],
        WEIGHTS_DIGEST: weights_digest(weights),
    }
    boards = _random_positions()
    reference = TorchBackend(network)
    if person := find_person(weights, reference):
        metadata[PERSON_KEY] = json.dumps(person._asdict())
    example = _inputs(reference, boards[10:13], Outcome.UNKNOWN, told=True)
    with atomic_path(path) as partial:
        partial.write_bytes(network_graph(network, example, metadata))
        difference = _largest_difference(reference, OnnxBackend(partial), boards)
        if not difference <= TOLERANCE:
            raise ChessexpError(
                f"The graph of {settings['name']} differs from torch by {difference:.2g}, so it is "
                "not written. Check that the weights are finite, and that log_probs is not random."
            )
    return difference


def _largest_difference(reference: Backend, graph: Backend, boards: list[chess.Board]) -> float:
    """Other sizes and inputs than the example's show whatever tracing took for a constant."""
    differences = []
    for some, outcome, told in (
        (boards, Outcome.UNKNOWN, True),
        (boards[:1], Outcome.UNKNOWN, False),
        (boards[-5:], Outcome.WIN, True),
    ):
        arrays = _inputs(reference, some, outcome, told)
        for expected, found in zip(_heads(reference, arrays), _heads(graph, arrays), strict=True):
            # A network may need its clocks, and give NaN without them.
            if told or not np.isnan(expected).any():
                differences.append(np.abs(np.exp(expected) - np.exp(found)).max())
    return float(np.max(differences))


def _heads(backend: Backend, arrays: Arrays) -> list[Values]:
    moves = arrays[LEGAL_MOVES]
    if (arrays["outcome"] != Outcome.UNKNOWN).any():
        return [backend.log_probs(arrays, moves)]
    heads = (*backend.moves_and_outcomes(arrays, moves), backend.think_log_probs(arrays, moves))
    return [head for head in heads if head is not None]


def _inputs(backend: Backend, boards: list[chess.Board], outcome: Outcome, told: bool) -> Arrays:
    ratings = [(1000 + 20 * row, 1800) for row in range(len(boards))]
    clocks = [Clocks(170 - board.ply() / 2, 90, 180, 2, [175] * board.ply()) for board in boards]
    arrays = backend.encode(boards, ratings if told else None, outcome, clocks if told else None)
    return arrays | {LEGAL_MOVES: move_indices([list(board.legal_moves) for board in boards])}


def _random_positions() -> list[chess.Board]:
    rng, board, boards = random.Random(0), chess.Board(), list[chess.Board]()
    while len(boards) < CHECKED_POSITIONS:
        boards.append(board.copy())
        for _ in range(3):
            board.push(rng.choice(list(board.legal_moves)))
            if board.is_game_over():
                board.reset()
    return boards


CARD_FILE = "README.md"
_SEAL = "<!-- Written by chessexp export, which leaves an edited card alone: {} -->\n"
_CARD = """\
---
library_name: chessexp
tags:
- chess
- onnx
---

# A chess model that predicts human moves

It gives each legal move the probability that a person would play it. Its card holds what the
model file records: add the training data, the licence and measured results before you publish it.

{facts}

## Use

With chessexp installed, and this repository's name in place of `OWNER/NAME`:

    chessexp move hf:OWNER/NAME --moves "e4 c5"
    chessexp play hf:OWNER/NAME

| File | Holds | Runs with |
|---|---|---|
| `model.onnx` | the graph and its weights | onnxruntime; chessexp's docs/export.md has the inputs |
| `model.safetensors` | the weights and settings | torch, also to train on from (`init_from`) |

Agreement with this model is no evidence that someone played fairly, or did not.

"""


def model_card(stored: StoredModel, packages: Mapping[str, Mapping[str, str]]) -> str:
    """Return the card. Of the training record it shows one count, as the rest may hold paths."""
    facts = {
        "settings": stored.settings,
        "parameters": count_parameters(stored.network),
        "positions seen in training": stored.training.get("positions_seen"),
        "input columns": input_columns(stored.network),
        "package of the architecture, for torch": list(packages["architecture"].values()),
        "packages of the columns, for either file": sorted(set(packages["column"].values())),
    }
    # An indented block, in which no name can turn into markup.
    lines = [f"    {name}: {json.dumps(value)}" for name, value in facts.items() if value]
    return _sealed(_CARD.format(facts="\n".join(lines)))


def is_generated_card(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _sealed("".join(text.splitlines(keepends=True)[:-1]))


def _sealed(text: str) -> str:
    return text + _SEAL.format(hashlib.sha256(text.encode()).hexdigest()[:12])
