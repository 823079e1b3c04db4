"""The programs that are made from a float one: in int8, and with a switch for each layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oneflow_iree.compiler.quantization.editing import Editor
from oneflow_iree.compiler.quantization.integer_ops import write_in_int8
from oneflow_iree.compiler.quantization.layers import MATMULS, Layer
from oneflow_iree.compiler.quantization.plans import Plan
from oneflow_iree.ir import Graph
from oneflow_iree.ir.records import Listing, OpRecord
from oneflow_iree.ir.types import BOOL, FLOAT32, TensorType
from oneflow_iree.ops.convolutions import CONVOLUTIONS
from oneflow_iree.ops.pooling import ADAPTIVE_AVERAGE_POOLS, AVERAGE_POOLS, MAX_POOLS

# Short of overflow, these give finite results for finite operands.
_STAY_FINITE = frozenset(
    {
        *(*MATMULS, *CONVOLUTIONS, *MAX_POOLS, *AVERAGE_POOLS, *ADAPTIVE_AVERAGE_POOLS),
        *("add_n", "bias_add", "broadcast_add", "broadcast_sub", "broadcast_mul", "reduce_sum"),
        *("relu", "gelu", "silu", "tanh", "sigmoid", "hardtanh", "hardswish", "hardsigmoid"),
        *("reshape", "expand_dims", "squeeze", "transpose", "slice", "narrow", "concat", "softmax"),
    }
)


def in_int8(listing: Listing, layers: Sequence[Layer], plans: Mapping[str, Plan]) -> Graph:
    editor, planned = Editor(listing), _planned(listing, layers, plans)
    finite: set[str] = set()
    for op in listing.ops:
        if layer := planned.get(op.results):
            write_in_int8(editor, op, layer, plans[layer.name], finite)
            editor.rename_last(op.results[0])
            is_finite = finite.issuperset(op.operands[2:])
        else:
            editor.keep(op)
            is_finite = op.name in _STAY_FINITE and finite.issuperset(op.operands)
        if op.name == "variable":
            is_finite = bool(np.isfinite(listing.weights[op.attributes["op_name"]]).all())
        if is_finite:
            finite.update(op.results)
    return editor.program()


def with_switches(
    listing: Listing, layers: Sequence[Layer], plans: Mapping[str, Plan]
) -> tuple[Graph, list[str]]:
    """Computes each planned layer both ways, and takes a boolean input for each: True for int8.

    Each op adds two outputs, the sums of squares of its error and of its float result. The list
    names the layer of each such pair.
    """
    editor, planned = Editor(listing), _planned(listing, layers, plans)
    switches = {name: editor.value(TensorType((), BOOL)) for name in plans}
    editor.inputs += switches.values()
    measured = []
    for op in listing.ops:
        if not (layer := planned.get(op.results)):
            editor.keep(op)
            continue
        result_type = listing.types[op.results[0]]
        exact = editor.value(result_type)
        editor.keep(replace(op, results=(exact,)))
        rough = write_in_int8(editor, op, layer, plans[layer.name], None)
        for x in (editor.map("broadcast_sub", rough, exact), exact):
            squares, axes = editor.map("square", x), tuple(range(result_type.rank))
            total = editor.add("reduce_sum", [squares], TensorType((), FLOAT32), axis=axes)
            editor.outputs.append(total)
        measured.append(layer.name)
        editor.add("where", [switches[layer.name], rough, exact], result_type)
        editor.rename_last(op.results[0])
    return editor.program(), measured


def _planned(
    listing: Listing, layers: Sequence[Layer], plans: Mapping[str, Plan]
) -> dict[tuple[str, ...], Layer]:
    """The layer of each op to rewrite, by the op's results."""

    def has_elements(op: OpRecord) -> bool:
        return not any(listing.types[name].is_empty for name in op.operands)

    chosen = (layer for layer in layers if layer.name in plans and not layer.obstacle)
    return {op.results: layer for layer in chosen for op in layer.ops if has_elements(op)}
