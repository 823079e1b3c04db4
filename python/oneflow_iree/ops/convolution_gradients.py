"""The gradients of convolutions and of transposed ones.

A convolution is linear in each operand, so `conv` and these two ops give each other's gradients.
"""

from __future__ import annotations

import math
from typing import Any

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply
from oneflow_iree.ir.attributes import DATA_FORMAT, POSITIVE_INT, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import has_sizes, or_else, same, same_dtype, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.generic import generate, transpose
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.tensors import Tensor, product, static
from oneflow_iree.lowering.builder.windows import Layout, Window, window_read
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW, convolution_type, image_sizes
from oneflow_iree.ops.deconvolutions import DECONVOLUTIONS, transposed_convolution
from oneflow_iree.ops.linear_algebra import matmul

_SETTINGS: dict[str, Any] = {
    **WINDOW,
    "groups": POSITIVE_INT.defaulting_to(1),
    "data_format": DATA_FORMAT,
}
for _name, _signature in (
    ("conv_data_grad", "dy filter x_like -> dx"),
    ("conv_filter_grad", "dy x -> filter_diff"),
):
    define(
        _name,
        _signature,
        Trait.CONTRACTION,
        **_SETTINGS,
        ignored="num_spatial_dims",
        implied=lambda _, dy, *others: {"num_spatial_dims": dy.ndim - 2},
    )


@type_rule("conv_data_grad")
def _data_type(
    dy: TensorType, weight: TensorType, x: TensorType, *, attributes: Attributes
) -> TensorType:
    same_dtype(dy, x)
    has_sizes(dy, *convolution_type(x, weight, attributes=attributes).sizes)
    return x


@type_rule("conv_filter_grad")
def _filter_type(
    dy: TensorType, x: TensorType, *, data_format: str, groups: int, attributes: Attributes
) -> TensorType:
    filters, channels = (image_sizes(each, data_format)[0] for each in (dy, x))
    with or_else(f"cannot divide the channels of {x} into {groups} groups"):
        same(channels % groups, 0)
    sizes = Layout(data_format).join([filters], [channels // groups], attributes["kernel_size"])
    _data_type(dy, x.with_shape(*sizes), x, attributes=attributes)
    return x.with_shape(*sizes)


@lowers("conv_data_grad")
def data_gradient(
    dy: Tensor, weight: Tensor, x: Tensor, *, groups: int, data_format: str, context: Context
) -> Tensor:
    layout, window = Layout(data_format), Window.of(context.attributes)
    batch, channels, space = layout.split(range(x.rank))
    order = [batch, channels, *space]
    dy, weight = transpose(dy, order), transpose(weight, order)
    dx = transposed_convolution(dy, weight, groups, window, layout.split(x.shape)[2])
    return transpose(dx, [order.index(axis) for axis in range(x.rank)])


@lowers("conv_filter_grad")
def filter_gradient(
    dy: Tensor, x: Tensor, *, groups: int, data_format: str, context: Context
) -> Tensor:
    """A matmul of `dy` and the patches of `x`, which sums over all pixels."""
    layout = Layout(data_format)
    _, channels, sizes = layout.split(x.shape)
    window = Window.of(context.attributes).over(sizes)
    over, pixel = window_read(x, layout, window, 0)
    batch, channel, steps = layout.split(over)
    taps = [dim.tap for dim in window]
    kernel = [static(tap.size) for tap in taps]
    patches = materialized(generate([channel, *taps, batch, *steps], [pixel], lambda e: e))
    first, second, space = layout.split(range(x.rank))
    by_filter = materialized(transpose(dy, [second, first, *space]))
    filters, pixels = by_filter.shape[0], product(loop.size for loop in (batch, *steps))
    group = [groups] if groups > 1 else []
    sums = matmul(
        reshape(by_filter, [*group, filters // groups, pixels]),
        reshape(patches, [*group, channels // groups * math.prod(kernel), pixels]),
        transpose_b=True,
    )
    sums = reshape(sums, [filters, channels // groups, *kernel])
    return transpose(sums, layout.join([0], [1], range(2, x.rank)))


@gradient("conv")
def _convolution_gradient(
    g: Term, x: Term, weight: Term, _: Term | None, *, data_format: str, attributes: Attributes
) -> tuple[Term, ...]:
    batch, _channels, space = Layout(data_format).split(range(x.rank))
    return (
        apply("conv_data_grad", g, weight, x, **attributes),
        apply("conv_filter_grad", g, x, **attributes),
        g.sum([batch, *space]),
    )


@gradient("conv_data_grad")
def _data_gradient_gradient(
    g: Term, dy: Term, weight: Term, _: Term, *, attributes: Attributes
) -> tuple[Term | None, ...]:
    of_weight = apply("conv_filter_grad", dy, g, **attributes)
    return apply("conv", g, weight, **attributes), of_weight, None


@gradient("conv_filter_grad")
def _filter_gradient_gradient(
    g: Term, dy: Term, x: Term, *, attributes: Attributes
) -> tuple[Term, Term]:
    return apply("conv", x, g, **attributes), apply("conv_data_grad", dy, g, x, **attributes)


@gradient(" ".join(DECONVOLUTIONS))
def _deconvolution_gradient(
    g: Term, x: Term, weight: Term, *, attributes: Attributes
) -> tuple[Term, Term]:
    settings = {name: attributes[name] for name in _SETTINGS}
    padding, strides = attributes["padding_before"], attributes["strides"]
    # A wide `output_padding` makes room for more windows than `x` has pixels.
    extra = [
        given // step for given, step in zip(attributes["output_padding"], strides, strict=True)
    ]
    if any(extra):
        ends = zip(padding, attributes["output_padding"], strict=True)
        after = [0, 0, *(amount - given for amount, given in ends)]
        g = apply("pad", g, padding_before=[0, 0, *padding], padding_after=after)
        settings["padding_before"] = [0] * len(padding)
    return apply("conv", g, weight, **settings), apply("conv_filter_grad", x, g, **settings)
