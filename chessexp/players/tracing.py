"""A torch network traced into one ONNX graph, which is made small and quick to run."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes import common
from torch import Tensor, nn

from chessexp.errors import ChessexpError, one_line
from chessexp.notation.arrays import COLUMN_PREFIX, Arrays, Outcome
from chessexp.notation.batches import as_positions
from chessexp.notation.histories import GAME_MOVES
from chessexp.players.backends import LEGAL_MOVES
from chessexp.players.onnx_backend import MOVE_OUTPUT, OUTCOME_OUTPUT, THINK_OUTPUT, widened

OPSET = 20
_SECOND_AXES = {LEGAL_MOVES: {1: "moves"}, COLUMN_PREFIX + GAME_MOVES: {1: "plies"}}
_SMALL_TENSOR = 256  # values; a cast would cost as many bytes as it saves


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


def network_graph(network: nn.Module, example: Arrays, metadata: Mapping[str, str]) -> bytes:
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
