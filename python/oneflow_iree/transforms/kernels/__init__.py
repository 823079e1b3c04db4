"""Chooses our own vector kernels for the ops that take most of a model's time on a CPU."""

from __future__ import annotations

from collections.abc import Callable

from oneflow_iree.ir import Graph, Op
from oneflow_iree.ir.types import FLOAT32, INT8, INT32
from oneflow_iree.ops.convolutions import CONVOLUTIONS
from oneflow_iree.toolchain.target import VectorUnit, host_target
from oneflow_iree.transforms.kernels import attention, dense, images

_REWRITES: dict[str, Callable[[Graph, Op, VectorUnit], None]] = {
    **dict.fromkeys(("matmul", "broadcast_matmul", "integer_matmul"), dense.pack_matmul),
    **dict.fromkeys((*CONVOLUTIONS, "integer_conv"), dense.pack_convolution),
    "max_pool_2d": images.max_pool,
    "adaptive_avg_pool2d": images.global_average,
    "layer_normalization": attention.layer_normalization,
    "attention_context": attention.whole_attention,
}


def use_kernels(program: Graph, unit: VectorUnit | None = None) -> None:
    """Give layers with weights, pools, layer norms and attention kernels for this processor."""
    if not (unit := unit or host_target().vector_unit):
        return
    # A rewrite erases the ops that it takes in, but none of these.
    for op in [op for op in program.ops() if op.name in _REWRITES]:
        types = [value.type for value in (*op.operands, op.result)]
        dtypes = [INT8, INT8, INT32] if op.name.startswith("integer_") else [FLOAT32] * len(types)
        is_sized = all(x.has_known_sizes and not x.is_empty for x in types)
        if is_sized and [x.dtype for x in types] == dtypes:
            _REWRITES[op.name](program, op, unit)
