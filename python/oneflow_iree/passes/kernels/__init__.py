"""Chooses our own vector kernels for the ops that take most of a model's time on a CPU."""

from __future__ import annotations

from collections.abc import Callable

from oneflow_iree.dialect import Op, Program
from oneflow_iree.dialect.ops.convolutions import CONVOLUTIONS
from oneflow_iree.passes.kernels import attention, dense, images
from oneflow_iree.target import VectorUnit, host_target
from oneflow_iree.tensor_types import FLOAT32

_REWRITES: dict[str, Callable[[Program, Op, VectorUnit], None]] = {
    **dict.fromkeys(("matmul", "broadcast_matmul"), dense.pack_matmul),
    **dict.fromkeys(CONVOLUTIONS, dense.pack_convolution),
    "max_pool_2d": images.max_pool,
    "adaptive_avg_pool2d": images.global_average,
    "layer_normalization": attention.layer_normalization,
    "attention_context": attention.whole_attention,
}


def use_kernels(program: Program, unit: VectorUnit | None = None) -> None:
    """Give layers with weights, pools, layer norms and attention kernels for this processor."""
    if not (unit := unit or host_target().vector_unit):
        return
    # A rewrite erases the ops that it takes in, but none of these.
    for op in [op for op in program.ops() if op.name in _REWRITES]:
        types = [value.type for value in (*op.operands, op.result)]
        if all(x.dtype == FLOAT32 and x.has_known_sizes and not x.is_empty for x in types):
            _REWRITES[op.name](program, op, unit)
