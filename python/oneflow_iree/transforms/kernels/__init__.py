"""Chooses our own vector kernels for the ops that take most of a model's time on a CPU."""

from __future__ import annotations

from collections.abc import Callable

from oneflow_iree.ir import Graph, Op
from oneflow_iree.ir.types import FLOAT32, INT8, INT32
from oneflow_iree.ops.convolutions import CONVOLUTIONS
from oneflow_iree.toolchain.target import VectorUnit, host_target
from oneflow_iree.transforms.kernels import attention, dense, images
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, Rule, apply_rules

_REWRITES: dict[str, Callable[[Rewriter, Op, VectorUnit], None]] = {
    **dict.fromkeys(("matmul", "broadcast_matmul", "integer_matmul"), dense.pack_matmul),
    **dict.fromkeys((*CONVOLUTIONS, "integer_conv"), dense.pack_convolution),
    "max_pool_2d": images.max_pool,
    "adaptive_avg_pool2d": images.global_average,
    "layer_normalization": attention.layer_normalization,
    "attention_context": attention.whole_attention,
}


PASS = Pass(
    "use-kernels",
    "Give layers with weights, pools, layer norms and attention kernels for this processor.",
    (Stage.CPU, 20),
)


@PASS.rule(*_REWRITES)
def _for_target(rewriter: Rewriter) -> None:
    if unit := (rewriter.target or host_target()).vector_unit:
        _use_kernel(rewriter, unit)


def use_kernels(program: Graph, unit: VectorUnit) -> None:
    apply_rules(program, [Rule(lambda rewriter: _use_kernel(rewriter, unit), tuple(_REWRITES))])


def _use_kernel(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    types = [value.type for value in (*op.operands, op.result)]
    dtypes = [INT8, INT8, INT32] if op.name.startswith("integer_") else [FLOAT32] * len(types)
    is_sized = all(x.has_known_sizes and not x.is_empty for x in types)
    if is_sized and [x.dtype for x in types] == dtypes:
        _REWRITES[op.name](rewriter, op, unit)
