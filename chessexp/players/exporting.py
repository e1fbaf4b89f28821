"""`chessexp export`: a folder with a model's checked ONNX graph, its weights and a model card."""

import filecmp
import glob
import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chessexp.errors import ChessexpError
from chessexp.files import atomic_path
from chessexp.models.interface import input_columns
from chessexp.models.model_file import StoredModel, load_model, packages_of, save_model
from chessexp.models.model_paths import GAMES_KEY, GRAPH_SUFFIX, MODEL_FILE, PERSON_KEY
from chessexp.models.registry import count_parameters
from chessexp.outputs import Outputs
from chessexp.players.backends import WEIGHTS_DIGEST, model_file, weights_digest
from chessexp.players.network_files import (
    TOLERANCE,
    example_inputs,
    largest_difference,
    random_positions,
)
from chessexp.players.onnx_backend import (
    GRAPH_VERSION,
    OnnxBackend,
    checksum_holds,
    with_checksum,
)
from chessexp.players.personal import find_person
from chessexp.players.torch_backend import TorchBackend
from chessexp.players.tracing import network_graph

CARD_FILE = "README.md"
_CARD_CHECKSUM = "<!-- Written by chessexp export, which leaves an edited card alone: {} -->\n"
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


def export_model(source: Path, folder: Path, *, overwrite: bool = False) -> dict[str, Any]:
    """Write the model at `source` into `folder`, having checked the graph against torch.

    A card that someone wrote or edited is kept. Another model is replaced only with `overwrite`.
    """
    source = model_file(source)
    with tempfile.TemporaryDirectory() as scratch:
        weights, card = Path(scratch, MODEL_FILE), Path(scratch, CARD_FILE)
        graph = weights.with_suffix(GRAPH_SUFFIX)
        if source.suffix == ".ckpt":
            network, settings, training = load_model(source)
            save_model(weights, network, settings, training=training)
        else:
            load_model(source)  # so that a fault is reported under the name that the user gave
            shutil.copyfile(source, weights)
        tables = list(source.parent.glob(f"{glob.escape(source.stem)}.*.json"))  # such as strengths
        made = [weights, graph]
        keeps_card = (folder / CARD_FILE).exists() and not _is_generated_card(folder / CARD_FILE)
        if not keeps_card:
            made.append(card)
        for table in tables:
            name = weights.stem + table.name.removeprefix(source.stem)
            made.append(Path(shutil.copyfile(table, weights.with_name(name))))

        digest = weights_digest(weights)
        if not overwrite and _holds_another_model(folder, digest):
            raise ChessexpError(
                f"{folder} holds another model. Use a new folder, or add --overwrite."
            )
        outputs = Outputs("export", [source, *tables], overwrite)
        # A file that is there already needs no writing, so a run can be exported into its folder.
        new = {
            file: file == card or (file == graph and _is_export(folder / file.name))
            for file in made
            if not _is_copy(folder / file.name, file)
        }
        for file, recognised in new.items():
            outputs.check(folder / file.name, recognised=recognised)

        stored = load_model(weights)
        difference = write_graph(weights, graph)
        packages = packages_of(stored.settings["name"], stored.network)
        card.write_text(model_card(stored, packages), encoding="utf-8")
        for file, recognised in new.items():
            with outputs.writing(folder / file.name, recognised=recognised) as partial:
                shutil.copyfile(file, partial)
    files = [str(folder / file.name) for file in made]
    return {"files": files, "kept_card": keeps_card, "largest_difference": difference}


def _holds_another_model(folder: Path, digest: str) -> bool:
    weights = folder / MODEL_FILE
    graph = weights.with_suffix(GRAPH_SUFFIX)
    if weights.is_file() and weights_digest(weights) != digest:
        return True
    return graph.is_file() and digest.encode() not in graph.read_bytes()  # in its metadata


def _is_export(graph: Path) -> bool:
    return graph.is_file() and bool(checksum_holds(graph.read_bytes()))


def _is_copy(path: Path, original: Path) -> bool:
    return path.is_file() and original.is_file() and filecmp.cmp(path, original, shallow=False)


def write_graph(weights: Path, path: Path) -> float:
    """Write the graph of a model file, and return its largest difference from torch."""
    network, settings, training = load_model(weights)
    metadata = {
        "format_version": str(GRAPH_VERSION),
        "architecture": settings["name"],
        WEIGHTS_DIGEST: weights_digest(weights),
    } | ({GAMES_KEY: training[GAMES_KEY]} if GAMES_KEY in training else {})
    reference = TorchBackend(network)
    if person := find_person(weights, reference):
        metadata[PERSON_KEY] = json.dumps(person._asdict())
    example = example_inputs(reference, random_positions()[10:13])
    with atomic_path(path) as partial:
        partial.write_bytes(with_checksum(network_graph(network, example, metadata)))
        difference = largest_difference(reference, OnnxBackend(partial))
        if not difference <= TOLERANCE:
            raise ChessexpError(
                f"The graph of {settings['name']} differs from torch by {difference:.2g}, so it is "
                "not written. Check that the weights are finite, and that log_probs is not random."
            )
    return difference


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
    return _with_card_checksum(_CARD.format(facts="\n".join(lines)))


def _is_generated_card(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    return text == _with_card_checksum("".join(text.splitlines(keepends=True)[:-1]))


def _with_card_checksum(text: str) -> str:
    return text + _CARD_CHECKSUM.format(hashlib.sha256(text.encode()).hexdigest()[:12])
