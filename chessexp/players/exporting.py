"""`chessexp export`: a network traced into one ONNX graph, with its weights and a model card."""

import contextlib
import filecmp
import glob
import hashlib
import io
import json
import logging
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes import common
from torch import Tensor, nn

from chessexp.errors import ChessexpError, one_line
from chessexp.files import atomic_path
from chessexp.models.interface import input_columns
from chessexp.models.model_file import StoredModel, load_model, packages_of, save_model
from chessexp.models.model_paths import GAMES_KEY, GRAPH_SUFFIX, MODEL_FILE, PERSON_KEY
from chessexp.models.registry import count_parameters
from chessexp.notation.arrays import COLUMN_PREFIX, Arrays, Outcome
from chessexp.notation.batches import as_positions
from chessexp.notation.histories import GAME_MOVES
from chessexp.outputs import Outputs
from chessexp.players.backends import LEGAL_MOVES, WEIGHTS_DIGEST, model_file, weights_digest
from chessexp.players.network_files import (
    TOLERANCE,
    example_inputs,
    largest_difference,
    random_positions,
)
from chessexp.players.onnx_backend import (
    GRAPH_VERSION,
    MOVE_OUTPUT,
    OUTCOME_OUTPUT,
    THINK_OUTPUT,
    OnnxBackend,
    checksum_holds,
    widened,
    with_checksum,
)
from chessexp.players.personal import find_person
from chessexp.players.torch_backend import TorchBackend

OPSET = 20
_SECOND_AXES = {LEGAL_MOVES: {1: "moves"}, COLUMN_PREFIX + GAME_MOVES: {1: "plies"}}
_SMALL_TENSOR = 256  # values; a cast would cost as many bytes as it saves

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
        partial.write_bytes(with_checksum(_network_graph(network, example, metadata)))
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


class _Heads(nn.Module):
    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network: Any = network
        self.names = names

    def forward(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        tensors = dict(zip(self.names, inputs, strict=True))
        positions, moves, network = as_positions(tensors), tensors[LEGAL_MOVES], self.network
        heads = {MOVE_OUTPUT: network.log_probs(positions, moves)}
        if hasattr(network, OUTCOME_OUTPUT):
            heads[OUTCOME_OUTPUT] = network.outcome_log_probs(positions)
        if hasattr(network, THINK_OUTPUT):
            heads[THINK_OUTPUT] = network.think_log_probs(positions, moves)
        return {name: head.float() for name, head in heads.items() if head is not None}


def _network_graph(network: nn.Module, example: Arrays, metadata: Mapping[str, str]) -> bytes:
    """Return the graph for inputs like `example`, with any number of positions and of moves."""
    inputs = [torch.from_numpy(values) for values in widened(example).values()]
    axes = [{0: "batch"} | _SECOND_AXES.get(name, {}) for name in example]
    try:
        with _quietly():
            heads = _Heads(network, list(example)).eval()
            outputs = list(heads(inputs))
            program = _traced(heads, inputs, axes)
            _share_one_pass(program, list(example).index("outcome"))
            _merge_repeated(program.graph_module)
            exported: Any = torch.onnx.export(
                program,
                input_names=list(example),
                output_names=outputs,
                dynamic_shapes=(axes,),
                opset_version=OPSET,
                verbose=False,
            )
    except Exception as error:  # tracing runs a user's code, and has many errors of its own
        reason = one_line(error.__cause__ or error)[:300]
        raise ChessexpError(
            f"{type(network).__name__} cannot be exported ({reason}). Make its log_probs use only "
            "torch operations, with no `if` on a tensor's values."
        ) from error
    model = exported.model
    _optimise(model)
    model.metadata_props.update(metadata)
    return ir.to_proto(model).SerializeToString()


def _traced(heads: nn.Module, inputs: list[Tensor], axes: list[dict[int, str]]) -> Any:
    shapes = ([dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes],)
    try:
        return torch.export.export(heads, (inputs,), dynamic_shapes=shapes, strict=False)
    except Exception:
        # Slower, but it follows `len(tensor)`, which would otherwise fix the size of the batch.
        return torch.export.export(heads, (inputs,), dynamic_shapes=shapes, strict=True)


def _share_one_pass(program: Any, outcome_index: int) -> None:
    """Let the other heads read the `outcome` input, where the network hid it behind a constant.

    All heads then rest on the same operations, which the exporter merges: a search pays for
    one pass a position, not two. Those heads are only ever read with the outcome unknown.
    """
    outcome = program.graph_signature.user_inputs[outcome_index]
    move_output = program.graph.output_node().args[0][0]
    full_like = torch.ops.aten.full_like.default
    for node in program.graph.find_nodes(op="call_function", target=full_like):
        source, value = node.args
        is_hidden = source.name == outcome and value == Outcome.UNKNOWN
        if is_hidden and "dtype" not in node.kwargs and not _reaches(node, move_output):
            node.replace_all_uses_with(source)


def _merge_repeated(module: torch.fx.GraphModule) -> None:
    """Keep one of each repeated operation now, since translating them all takes minutes."""
    calls: list[Any] = [node for node in module.graph.nodes if node.op == "call_function"]
    schemas = (getattr(node.target, "_schema", None) for node in calls)
    if not any(schema and schema.is_mutable for schema in schemas):
        first: dict[str, torch.fx.Node] = {}
        for node in calls:
            same = first.setdefault(repr((node.target, node.args, node.kwargs)), node)
            if same is not node:
                node.replace_all_uses_with(same)
                module.graph.erase_node(node)
    module.recompile()


def _reaches(start: torch.fx.Node, end: torch.fx.Node) -> bool:
    reached = {start}
    for node in start.graph.nodes:  # in the order of execution
        if reached.intersection(node.all_input_nodes):
            reached.add(node)
    return end in reached


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, and prints whole graphs when it fails."""
    previous = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(previous)


def _optimise(model: ir.Model) -> None:
    _divide_directly(model.graph)
    # Each head comes with its own copies of transposed weights, which keep the heads apart.
    common.DeduplicateHashedInitializersPass()(model)
    common.CommonSubexpressionEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    _narrow_tensors(model.graph)
    _strip_metadata(model)


def _divide_directly(graph: Any) -> None:
    """Write x * (1 / y) as x / y, the form in which onnxruntime finds an RMSNorm and fuses it."""
    for node in graph:
        factor = node.inputs[1].producer() if node.op_type == "Mul" else None
        if factor is not None and factor.op_type == "Reciprocal":
            node.op_type = "Div"
            node.replace_input_with(1, factor.inputs[0])


def _narrow_tensors(graph: Any) -> None:
    """Store a tensor in the smallest type that holds it exactly. A runtime widens it on loading."""
    for name, value in list(graph.initializers.items()):
        whole = value.const_value.numpy()
        if whole.size < _SMALL_TENSOR or whole.dtype not in (np.float32, np.int64):
            continue
        with np.errstate(all="ignore"):
            narrower = (whole.astype(kind) for kind in (np.uint8, np.float16))
            narrow = next((each for each in narrower if np.array_equal(each, whole)), None)
        if narrow is not None:
            tensor = ir.tensor(narrow, name=f"{name}.stored")
            stored = ir.val(f"{name}.stored", tensor.dtype, narrow.shape, const_value=tensor)
            cast = ir.node("Cast", [stored], {"to": int(value.const_value.dtype)})
            value.replace_all_uses_with(cast.outputs[0])
            del graph.initializers[name]
            cast.outputs[0].name = name
            graph.register_initializer(stored)
            graph.insert_before(graph[0], cast)


def _strip_metadata(model: ir.Model) -> None:
    """Drop the exporter's notes, whose stack traces hold the paths of this machine."""
    common.ClearMetadataAndDocStringPass()(model)
    for graph in model.graphs():
        computed = [value for node in graph for value in node.outputs]
        for value in (*graph.inputs, *graph.initializers.values(), *computed):
            value.metadata_props.clear()
