"""The kernel for an RMS norm over the last axis, with a scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.layer_norm import row_sums, rows_per_task
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import ceil_div
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import FLOAT, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule, unchanged
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.attention import LONGEST_NARROW_SUM
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.fuse_layer_norm import as_rms_norm
from oneflow_iree.transforms.rewrite import Rewriter


def _applies(op: Op, _: VectorUnit) -> bool:
    return as_rms_norm(op) is not None and op.result.type.shape[-1] <= LONGEST_NARROW_SUM


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    found = as_rms_norm(rewriter.op)
    assert found
    x, gamma, epsilon = found
    operands, lanes = (
        [x, rewriter.reshape(gamma, x.type.sizes[-1:])],
        math.gcd(x.type.shape[-1], unit.lanes),
    )
    rewriter.replace(rewriter.add("row_rms_norm", operands, epsilon=epsilon, lanes=lanes))


register(Kernel("rms-norm-kernel", "row_rms_norm", ("mul",), _applies, _rewrite))

define(
    "row_rms_norm",
    "x gamma -> y",
    Trait.OURS | Trait.READS_IN_PLACE,
    epsilon=FLOAT,
    lanes=POWER_OF_TWO,
)
type_rule("row_rms_norm")(unchanged)


@lowers("row_rms_norm")
def rms_norm(x: Tensor, gamma: Tensor, *, epsilon: float, lanes: int) -> Tensor:
    require_float32(x, gamma)
    if not x.rank or gamma.shape != x.shape[-1:] or static(x.shape[-1]) % lanes:
        raise Error(f"needs whole vectors in a row of {x.type}, and a scale of its size")
    return run_tasks("rms_norm", [x, gamma], x.shape, _Microkernel(lanes, epsilon))


@dataclass(frozen=True)
class _Microkernel:
    lanes: int
    epsilon: float

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape[:-1]), rows_per_task(shape))

    def __call__(self, task: Scalar, result: Buffer, x: Buffer, gamma: Buffer) -> None:
        x, result, share, lanes = x.rows, result.rows, rows_per_task(x.shape), self.lanes
        count, first = static(x.shape[1]), task * share
        with for_(first, minimum(first + share, as_index(x.shape[0]))) as row:
            (squares,) = row_sums(x, row, lanes, lambda element: [element * element], 1)
            factor = 1 / sqrt(squares * (1 / count) + self.epsilon)
            with for_(0, count, lanes) as column:
                y = x.load(lanes, row, column) * factor * gamma.load(lanes, column)
                result.store(y, row, column)
