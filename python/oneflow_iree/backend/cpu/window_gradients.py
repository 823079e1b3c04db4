"""The kernels for the gradients of depthwise convolutions and of max pools.

A vector is some channels of one pixel. A pixel of the input gathers from the windows that cover it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import ceil_div, lanes_for, multiply_add, splats
from oneflow_iree.backend.cpu.windows import windows_type
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import POWER_OF_TWO, SIZES, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, has_sizes, type_rule
from oneflow_iree.ir.types import INT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.indexing import is_index_of, unravel
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_SUM, sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, at_least, product, static
from oneflow_iree.lowering.builder.windows import Window
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_MOST_VECTORS = 4
_MOST_SUMS = 12
_WIDEST_WINDOW = 13
_PIXELS_OF_A_PART = 256

Vectors: TypeAlias = list[Scalar]


def _suits_window(op: Op) -> bool:
    x, window = op.operands[0].type, Window.of(op.attributes)
    if op.attributes["data_format"] != "channels_last" or x.rank != 4:
        return False
    is_short = math.prod(window.kernel) <= LONGEST_PLAIN_SUM and window.kernel[1] <= _WIDEST_WINDOW
    is_plain = all(1 in pair for pair in zip(window.strides, window.dilations, strict=True))
    return is_short and is_plain and min(window.padding) >= 0 and isinstance(x.sizes[3], int)


def is_depthwise_gradient(op: Op) -> bool:
    """Whether these kernels take a `conv_data_grad` or a `conv_filter_grad`."""
    dy, x = op.operands[0].type, op.operands[-1].type
    return _suits_window(op) and 1 < op.attributes["groups"] == dy.sizes[3] == x.sizes[3]


def _settings(op: Op, unit: VectorUnit) -> dict[str, Any]:
    window = dict(zip(WINDOW, Window.of(op.attributes).settings, strict=True))
    return window | {"lanes": lanes_for(op.operands[0].type.shape[3], unit)}


def _use_data_gradient(rewriter: Rewriter, unit: VectorUnit) -> None:
    dy, weight, x = rewriter.op.operands
    sizes = (x.type.sizes[3], *rewriter.op.attributes["kernel_size"])
    by_tap = rewriter.transpose(rewriter.reshape(weight, sizes), [1, 2, 0])
    given = _settings(rewriter.op, unit) | {"shape": x.type.sizes}
    replace_with_post_ops(rewriter, "depthwise_data_grad", [dy, by_tap], **given)


def _use_filter_gradient(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    by_tap = rewriter.add("depthwise_filter_grad", op.operands, **_settings(op, unit))
    rewriter.replace(rewriter.reshape(rewriter.transpose(by_tap, [2, 0, 1]), op.result.type.sizes))


def _suits_max_pool(op: Op, _: VectorUnit) -> bool:
    """The kernel finds the indices again, so they must be those of its input."""
    x, indices, _dy = op.operands
    pool = indices.produced_by("max_pool_2d")
    is_own = pool is not None and pool.operands == [x] and pool.attributes == op.attributes
    return is_own and _suits_window(op)


def _use_max_pool(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    given = _settings(op, unit) | {"ceil_mode": op.attributes["ceil_mode"]}
    replace_with_post_ops(rewriter, "window_maximum_grad", op.operands[::2], **given)


for _name, _use in (("data", _use_data_gradient), ("filter", _use_filter_gradient)):
    register(
        Kernel(
            f"depthwise-{_name}-gradient-kernel",
            f"depthwise_{_name}_grad",
            (f"conv_{_name}_grad",),
            lambda op, _: is_depthwise_gradient(op),
            _use,
            is_contraction=True,
        )
    )
register(
    Kernel(
        "max-pool-gradient-kernel",
        "window_maximum_grad",
        ("max_pool_2d_grad",),
        _suits_max_pool,
        _use_max_pool,
    )
)

# A weight, and its gradient, are [height, width, channel].
_TRAITS = Trait.OURS | Trait.READS_IN_PLACE
_SETTINGS: dict[str, Any] = {**WINDOW, "lanes": POWER_OF_TWO}
define(
    "depthwise_data_grad",
    "dy weight operands*? -> dx",
    _TRAITS,
    **_SETTINGS,
    shape=SIZES,
    **POST_OPS,
)
define("depthwise_filter_grad", "dy x -> filter_diff", _TRAITS, **_SETTINGS)
define(
    "window_maximum_grad",
    "x dy operands*? -> dx",
    _TRAITS,
    **_SETTINGS,
    ceil_mode=False,
    **POST_OPS,
)


@type_rule("window_maximum_grad")
def _input_type(x: TensorType, dy: TensorType, *_: object, attributes: Attributes) -> TensorType:
    window, lanes = Window.of(attributes), attributes["lanes"]
    expect(
        x.rank == 4 and x.shape[3] >= lanes, f"needs images of {lanes} channels or more, not {x}"
    )
    has_sizes(dy, *windows_type(x, attributes=attributes).sizes)
    is_plain = all(1 in pair for pair in zip(window.strides, window.dilations, strict=True))
    expect(is_plain, "takes a stride or a dilation along an axis, but not both")
    return x


@type_rule("depthwise_data_grad")
def _data_type(
    dy: TensorType, weight: TensorType, *_: object, shape: Sequence[Extent], attributes: Attributes
) -> TensorType:
    x = _input_type(dy.with_shape(*shape), dy, attributes=attributes)
    has_sizes(weight, *attributes["kernel_size"], x.sizes[3])
    return x


@type_rule("depthwise_filter_grad")
def _filter_type(dy: TensorType, x: TensorType, *, attributes: Attributes) -> TensorType:
    channels = _input_type(x, dy, attributes=attributes).sizes[3]
    return x.with_shape(*attributes["kernel_size"], channels)


@lowers("depthwise_data_grad")
def data_gradient(
    dy: Tensor, weight: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    require_float32(dy, weight)
    shape, window = context.result_shape(), Window.of(context.attributes)
    post_ops = PostOps.of(context, operands, shape)
    kernel = _Spread(window, context.attributes["lanes"], post_ops, is_pool=False)
    products = product([*dy.shape, *window.kernel])
    return run_tasks("depthwise_data_grad", [dy, weight, *operands], shape, kernel, products)


@lowers("window_maximum_grad")
def max_pool_gradient(
    x: Tensor, dy: Tensor, operands: list[Tensor], *, lanes: int, context: Context
) -> Tensor:
    require_float32(x, dy)
    window = Window.of(context.attributes)
    taps = run_tasks("window_argmax", [x], dy.shape, _Argmax(window, lanes), dtype=INT32)
    kernel = _Spread(window, lanes, PostOps.of(context, operands, x.shape), is_pool=True)
    return run_tasks("window_maximum_grad", [dy, taps, *operands], x.shape, kernel)


@lowers("depthwise_filter_grad")
def filter_gradient(dy: Tensor, x: Tensor, *, lanes: int, context: Context) -> Tensor:
    require_float32(dy, x)
    window = Window.of(context.attributes)
    parts = at_least(ceil_div(product(dy.shape[:3]), _PIXELS_OF_A_PART), 1)
    shape, products = [parts, *context.result_shape()], product([*dy.shape, *window.kernel])
    sums = run_tasks("depthwise_filter_grad", [dy, x], shape, _Filter(window, lanes), products)
    return sum_over(sums, [0])


def _vectors_of(channels: Size, lanes: int, most: int) -> tuple[int, Callable[[Scalar], Vectors]]:
    """How many channels to take at a time, and the start of each vector, given the first."""
    count, last = math.ceil(static(channels) / lanes), static(channels) - lanes
    width = lanes * min(range(most, most // 2, -1), key=lambda n: -count % n if count > n else 0)
    width = min(width, count * lanes)
    if last + lanes >= width:  # The whole block moves back, so its vectors stay neighbours.
        return width, lambda at: [
            minimum(at, last + lanes - width) + i for i in range(0, width, lanes)
        ]
    return width, lambda at: [minimum(at + i, last) for i in range(0, width, lanes)]


@dataclass(frozen=True)
class _Lines:
    """A task is a line of the result."""

    window: Window
    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * shape[1]


@dataclass(frozen=True)
class _Argmax(_Lines):
    """Each window's first largest tap or last NaN, counted in row-major order."""

    def __call__(self, task: Scalar, result: Buffer, x: Buffer) -> None:
        (image, line), lanes = unravel(task, result.shape[:2]), self.lanes
        width, starts_of = _vectors_of(x.shape[3], lanes, _MOST_VECTORS)
        with for_(0, result.shape[2]) as column, for_(0, x.shape[3], width) as first:
            starts, count = starts_of(first), width // lanes
            (top, lines), (left, columns) = self._taps(0, line, x), self._taps(1, column, x)

            def number(i: Size, j: Size) -> Scalar:
                return as_index(i * self.window.kernel[1] + j).to(INT32).repeated(lanes)

            def compare(i: Scalar, j: Scalar, found: Vectors) -> Vectors:
                down, across = self.window.dilations
                for index, start in enumerate(starts):
                    value = x.load(lanes, image, top + i * down, left + j * across, start)
                    wins = (value > found[index]) | value.is_nan()
                    found[index] = select(wins, value, found[index])
                    found[count + index] = select(wins, number(i, j), found[count + index])
                return found

            found = fori_loop(
                [*splats(-math.inf, lanes, count), *[number(lines[0], columns[0])] * count],
                lines,
                lambda i, outer: fori_loop(outer, columns, lambda j, inner: compare(i, j, inner)),
            )
            for start, tap in zip(starts, found[count:], strict=True):
                result.store(tap, image, line, column, start)

    def _taps(self, axis: int, step: Scalar, x: Buffer) -> tuple[Scalar, tuple[Size, Size, Size]]:
        """Where the window starts, and the range of its taps that are inside `x`."""
        taps, stride, dilation, padding = (each[axis] for each in self.window.settings)
        start = step * stride - padding
        stop = minimum(ceil_div(maximum(x.shape[axis + 1] - start, 0), dilation), taps)
        return start, (ceil_div(maximum(-start, 0), dilation), stop, 1)


_Cover: TypeAlias = tuple[tuple[Size, Size, Size], Callable[[Scalar], tuple[Scalar, Scalar]]]
"""A range, and the step and the tap for each number of it."""


@dataclass(frozen=True)
class _Spread(_Lines):
    """Its second input is a weight, or a pool's `_Argmax`."""

    post_ops: PostOps
    is_pool: bool

    def __call__(
        self, task: Scalar, result: Buffer, dy: Buffer, second: Buffer, *operands: Buffer
    ) -> None:
        (image, line), lanes = unravel(task, result.shape[:2]), self.lanes
        width, starts_of = _vectors_of(dy.shape[3], lanes, _MOST_VECTORS)
        lines, at_line = self._covering(0, line, dy)
        with for_(0, result.shape[2]) as column, for_(0, dy.shape[3], width) as first:
            starts, (columns, at_column) = starts_of(first), self._covering(1, column, dy)

            def add(i: Scalar, j: Scalar, sums: Vectors) -> Vectors:
                (down, row), (across, tap) = at_line(i), at_column(j)
                for index, start in enumerate(starts):
                    g = dy.load(lanes, image, down, across, start)
                    if self.is_pool:
                        winner = second.load(lanes, image, down, across, start)
                        own = (row * self.window.kernel[1] + tap).to(INT32)
                        sums[index] += select(winner.equals(own), g, 0)
                    else:
                        factor = second.load(lanes, row, tap, start)
                        sums[index] = multiply_add(g, factor, sums[index])
                return sums

            sums = fori_loop(
                splats(0, lanes, len(starts)),
                lines,
                lambda i, outer: fori_loop(outer, columns, lambda j, inner: add(i, j, inner)),
            )
            pixel, others = task * result.shape[2] + column, [x.rows for x in operands]
            for start, total in zip(starts, sums, strict=True):
                self.post_ops.store(total, result.rows, others, pixel, start)

    def _covering(self, axis: int, position: Scalar, dy: Buffer) -> _Cover:
        taps, stride, dilation, padding = (each[axis] for each in self.window.settings)
        target, steps = position + padding, as_index(dy.shape[axis + 1])
        if dilation == 1:
            first = ceil_div(maximum(target - (taps - 1), 0), stride)
            bounds = first, minimum(target // stride + 1, steps), 1
            return bounds, lambda step: (step, target - step * stride)
        first = ceil_div(maximum(target - steps + 1, 0), dilation)
        bounds = first, minimum(target // dilation + 1, taps), 1
        return bounds, lambda tap: (target - tap * dilation, tap)


@dataclass(frozen=True)
class _Filter:
    """A task sums over a part of the pixels, for one line of the window."""

    window: Window
    lanes: int

    def tasks(self, shape: Sequence[Size]) -> Size:
        return shape[0] * shape[1]

    def __call__(self, task: Scalar, result: Buffer, dy: Buffer, x: Buffer) -> None:
        (part, row), lanes = unravel(task, result.shape[:2]), self.lanes
        (_, taps), strides, dilations, padding = self.window.settings
        most = max(min(_MOST_SUMS // taps, _MOST_VECTORS), 1)
        width, starts_of = _vectors_of(x.shape[3], lanes, most)
        first_pixel = part * _PIXELS_OF_A_PART
        stop = minimum(first_pixel + _PIXELS_OF_A_PART, as_index(product(dy.shape[:3])))
        with for_(0, x.shape[3], width) as first:
            starts = starts_of(first)

            def add(pixel: Scalar, sums: Vectors) -> Vectors:
                image, line, column = unravel(pixel, dy.shape[:3])
                down = line * strides[0] + row * dilations[0] - padding[0]
                factors, added = [dy.rows.load(lanes, pixel, at) for at in starts], list[Scalar]()
                for tap in range(taps):
                    across = column * strides[1] + (tap * dilations[1] - padding[1])
                    is_inside = is_index_of(down, x.shape[1]) & is_index_of(across, x.shape[2])
                    # A tap in the padding adds nothing, unless `dy` is not finite.
                    inside = x.first_lanes(select(is_inside, as_index(lanes), 0), lanes)
                    for at, factor in zip(starts, factors, strict=True):
                        value = inside.load(lanes, image, down, across, at)
                        added.append(multiply_add(value, factor, sums[len(added)]))
                return added

            sums = fori_loop(splats(0, lanes, taps * len(starts)), (first_pixel, stop, 1), add)
            for index, total in enumerate(sums):
                result.store(total, part, row, index // len(starts), starts[index % len(starts)])
