"""Pooling over sliding windows or to a given size, and unpooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oneflow_iree.ir.attributes import DATA_FORMAT, INTS, POSITIVE_INTS, SIZES, Attributes, one_of
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import ceil_div, expect, or_else, require, same_sizes, type_rule
from oneflow_iree.ir.types import FLOAT32, INT64, TensorType
from oneflow_iree.lowering.builder.functions import exact
from oneflow_iree.lowering.builder.generic import Loop, Read, elementwise, generate, loops
from oneflow_iree.lowering.builder.indexing import scatter_along
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import SUM, Fold, fold, is_within, mean_over
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    lowest_value,
    maximum,
    minimum,
    select,
    working_dtype,
)
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    at_least,
    full,
    product,
    require_positive,
    size_as,
    static,
)
from oneflow_iree.lowering.builder.windows import (
    Layout,
    Window,
    WindowDim,
    taps_within,
    window_maxima,
    window_means,
    with_places_of,
)
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import image_sizes, image_type
from oneflow_iree.support.errors import Error

MAX_POOLS = ("max_pool_1d", "max_pool_2d", "max_pool_3d")
AVERAGE_POOLS = ("avg_pool_1d", "avg_pool_2d", "avg_pool_3d")
ADAPTIVE_AVERAGE_POOLS = ("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")
ADAPTIVE_MAX_POOLS = ("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d")
MAX_UNPOOLS = ("max_unpool_1d", "max_unpool_2d", "max_unpool_3d")

POOL_WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "stride": POSITIVE_INTS,
    "padding": INTS,
    "ceil_mode": False,
    "data_format": DATA_FORMAT,
}

_TF_WINDOW = ("pool_size", "strides", "padding_before", "padding_after")
_EXACT_IN_FLOAT32 = 2**24

define(
    " ".join(MAX_POOLS),
    "x -> y indice",
    **POOL_WINDOW,
    dilation=POSITIVE_INTS,
    ignored="return_indices",
)
AVERAGE_POOL: dict[str, Any] = {**POOL_WINDOW, "count_include_pad": False, "divisor_override": 0}
define(" ".join(AVERAGE_POOLS), "x -> y", **AVERAGE_POOL)


@type_rule(*MAX_POOLS, *AVERAGE_POOLS)
def pool_type(x: TensorType, *, data_format: str, attributes: Attributes) -> list[TensorType]:
    counts = Window.of(attributes).counts(image_sizes(x, data_format)[1])
    pooled = image_type(x, data_format, counts)
    return [pooled, pooled.with_dtype(INT64)]


@lowers(*MAX_POOLS)
def max_pool(x: Tensor, *, data_format: str, context: Context) -> tuple[Tensor, Tensor | None]:
    layout = Layout(data_format)
    window = Window.of(context.attributes).over(layout.split(x.shape)[2])
    return window_maxima(x, layout, window, with_places=context.is_used[1])


@lowers(*AVERAGE_POOLS)
def average_pool(x: Tensor, *, data_format: str, context: Context) -> Tensor:
    layout = Layout(data_format)
    window = Window.of(context.attributes).over(layout.split(x.shape)[2])
    return window_means(x, layout, window, lambda: divisor_of(window, context.attributes))


def divisor_of(window: Sequence[WindowDim], attributes: Attributes) -> Size:
    """Of an average pool's current window."""

    def counted(dim: WindowDim) -> Size:
        margin = dim.padding if attributes["count_include_pad"] else 0
        is_always_whole = not attributes["ceil_mode"] and margin == dim.padding
        return dim.tap.size if is_always_whole else taps_within(dim, margin)

    return attributes["divisor_override"] or product(map(counted, window))


TF_POOL: dict[str, Any] = {
    "pool_size": POSITIVE_INTS,
    "strides": POSITIVE_INTS,
    "padding": one_of("customized", "valid", "same_upper", "same_lower"),
    "padding_before": (0, 0),
    "padding_after": (0, 0),
    "ceil_mode": False,
    "data_format": DATA_FORMAT,
}
define("tf_avg_pool_2d tf_max_pool_2d", "x -> y", **TF_POOL)


@type_rule("tf_avg_pool_2d tf_max_pool_2d")
def tf_pool_type(
    x: TensorType, *, padding: str, ceil_mode: bool, attributes: Attributes
) -> TensorType:
    data_format = attributes["data_format"]
    counts = []
    axes = (image_sizes(x, data_format)[1], *(attributes[name] for name in _TF_WINDOW))
    if x.dtype.kind != "f" or len(set(map(len, axes))) > 1:
        raise Error(f"needs floats, and a window for each spatial axis, but has {x}")
    for size, taps, stride, before, after in zip(*axes, strict=True):
        if padding.startswith("same"):
            counts.append(ceil_div(size, stride))
            continue
        spare = size - taps + (before + after + (stride - 1) * ceil_mode) * (padding != "valid")
        require(spare, ">=", 0, "the input is too small for its window")
        counts.append(spare // stride + 1)
    return image_type(x, data_format, counts)


@lowers("tf_avg_pool_2d")
def tf_average_pool(x: Tensor, *, context: Context) -> Tensor:
    layout, window = tf_window(x, context.result_shape(), context.attributes)
    return window_means(x, layout, window, lambda: product(taps_within(s, 0) for s in window))


@lowers("tf_max_pool_2d")
def tf_max_pool(x: Tensor, *, context: Context) -> Tensor:
    largest, _ = window_maxima(
        x, *tf_window(x, context.result_shape(), context.attributes), with_places=False
    )
    # OneFlow starts from the lowest finite number.
    return elementwise(lambda element: maximum(element, float(np.finfo(x.dtype).min)), largest)


def tf_window(
    x: Tensor, pooled: Sequence[Size], attributes: Attributes
) -> tuple[Layout, list[WindowDim]]:
    """Unlike in the other pools, a window may lie wholly in the padding."""
    layout, padding = Layout(attributes["data_format"]), attributes["padding"]
    sizes = [static(size) for size in layout.split(x.shape)[2]]
    counts = map(static, layout.split(pooled)[2])
    axes = zip(sizes, counts, *(attributes[name] for name in _TF_WINDOW), strict=True)
    window = []
    for size, count, taps, stride, given, _ in axes:
        needed = max((count - 1) * stride + taps - size, 0)
        before = {
            "customized": given,
            "valid": 0,
            "same_upper": needed // 2,
            "same_lower": needed - needed // 2,
        }
        window.append(WindowDim(size, Loop(count), Loop(taps), stride, 1, before[padding]))
    return layout, window


define(
    " ".join(MAX_UNPOOLS),
    "x indices:int -> y",
    kernel_size=POSITIVE_INTS,
    stride=POSITIVE_INTS,
    padding=INTS,
    has_output_size=False,
    output_size=(),
)


@type_rule(*MAX_UNPOOLS)
def _unpool(x: TensorType, indices: TensorType, *, attributes: Attributes) -> TensorType:
    window, output_size = Window.of(attributes), attributes["output_size"]
    axes = (image_sizes(x, "channels_first")[1], window.kernel, window.strides, window.padding)
    problem = f"needs a window for each spatial axis of {x}, and indices of its shape"
    with or_else(problem):
        expect(len(set(map(len, axes))) == 1, problem)
        same_sizes(x.sizes, indices.sizes)
    if attributes["has_output_size"]:
        if len(output_size) != x.rank or output_size[1] != x.sizes[1] or min(output_size) < 0:
            raise Error(f"needs an output size that starts with the batch and channels of {x}")
        return x.with_shape(*output_size)
    sizes = [
        (size - 1) * step - 2 * pad + taps for size, taps, step, pad in zip(*axes, strict=True)
    ]
    for size in sizes:
        require(size, ">=", 0, "the input is too small for its padding")
    return x.with_shape(*x.sizes[:2], *sizes)


@lowers(*MAX_UNPOOLS)
def max_unpool(x: Tensor, indices: Tensor, *, context: Context) -> Tensor:
    (batch_size, channels, *counts), sizes = x.shape, context.result_shape()[2:]
    planes = full([batch_size, channels, product(sizes)], 0, x.dtype)
    flat_shape = [batch_size, channels, product(counts)]
    planes = scatter_along(planes, 2, reshape(indices, flat_shape), reshape(x, flat_shape))
    return reshape(planes, [batch_size, channels, *sizes])


class Bins:
    """An axis of `size` cut into `count` bins: `step` picks a bin and `tap` an element of it."""

    def __init__(self, size: Size, count: Size) -> None:
        self.size, self.count = size, count
        self.is_exact = is_within(size * count, _EXACT_IN_FLOAT32)
        self.is_even = self.is_exact and static(size) % static(count) == 0
        overhang = 0 if self.is_even else 2 if self.is_exact else 3
        self.step, self.tap = loops(count, size // at_least(count, 1) + overhang)

    def bounds(self) -> tuple[Scalar, Scalar]:
        first, last = self.step.value * self.size, (self.step.value + 1) * self.size
        if self.is_exact:
            return first // self.count, (last + (self.count - 1)) // self.count
        # OneFlow divides in float32, which moves some bounds of a long axis.
        begin = exact("floor", first.to(FLOAT32) / size_as(self.count, FLOAT32)).as_index()
        end = exact("ceil", last.to(FLOAT32) / size_as(self.count, FLOAT32)).as_index()
        return begin, minimum(end, self.size)

    def length(self) -> Scalar:
        begin, end = self.bounds()
        return end - begin

    def position(self) -> Scalar:
        """Taps past the end of a bin repeat its last element."""
        begin, end = self.bounds()
        return minimum(begin + self.tap.value, end - 1)


# `data_format` is ours: OneFlow's adaptive pools are always channels-first.
define(" ".join(ADAPTIVE_AVERAGE_POOLS), "x -> y", output_size=SIZES, data_format=DATA_FORMAT)
define(" ".join(ADAPTIVE_MAX_POOLS), "x -> y index", output_size=SIZES, data_format=DATA_FORMAT)


@type_rule(*ADAPTIVE_AVERAGE_POOLS, *ADAPTIVE_MAX_POOLS)
def adaptive_pool_type(
    x: TensorType, *, output_size: Sequence[Extent], data_format: str
) -> list[TensorType]:
    rank = len(image_sizes(x, data_format)[1])
    sizes = [*output_size] * rank if len(output_size) == 1 else output_size
    if len(sizes) != rank or any(isinstance(size, int) and size < 0 for size in sizes):
        raise Error(f"needs a positive output size for each spatial axis of {x}")
    pooled = image_type(x, data_format, sizes)
    return [pooled, pooled.with_dtype(INT64)]


@lowers(*ADAPTIVE_AVERAGE_POOLS)
def adaptive_average_pool(x: Tensor, *, output_size: tuple[Size, ...], data_format: str) -> Tensor:
    layout = Layout(data_format)
    over, axes = bins_of(x, layout, output_size)
    taps = [bins.tap for bins in axes]
    if set(output_size) == {1}:
        return mean_over(x, layout.split(range(x.rank))[2], keepdims=True)
    if window := _as_window(axes):
        return window_means(x, layout, window, lambda: product(tap.size for tap in taps))

    def term() -> Scalar:
        element, _ = _current_element(x, layout, over, axes)
        for bins in axes:
            element = select(bins.tap.value < bins.length(), element, 0)
        return element

    def mean(total: Scalar) -> Scalar:
        return total / size_as(product(bins.length() for bins in axes), total.dtype)

    sums = fold(SUM, over, [], term, working_dtype(x.dtype), reducing=taps)
    return generate(over, [Read(sums, *over)], mean, x.dtype)


@lowers(*ADAPTIVE_MAX_POOLS)
def adaptive_max_pool(
    x: Tensor, *, output_size: tuple[Size, ...], data_format: str, context: Context
) -> tuple[Tensor, Tensor | None]:
    layout = Layout(data_format)
    over, axes = bins_of(x, layout, output_size)
    if window := _as_window(axes):
        return window_maxima(x, layout, window, with_places=context.is_used[1])

    def candidate() -> tuple[Scalar, list[Scalar]]:
        return _current_element(x, layout, over, axes)

    taps = [bins.tap for bins in axes]
    highest = Fold(lowest_value(x.dtype), maximum)
    largest = fold(highest, over, [], lambda: candidate()[0], x.dtype, reducing=taps)
    if not context.is_used[1]:
        return largest, None
    return with_places_of(largest, x, layout, over, [], candidate, taps)


def bins_of(
    x: Tensor, layout: Layout, output_size: tuple[Size, ...]
) -> tuple[list[Loop], list[Bins]]:
    """The loops over the result, and the bins of each spatial axis."""
    batch_size, channels, sizes = layout.split(x.shape)
    counts = output_size * len(sizes) if len(output_size) == 1 else output_size
    if 0 in sizes:
        raise Error(f"needs elements on each spatial axis of {x.type}")
    require_positive(sizes, [batch_size, channels, *counts], "it pools along that axis")
    axes = [Bins(size, count) for size, count in zip(sizes, counts, strict=True)]
    return layout.join(loops(batch_size), loops(channels), [bins.step for bins in axes]), axes


def _as_window(axes: Sequence[Bins]) -> list[WindowDim] | None:
    """Bins of one length are a plain window, which needs no gather."""
    window = [
        WindowDim(bins.size, bins.step, bins.tap, static(bins.tap.size), 1, 0)
        for bins in axes
        if bins.is_even
    ]
    return window if len(window) == len(axes) else None


def _current_element(
    x: Tensor, layout: Layout, over: Sequence[Loop], axes: Sequence[Bins]
) -> tuple[Scalar, list[Scalar]]:
    batch, channel, _ = layout.split(over)
    positions = [bins.position() for bins in axes]
    return x.gather(*layout.join([batch.value], [channel.value], positions)), positions
