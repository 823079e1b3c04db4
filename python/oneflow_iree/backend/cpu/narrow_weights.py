"""Stores weights in 16 or 8 bits where that loses nothing, and memory limits the layer's speed.

That is so for a checkpoint that was saved in bfloat16 or float16, and for int8 weights that the
program casts to float. The kernel widens them in registers, so its results are the same.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import FLOAT16, FLOAT32, INT8, INT16, INT32, Array, DType, TensorType
from oneflow_iree.lowering.builder.functions import reinterpreted
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.support.memory import forget_mapped_pages
from oneflow_iree.transforms.quantization.layers import unused_name
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "narrow-weights",
    "Keep the weights of layers with few rows in 16 or 8 bits, if they fit exactly.",
    (Stage.CPU, 92),
)

_MOST_ROWS = 32
_LEAST_BYTES = 256 << 10


@dataclass(frozen=True)
class Format:
    storage: DType
    narrow: Callable[[Array], Array]
    widen: Callable[[Array], Array]
    in_registers: Callable[[Scalar], Scalar] = lambda x: x.to(FLOAT32)

    def exactly(self, weight: Array) -> Array | None:
        # One row rules out most weights, without a pass over all.
        for part in (weight[0, 0], weight):
            with np.errstate(all="ignore"):
                narrow = self.narrow(part)
            if not np.array_equal(self.widen(narrow).view(np.uint32), part.view(np.uint32)):
                return None
        return narrow


FORMATS = {
    "int8": Format(INT8, lambda x: x.astype(INT8), lambda x: x.astype(FLOAT32)),
    # The dialect has no bfloat16, so a tensor of float16 carries its bits.
    "bfloat16": Format(
        FLOAT16,
        lambda x: (x.view(np.uint32) >> 16).astype(np.uint16).view(FLOAT16),
        lambda x: (x.view(np.uint16).astype(np.uint32) << 16).view(FLOAT32),
        lambda x: reinterpreted(reinterpreted(x, INT16).to(INT32) << 16, FLOAT32),
    ),
    "float16": Format(FLOAT16, lambda x: x.astype(FLOAT16), lambda x: x.astype(FLOAT32)),
}


@PASS.rule()
def narrow_weights(rewriter: Rewriter) -> None:
    op, weights = rewriter.op, rewriter.graph.weights
    if op.attributes.get("weight_format") != "float32" or not op.result.type.is_static:
        return
    variable = op.operands[1].produced_by("variable")
    weight = weights.get(name := variable.attributes["op_name"]) if variable else None
    has_few_rows = op.result.type.size <= _MOST_ROWS * op.result.type.shape[-1]
    if (
        weight is None
        or weight.dtype != FLOAT32
        or weight.nbytes < _LEAST_BYTES
        or not has_few_rows
    ):
        return
    for kind, each in FORMATS.items():
        if (narrow := each.exactly(weight)) is not None:
            weights[name := unused_name(name, rewriter.once(_names))] = narrow
            stored = rewriter.add("variable", [], TensorType.of(narrow), op_name=name)
            operands, types = (
                [op.operands[0], stored, *op.operands[2:]],
                [x.type for x in op.results],
            )
            rewriter.replace(*rewriter.clone(op, operands, types, weight_format=kind).results)
            break
    forget_mapped_pages()


def _names(graph: Graph) -> set[str]:
    return {*graph.variables(), *graph.weights}
