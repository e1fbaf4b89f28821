"""Making the exporter's graph fast, small and fit to publish, without changing what it computes."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

_SMALL_TENSOR = 256  # values; a cast would cost as many bytes as it saves


def tidy_graph(model: ir.Model) -> None:
    _divide_directly(model.graph)
    # Each head comes with its own copies of transposed weights, which keep the heads apart.
    common.DeduplicateHashedInitializersPass()(model)
    common.CommonSubexpressionEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    _narrow_tensors(model.graph)
    _forget_source(model)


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


def _forget_source(model: ir.Model) -> None:
    """Drop the exporter's notes, whose stack traces hold the paths of this machine."""
    common.ClearMetadataAndDocStringPass()(model)
    for graph in model.graphs():
        computed = [value for node in graph for value in node.outputs]
        for value in (*graph.inputs, *graph.initializers.values(), *computed):
            value.metadata_props.clear()
