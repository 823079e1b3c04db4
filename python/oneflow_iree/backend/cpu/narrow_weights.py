"""Stores weights in 16 or 8 bits where that loses nothing, and memory limits the layer's speed.

That is so for a checkpoint that was saved in bfloat16 or float16. The kernel widens the weights in
registers, so its results are the same.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oneflow_iree.backend.cpu.registry import new_weight
from oneflow_iree.ir import Graph, Op
from oneflow_iree.ir.attributes import one_of
from oneflow_iree.ir.types import FLOAT16, FLOAT32, INT8, INT16, INT32, Array, DType, TensorType
from oneflow_iree.lowering.builder.scalars import Scalar, reinterpreted
from oneflow_iree.support.memory import forget_mapped_pages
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
WEIGHT_FORMAT = one_of("float32", *FORMATS)


@PASS.rule()
def narrow_weights(rewriter: Rewriter) -> None:
    op, weights = rewriter.op, rewriter.graph.weights
    if (name := _wide_weight(op)) is None or name not in rewriter.once(_streamed):
        return
    if name not in rewriter.memo:
        rewriter.memo[name] = None
        for kind, each in FORMATS.items():
            if (narrow := each.exactly(weights[name])) is not None:
                rewriter.memo[name] = kind, new_weight(rewriter, name, narrow)
                break
        forget_mapped_pages()
    if found := rewriter.memo[name]:
        kind, name = found
        stored = rewriter.add("variable", [], TensorType.of(weights[name]), op_name=name)
        operands, types = [op.operands[0], stored, *op.operands[2:]], [x.type for x in op.results]
        rewriter.replace(*rewriter.clone(op, operands, types, weight_format=kind).results)


def _wide_weight(op: Op) -> str | None:
    """The name of a kernel's weight, if that is in float32."""
    is_wide = op.attributes.get("weight_format") == "float32"
    if not is_wide or op.operands[1].type.dtype != FLOAT32:
        return None
    variable = op.operands[1].produced_by("variable")
    return variable.attributes["op_name"] if variable else None


def _streamed(graph: Graph) -> set[str]:
    """The large weights that some layer uses for few rows. Its other users share the copy."""
    found = set()
    for op in graph.ops():
        name, weights = _wide_weight(op), graph.weights
        if name is None or name not in weights or weights[name].nbytes < _LEAST_BYTES:
            continue
        result = op.result.type
        if result.is_static and result.size <= _MOST_ROWS * result.shape[-1]:
            found.add(name)
    return found
