"""Transposed convolutions, and `unfold` and `fold`: images as patches, and patches as images.

A transposed convolution is a matmul that makes a patch of each pixel, and a sum of the patches.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply
from oneflow_iree.ir.attributes import INTS, POSITIVE_INT, POSITIVE_INTS, SIZES, Attributes, one_of
from oneflow_iree.ir.sizes import Extent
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
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.generic import Loop, generate, transpose
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, require_elements
from oneflow_iree.lowering.builder.windows import (
    CHANNELS_FIRST,
    Window,
    WindowDim,
    overlap_add,
    window_read,
)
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
    shape = context.result_shape()
    require_elements(x, shape)
    return transposed_convolution(x, weight, groups, Window.of(context.attributes), shape[2:])


def transposed_convolution(
    x: Tensor, weight: Tensor, groups: int, given: Window, result_sizes: Sequence[Size]
) -> Tensor:
    batch_size, _, sizes = CHANNELS_FIRST.split(x.shape)
    (inputs, group_filters), kernel = weight.shape[:2], given.kernel
    # The window slides over the result, and takes a step for each pixel of `x`.
    axes = zip(result_sizes, sizes, *given.settings, strict=True)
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

    return overlap_add(element, batch_size, filters, window, x.dtype)


define("unfold", "x -> y", **_WINDOW)
define("fold", "x -> y", **_WINDOW, output_size=SIZES)


@type_rule("unfold fold")
def _patches(
    x: TensorType, *, attributes: Attributes, output_size: Sequence[Extent] = ()
) -> TensorType:
    window = Window.of(attributes)
    if output_size:
        has_rank(x, 3)
    for size in output_size:
        require(size, ">=", 0)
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
    (batch, channel, *steps), pixel = window_read(x, CHANNELS_FIRST, window, 0)
    taps = [dim.tap for dim in window]
    patches = generate([batch, channel, *taps, *steps], [pixel], lambda element: element)
    count = product(step.size for step in steps)
    return reshape(patches, [*context.result_shape()[:2], count])


@lowers("fold")
def fold_patches(
    x: Tensor, *, output_size: tuple[Size, ...], kernel_size: tuple[int, ...], context: Context
) -> Tensor:
    window = Window.of(context.attributes).over(output_size)
    batch_size, channels = x.shape[0], x.shape[1] // math.prod(kernel_size)
    patches = reshape(x, [batch_size, channels, *kernel_size, *(s.step.size for s in window)])

    def element(batch: Scalar, channel: Scalar, taps: list[Scalar], steps: list[Scalar]) -> Scalar:
        return patches.gather(batch, channel, *taps, *steps)

    return overlap_add(element, batch_size, channels, window, x.dtype)


@gradient("unfold")
def _unfold_gradient(g: Term, x: Term, *, attributes: Attributes) -> Term:
    return apply("fold", g, **attributes, output_size=x.sizes[2:])


@gradient("fold")
def _fold_gradient(g: Term, _: Term, *, attributes: Attributes) -> Term:
    return apply("unfold", g, **{name: attributes[name] for name in _WINDOW})
