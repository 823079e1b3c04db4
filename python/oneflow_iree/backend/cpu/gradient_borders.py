"""Mends the border of a convolution's input gradient, which was computed from a padded `dy`.

A weight that is not finite gives NaN where its tap meets the padding, but eager leaves such taps
out. So each NaN at the border is summed again, without them.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import lanes_for
from oneflow_iree.ir import Value
from oneflow_iree.ir.attributes import INTS, POSITIVE_INT, POWER_OF_TWO, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, has_sizes, type_rule
from oneflow_iree.ir.types import FLOAT32, FLOAT64, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop, only_if
from oneflow_iree.lowering.builder.indexing import is_index_of, unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, constant, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.builder.windows import Window
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW, convolution_type
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter


def replace_with_mended(rewriter: Rewriter, dx: Value, unit: VectorUnit) -> None:
    """Of a `conv_data_grad`."""
    op, lanes = rewriter.op, lanes_for(dx.type.shape[-1], unit)
    settings = {name: op.attributes[name] for name in (*WINDOW, "groups")}
    dy, weight = op.operands[:2]
    settings["perm"] = tuple(range(weight.type.rank))
    if move := weight.produced_by("transpose"):  # Nothing else would need it computed.
        weight, settings["perm"] = move.operands[0], move.attributes["perm"]
    replace_with_post_ops(rewriter, "mend_border", [dx, dy, weight], **settings, lanes=lanes)


# Transposed by `perm`, the weight is channels-last.
define(
    "mend_border",
    "dx dy weight operands*? -> out",
    Trait.OURS | Trait.READS_IN_PLACE,
    **WINDOW,
    groups=POSITIVE_INT,
    perm=INTS,
    lanes=POWER_OF_TWO,
    **POST_OPS,
)


@type_rule("mend_border")
def _mended(
    dx: TensorType, dy: TensorType, weight: TensorType, *_: object, attributes: Attributes
) -> TensorType:
    perm = attributes["perm"]
    expect(sorted(perm) == [*range(weight.rank)], "needs a permutation of the weight's axes")
    weight = weight.with_shape(*(weight.sizes[axis] for axis in perm))
    settings = {**attributes, "data_format": "channels_last"}
    has_sizes(dy, *convolution_type(dx, weight, attributes=settings).sizes)
    fits = weight.is_static and dx.shape[-1] >= attributes["lanes"]
    expect(fits, "needs a static weight, and a channel for each lane")
    return dx


@lowers("mend_border")
def mend_border(
    dx: Tensor,
    dy: Tensor,
    weight: Tensor,
    operands: list[Tensor],
    *,
    groups: int,
    perm: tuple[int, ...],
    lanes: int,
    context: Context,
) -> Tensor:
    require_float32(dx, dy, weight)
    axes = tuple(zip(*Window.of(context.attributes).settings, strict=True))
    kernel = _Microkernel(axes, groups, perm, lanes, PostOps.of(context, operands, dx.shape))
    return run_tasks("mend_border", [dx, dy, weight, *operands], dx.shape, kernel)


@dataclass(frozen=True)
class _Microkernel:
    """A task is a line of the result."""

    axes: tuple[tuple[int, ...], ...]
    """The taps, the stride, the dilation and the padding of each."""
    groups: int
    perm: tuple[int, ...]
    lanes: int
    post_ops: PostOps

    def tasks(self, shape: Sequence[Size]) -> Size:
        return product(shape[:-2])

    def __call__(
        self, task: Scalar, result: Buffer, dx: Buffer, dy: Buffer, weight: Buffer, *others: Buffer
    ) -> None:
        (*lines, width, channels), lanes = result.shape, self.lanes
        image, *line = unravel(task, lines)
        vector, operands = Buffer.on_stack([lanes], FLOAT32), [x.rows for x in others]
        with for_(0, width) as column:
            place, pixel = [*line, column], task * width + column
            is_border = self._is_border(place, dy)
            with for_(0, channels, lanes) as unclamped:
                first = minimum(unclamped, static(channels) - lanes)
                vector.store(dx.rows.load(lanes, pixel, first), 0)
                with (
                    only_if(is_border),
                    for_(0, lanes) as lane,
                    only_if(vector.element(lane).is_nan()),
                ):
                    vector.store(self._sum(dy, weight, image, place, first + lane), lane)
                self.post_ops.store(vector.load(lanes, 0), result.rows, operands, pixel, first)

    def _is_border(self, place: Sequence[Scalar], dy: Buffer) -> Scalar:
        axes = zip(place, dy.shape[1:-1], self.axes, strict=True)
        misses = (
            (at + padding < (taps - 1) * dilation) | (at + padding >= steps * stride)
            for at, steps, (taps, stride, dilation, padding) in axes
        )
        return functools.reduce(operator.or_, misses)

    def _sum(
        self, dy: Buffer, weight: Buffer, image: Scalar, place: Sequence[Scalar], channel: Scalar
    ) -> Scalar:
        filters, *kernel, of_group = (static(weight.shape[axis]) for axis in self.perm)
        count = filters // self.groups
        first = channel // of_group * count

        def add_tap(tap: Scalar, totals: list[Scalar]) -> list[Scalar]:
            taps, steps = unravel(tap, kernel), []
            is_needed = ~totals[0].is_nan()  # So a gradient that is all NaN takes little time.
            for at, index, size, axis in zip(place, taps, dy.shape[1:-1], self.axes, strict=True):
                _, stride, dilation, padding = axis
                start = at + padding - index * dilation
                is_needed &= is_index_of(start, size * stride) & (start % stride).equals(0)
                steps.append(start // stride)

            def add_filter(index: Scalar, sums: list[Scalar]) -> list[Scalar]:
                at = dict(zip(self.perm, (index, *taps, channel % of_group), strict=True))
                factor = weight.element(*(at[axis] for axis in sorted(at)))
                return [sums[0] + (dy.element(image, *steps, index) * factor).to(FLOAT64)]

            stop = first + select(is_needed, as_index(count), as_index(0))
            return fori_loop(totals, (first, stop, 1), add_filter)

        (total,) = fori_loop([constant(0, FLOAT64)], (0, math.prod(kernel), 1), add_tap)
        return total.to(FLOAT32)
