"""The kernel for `layer_normalization` over the last axis, with a scale and a shift."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import ELEMENTS_PER_TASK, ceil_div, splats, sum_of_lanes
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import FLOAT, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule, unchanged
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.attention import LONGEST_NARROW_SUM
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter


def _applies(op: Op, _: VectorUnit) -> bool:
    x = op.operands[0].type
    count, is_last = x.sizes[-1], op.attributes["axis"] % x.rank == x.rank - 1
    is_short = isinstance(count, int) and count <= LONGEST_NARROW_SUM
    is_affine = [each.type.sizes for each in op.operands[1:]] == [(count,)] * 2
    return is_last and is_short and is_affine


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op, x = rewriter.op, rewriter.op.operands[0].type
    given = {"epsilon": op.attributes["epsilon"], "lanes": math.gcd(x.shape[-1], unit.lanes)}
    rewriter.replace(rewriter.add("row_normalization", op.operands, x, **given))


register(
    Kernel("layer-norm-kernel", "row_normalization", ("layer_normalization",), _applies, _rewrite)
)

define(
    "row_normalization",
    "x gamma beta -> y",
    Trait.OURS | Trait.READS_IN_PLACE,
    epsilon=FLOAT,
    lanes=POWER_OF_TWO,
)
type_rule("row_normalization")(unchanged)


@lowers("row_normalization")
def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: float, lanes: int) -> Tensor:
    require_float32(x, gamma, beta)
    if not x.rank or not gamma.shape == beta.shape == x.shape[-1:] or static(x.shape[-1]) % lanes:
        raise Error(f"needs whole vectors in a row of {x.type}, and a scale and shift of its size")
    kernel = _Microkernel(lanes, epsilon)
    return run_tasks("normalization", [x, gamma, beta], x.shape, kernel)


@dataclass(frozen=True)
class _Microkernel:
    """The arithmetic is that of `layer_normalization`. A row is a whole number of vectors."""

    lanes: int
    epsilon: float

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape[:-1]), rows_per_task(shape))

    def __call__(
        self, task: Scalar, result: Buffer, x: Buffer, gamma: Buffer, beta: Buffer
    ) -> None:
        x, result, share = x.rows, result.rows, rows_per_task(x.shape)
        count, first = static(x.shape[1]), task * share
        with for_(first, minimum(first + share, as_index(x.shape[0]))) as row:
            mean = row_sums(x, row, self.lanes, lambda element: [element], 1)[0] * (1 / count)

            def moments(element: Scalar) -> list[Scalar]:
                deviation = element - mean
                return [deviation, deviation * (1 / count) * deviation]

            total, squares = row_sums(x, row, self.lanes, moments, 2)
            rest = total * (1 / count)
            variance = select(squares < math.inf, maximum(squares - rest * rest, 0), squares)
            factor = 1 / sqrt(variance + self.epsilon)
            with for_(0, count, self.lanes) as column:
                y = (x.load(self.lanes, row, column) - mean - rest) * factor
                scale, shift = (each.load(self.lanes, column) for each in (gamma, beta))
                result.store(y * scale + shift, row, column)


def row_sums(
    x: Buffer, row: Scalar, lanes: int, terms: Callable[[Scalar], list[Scalar]], count: int
) -> list[Scalar]:
    # Several vectors a step, since each addition waits for the one before it.
    vectors = math.gcd(static(x.shape[1]) // lanes, 4)

    def add(column: Scalar, totals: list[Scalar]) -> list[Scalar]:
        loaded = (x.load(lanes, row, column + i * lanes) for i in range(vectors))
        by_sum = zip(*map(terms, loaded), totals, strict=True)
        return [functools.reduce(operator.add, each) for each in by_sum]

    bounds = 0, x.shape[1], vectors * lanes
    return list(map(sum_of_lanes, fori_loop(splats(0, lanes, count), bounds, add)))


def rows_per_task(shape: Sequence[Size]) -> int:
    return math.ceil(ELEMENTS_PER_TASK / static(shape[-1]))
