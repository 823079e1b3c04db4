"""The kernel for the gradient of a convolution's weight.

For each tap it is a matmul of `dy` and the pixels that the tap meets, which are read in place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from oneflow_iree.backend.cpu.interleaving import interleaved_input
from oneflow_iree.backend.cpu.padding import padded
from oneflow_iree.backend.cpu.post_ops import PostOps
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.strided_gemm import ROWS_OF_A_BLOCK, Matrix, StridedGemm
from oneflow_iree.backend.cpu.strided_matmul import part_for
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import Tile, best_tile, ceil_div
from oneflow_iree.backend.cpu.window_gradients import is_depthwise_gradient
from oneflow_iree.backend.cpu.windows import window_dims, windows_type
from oneflow_iree.ir import Op, Value, sizes
from oneflow_iree.ir.attributes import POSITIVE_INT, POWER_OF_TWO, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, has_sizes, type_rule
from oneflow_iree.ir.types import FLOAT32, FLOAT64, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.indexing import unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, at_least, product, static
from oneflow_iree.lowering.builder.windows import Window
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

WIDEST_TILE = 512


def _applies(op: Op, _: VectorUnit) -> bool:
    is_plain = op.attributes["data_format"] == "channels_last" and op.result.type.is_static
    return is_plain and min(op.attributes["padding_before"]) >= 0 and not is_depthwise_gradient(op)


def _runs(window: Window, groups: int) -> tuple[list[int], int]:
    """The taps that take a matmul each, and how many more lie side by side in memory."""
    *others, last = window.kernel
    is_joined = groups == 1 and window.dilations[-1] == 1
    return ([*others, 1], last) if is_joined else ([*others, last], 1)


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    (dy, x), groups = op.operands, op.attributes["groups"]
    given = {name: op.attributes[name] for name in (*WINDOW, "groups")}
    if image := interleaved_input(rewriter, op, x):
        x, given["padding_before"] = image, (0, 0)
    taps, joined = _runs(Window.of(given), groups)
    rows, columns = op.result.type.shape[0] // groups, op.result.type.shape[-1] * joined
    lanes = min(unit.lanes, 1 << max(columns - 1, 1).bit_length())
    tile = best_tile(rows, columns, lanes, unit.registers)
    blocks = math.ceil(rows / ROWS_OF_A_BLOCK) * math.ceil(columns / tile.width)
    part = part_for(sizes.product(dy.type.sizes[:-1]), groups * math.prod(taps) * blocks)
    found = rewriter.add("window_products", [dy, x], **given, **asdict(tile), part=part)
    rewriter.replace(in_channels_last(rewriter, found))


def in_channels_last(rewriter: Rewriter, weight: Value) -> Value:
    """This cancels the transpose that follows the op, since a weight is stored channels-first."""
    return rewriter.transpose(weight, [0, *range(2, weight.type.rank), 1])


register(
    Kernel(
        "filter-gradient-kernel",
        "window_products",
        ("conv_filter_grad",),
        _applies,
        _rewrite,
        is_contraction=True,
    )
)

# The result is [filter, channel, *tap]. Unless `part` is 0, so many pixels are summed at a time.
define(
    "window_products",
    "dy x -> filter_diff",
    Trait.OURS | Trait.READS_IN_PLACE,
    **WINDOW,
    groups=POSITIVE_INT,
    rows=POSITIVE_INT,
    vectors=POSITIVE_INT,
    lanes=POWER_OF_TWO,
    part=0,
)


@type_rule("window_products")
def filter_type(dy: TensorType, x: TensorType, *, attributes: Attributes) -> TensorType:
    groups = attributes.get("groups", 1)
    ends = [y.sizes[-1] for y in (dy, x) if y.rank > 2]
    fits = len(ends) == 2 and all(isinstance(size, int) and size % groups == 0 for size in ends)
    expect(fits, f"needs images whose channels fill {groups} groups")
    has_sizes(dy, *windows_type(x, attributes=attributes, filters=dy.shape[-1]).sizes)
    return x.with_shape(dy.shape[-1], x.shape[-1] // groups, *attributes["kernel_size"])


@lowers("window_products")
def window_products(dy: Tensor, x: Tensor, *, groups: int, part: int, context: Context) -> Tensor:
    require_float32(dy, x)
    given, dims, shape = context.attributes, window_dims(x, context), context.result_shape()
    window, (filters, channels, *kernel) = Window.of(given), shape
    if any(window.padding):
        x = padded(x, window.padding, [dim.padding_after for dim in dims], given["lanes"])
    (taps, joined), pixels = _runs(window, groups), product(dy.shape[:-1])
    parts = at_least(ceil_div(pixels, part), 1) if part else 1
    tile = Tile(given["rows"], given["vectors"], given["lanes"])
    if part < 0 or tile.width > WIDEST_TILE:
        raise Error("has a tile or a part that does not suit it")
    gemm = _Gemm(tile, (1, 2, 3, 0), (), (0, 2, 1, 3), 1, part, PostOps(), window, groups)
    stored = [parts, groups, filters // groups, math.prod(taps), channels * joined]
    sums = run_tasks("filter_grad", [dy, x], stored, gemm, product([pixels, *shape]))
    if parts == 1 and 1 in (channels, product(kernel)):
        return reshape(sums, shape)
    sums = reshape(sums, [parts, filters, product(kernel), channels])
    return run_tasks(
        "filter_grad_end", [sums], shape, _Totals(math.gcd(static(channels), tile.lanes))
    )


@dataclass(frozen=True)
class _Pixels(Matrix):
    """Its rows are what one tap meets at each step of the window. The image is padded."""

    steps: Sequence[Size]

    def at(self, row: Size, column: Size) -> Scalar:
        pairs = zip(unravel(as_index(row), self.steps), self.strides, strict=True)
        return sum((index * stride for index, stride in pairs), self.start + column)


@dataclass(frozen=True)
class _Gemm(StridedGemm):
    """The batch is [group, tap]."""

    window: Window
    groups: int
    steps: Sequence[Size] = ()

    def __call__(self, task: Scalar, result: Buffer, *inputs: Buffer) -> None:
        dy, x = inputs
        left = dy.viewed(dy.rows.shape[0], self.groups, 1, dy.shape[-1] // self.groups)
        StridedGemm.__call__(replace(self, steps=dy.shape[:-1]), task, result, left, x)

    def right(self, b: Buffer, batch: Sequence[Scalar]) -> Matrix:
        (group, tap), window, (taps, joined) = batch, self.window, _runs(self.window, self.groups)
        places = [i * step for i, step in zip(unravel(tap, taps), window.dilations, strict=True)]
        channels = b.shape[-1] // self.groups
        start, shape = (
            b.position(0, *places, group * channels),
            [product(self.steps), channels * joined],
        )
        if {*window.kernel, *window.strides} == {1}:
            return Matrix(b.flat, start, shape, [b.shape[-1], 1], is_row_major=True)
        pitches = [product(b.shape[i + 1 :]) * step for i, step in enumerate([1, *window.strides])]
        return _Pixels(b.flat, start, shape, pitches, True, self.steps)


@dataclass(frozen=True)
class _Totals:
    """From [part, filter, tap, channel] to [filter, channel, *tap]. A task is a filter."""

    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0]

    def __call__(self, task: Scalar, result: Buffer, sums: Buffer) -> None:
        (parts, filters, taps, channels), lanes = sums.shape, self.lanes
        by_tap, spilled = result.viewed(filters, channels, taps), Buffer.on_stack([lanes], FLOAT32)
        with for_(0, channels, lanes) as channel, for_(0, taps) as tap:
            total = sums.load(lanes, 0, task, tap, channel)
            if parts != 1:
                (wide,) = fori_loop(
                    [total.to(FLOAT64)],
                    (1, parts, 1),
                    lambda i, y: [y[0] + sums.load(lanes, i, task, tap, channel).to(FLOAT64)],
                )
                total = wide.to(FLOAT32)
            if taps == 1:
                by_tap.store(total, task, channel, 0)
                return
            spilled.store(total, 0)
            for lane in range(lanes):
                by_tap.store(spilled.element(lane), task, channel + lane, tap)
