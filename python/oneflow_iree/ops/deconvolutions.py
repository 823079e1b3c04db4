"""Transposed convolutions, and `unfold` and `fold`: images as patches, and patches as images.

A transposed convolution is a matmul that makes a patch of each pixel, and a sum of the patches.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from oneflow_iree.ir.attributes import INTS, POSITIVE_INT, POSITIVE_INTS, Attributes, one_of
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import (
    expect,
    has_rank,
    or_else,
    require,
    same,
    same_dtype,
    same_sizes,
    type_rule,
)
from oneflow_iree.ir.types import BOOL, DType, TensorType
from oneflow_iree.lowering.builder.generic import Loop, cast, generate, loops, transpose
from oneflow_iree.lowering.builder.indexing import clamped
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import SUM, fold
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, require_elements, static
from oneflow_iree.lowering.builder.windows import Layout, Window, WindowDim, window_read
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW, image_sizes
from oneflow_iree.ops.linear_algebra import matmul

DECONVOLUTIONS = ("deconv1d", "deconv2d", "deconv3d")

_WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "strides": POSITIVE_INTS,
    "dilation_rate": POSITIVE_INTS,
    "padding": INTS,
    # OneFlow's kernels read a channels-last tensor as if it were channels-first.
    "data_format": one_of("channels_first"),
}

_LAYOUT = Layout("channels_first")

PatchElement: TypeAlias = Callable[[Scalar, Scalar, list[Scalar], list[Scalar]], Scalar]
"""Reads the patches, given the batch, the channel, the taps and the steps."""

# For channels-last, OneFlow takes the number of filters from the wrong axis of the weight.
define(
    " ".join(DECONVOLUTIONS),
    "in weight -> out",
    **WINDOW,
    output_padding=INTS,
    groups=POSITIVE_INT.defaulting_to(1),
    data_format=one_of("channels_first"),
    ignored="filters",
    implied=lambda given, x, weight: {"filters": weight.shape[1] * given["groups"]},
)


@type_rule(*DECONVOLUTIONS)
def _deconvolution(x: TensorType, weight: TensorType, *, attributes: Attributes) -> TensorType:
    window, groups = Window.of(attributes), attributes["groups"]
    channels, given = image_sizes(x, "channels_first")
    _, taps_of_weight = image_sizes(weight, "channels_first")
    same_dtype(x, weight)
    with or_else(f"has the weight {weight}, which does not fit {x} and its attributes"):
        inputs = weight.sizes[0]
        same_sizes((channels, inputs % groups, *taps_of_weight), (inputs, 0, *window.kernel))
    axes = (given, *window.settings, attributes["output_padding"])
    expect(len(set(map(len, axes))) == 1, f"needs a window for each spatial axis of {x}")
    sizes = [
        (size - 1) * stride + (taps - 1) * dilation + 1 - 2 * pad + extra
        for size, taps, stride, dilation, pad, extra in zip(*axes, strict=False)
    ]
    for size in sizes:
        require(size, ">", 0, "the input is too small for its padding")
    return x.with_shape(x.sizes[0], weight.sizes[1] * groups, *sizes)


@lowers(*DECONVOLUTIONS)
def deconvolution(x: Tensor, weight: Tensor, *, groups: int, context: Context) -> Tensor:
    batch_size, _, sizes = _LAYOUT.split(x.shape)
    inputs, group_filters, kernel = _LAYOUT.split(weight.type.shape)
    require_elements(x, context.result_shape())
    # The window slides over the result, and takes a step for each pixel of `x`.
    axes = zip(
        context.result_shape()[2:], sizes, *Window.of(context.attributes).settings, strict=True
    )
    window = [WindowDim(size, Loop(steps), Loop(taps), *rest) for size, steps, taps, *rest in axes]

    group = [groups] if groups > 1 else []
    pixels = transpose(x, [1, 0, *range(2, x.rank)])
    pixels = reshape(pixels, [*group, inputs // groups, product([batch_size, *sizes])])
    weight = reshape(weight, [*group, inputs // groups, group_filters * math.prod(kernel)])
    filters = groups * group_filters
    patches = matmul(weight, pixels, transpose_a=True)
    patches = reshape(patches, [filters, *kernel, batch_size, *sizes])

    def element(batch: Scalar, channel: Scalar, taps: list[Scalar], steps: list[Scalar]) -> Scalar:
        return patches.gather(channel, *taps, batch, *steps)

    return _overlap_add(element, batch_size, filters, window, x.dtype)


define("unfold", "x -> y", **_WINDOW)
define("fold", "x -> y", **_WINDOW, output_size=POSITIVE_INTS)


@type_rule("unfold fold")
def _patches(
    x: TensorType, *, attributes: Attributes, output_size: Sequence[int] = ()
) -> TensorType:
    window = Window.of(attributes)
    if output_size:
        has_rank(x, 3)
    (channels, sizes), taps = image_sizes(x, "channels_first"), math.prod(window.kernel)
    counts = window.counts(output_size or sizes)
    if not output_size:
        return x.with_shape(x.sizes[0], channels * taps, math.prod(counts))
    with or_else(f"cannot reshape {x} to {math.prod(counts)} patches of {list(window.kernel)}"):
        same(*sizes, math.prod(counts))
        same(channels % taps, 0)
    return x.with_shape(x.sizes[0], channels // taps, *output_size)


@lowers("unfold")
def unfold(x: Tensor, *, context: Context) -> Tensor:
    window = Window.of(context.attributes).over(x.shape[2:])
    (batch, channel, *steps), pixel = window_read(x, _LAYOUT, window, 0)
    taps = [dim.tap for dim in window]
    patches = generate([batch, channel, *taps, *steps], [pixel], lambda element: element)
    count = product(step.size for step in steps)
    return reshape(patches, [*context.result_shape()[:2], count])


@lowers("fold")
def fold_patches(
    x: Tensor, *, output_size: tuple[int, ...], kernel_size: tuple[int, ...], context: Context
) -> Tensor:
    window = Window.of(context.attributes).over(output_size)
    batch_size, channels = x.shape[0], x.shape[1] // math.prod(kernel_size)
    patches = reshape(x, [batch_size, channels, *kernel_size, *(s.step.size for s in window)])

    def element(batch: Scalar, channel: Scalar, taps: list[Scalar], steps: list[Scalar]) -> Scalar:
        return patches.gather(batch, channel, *taps, *steps)

    return _overlap_add(element, batch_size, channels, window, x.dtype)


def _overlap_add(
    element: PatchElement,
    batch_size: Size,
    channels: Size,
    window: Sequence[WindowDim],
    dtype: DType,
) -> Tensor:
    """The image that `window` slides over. Each pixel gathers from the patches that cover it."""
    batch, channel, *pixel = loops(batch_size, channels, *(dim.size for dim in window))
    candidates = loops(*map(_most_overlaps, window))

    def term() -> Scalar:
        taps, steps, covers = [], [], constant(True, BOOL)
        for dim, place, candidate in zip(window, pixel, candidates, strict=True):
            target = place.value + dim.padding
            tap, step = _tap_and_step(dim, target, candidate)
            taps.append(clamped(tap, dim.tap.size))
            steps.append(clamped(step, dim.step.size))
            lands = (steps[-1] * dim.stride + taps[-1] * dim.dilation).equals(target)
            covers &= lands & taps[-1].equals(tap)
        return select(covers, element(batch.value, channel.value, taps, steps), 0)

    sums = fold(SUM, [batch, channel, *pixel], [], term, working_dtype(dtype), reducing=candidates)
    return cast(sums, dtype)


def _most_overlaps(dim: WindowDim) -> int:
    taps = static(dim.tap.size)
    return -(-taps // dim.stride) if dim.dilation == 1 else taps


def _tap_and_step(dim: WindowDim, target: Scalar, candidate: Loop) -> tuple[Scalar, Scalar]:
    """A patch element that may land on `target`. Without dilation, every stride-th tap does."""
    if dim.dilation == 1:
        tap = target % dim.stride + candidate.value * dim.stride
        return tap, target // dim.stride - candidate.value
    return candidate.value, (target - candidate.value * dim.dilation) // dim.stride
