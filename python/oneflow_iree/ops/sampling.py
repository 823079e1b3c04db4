"""Reading an image at positions that come from data."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oneflow_iree.ir.attributes import POSITIVE_INT, SIZES, Attributes, one_of
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    has_rank,
    has_sizes,
    or_else,
    require,
    require_static,
    same,
    same_dtype,
    type_rule,
)
from oneflow_iree.ir.types import FLOAT64, TensorType
from oneflow_iree.lowering.builder.functions import exact
from oneflow_iree.lowering.builder.generic import Read, from_indices, generate, loops, transpose
from oneflow_iree.lowering.builder.indexing import coordinates_of
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    at_least,
    product,
    require_elements,
    size_as,
)
from oneflow_iree.lowering.builder.windows import Layout, Window
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import image_sizes
from oneflow_iree.ops.linear_algebra import matmul
from oneflow_iree.ops.resizing import CUBIC, LINEAR, element_or_zero, interpolate
from oneflow_iree.support.errors import Error

_ONE = POSITIVE_INT.defaulting_to(1)

OUTSIDE = -2
"""A position whose neighbours are all outside any axis."""

define("affine_grid", "theta -> grid", size=SIZES, align_corners=False)


@type_rule("affine_grid")
def _affine_grid(theta: TensorType, *, size: Sequence[Extent]) -> TensorType:
    axes = len(size) - 2
    if theta.dtype.kind != "f" or theta.sizes[1:] != (axes, axes + 1):
        raise Error(f"cannot take {theta} as affine maps of a grid of the size {list(size)}")
    for count in size:
        require(count, ">", 0, "it is the size of an image")
    return theta.with_shape(same(theta.sizes[0], size[0]), *size[2:], axes)


@lowers("affine_grid")
def affine_grid(theta: Tensor, *, size: tuple[Size, ...], align_corners: bool) -> Tensor:
    sizes = size[2:]

    def coordinate(batch: Scalar, *indices: Scalar) -> Scalar:
        *pixel, row = indices
        total = theta.gather(batch, row, len(sizes))
        # The first coordinate runs along the last axis.
        for column, (index, count) in enumerate(zip(pixel[::-1], sizes[::-1], strict=True)):
            span = at_least(count - 1, 1) if align_corners else count
            centred = (index * 2 - (count - 1)).to(total.dtype) / size_as(span, total.dtype)
            total += theta.gather(batch, row, column) * centred
        return total

    return from_indices([theta.shape[0], *sizes, len(sizes)], coordinate, theta.dtype)


define(
    "grid_sample",
    "input grid:any -> output",
    interpolation_mode=one_of("bilinear", "nearest", "bicubic"),
    padding_mode=one_of("zeros", "border", "reflection"),
    align_corners=False,
)


@type_rule("grid_sample")
def _grid_sample(x: TensorType, grid: TensorType, *, interpolation_mode: str) -> TensorType:
    axes = len(image_sizes(x, "channels_first")[1])
    if x.dtype.kind != "f" or x.dtype != grid.dtype:
        raise Error(f"needs floats of one dtype to sample, not {x} and {grid}")
    with or_else(f"cannot take {grid} as points in {x}"):
        same(grid.rank, x.rank)
        same(grid.sizes[-1], axes)
    if interpolation_mode == "bicubic" and axes != 2:
        raise Error("supports bicubic sampling only in two dimensions")
    return x.with_shape(same(x.sizes[0], grid.sizes[0]), x.sizes[1], *grid.sizes[1:-1])


@lowers("grid_sample")
def grid_sample(
    x: Tensor, grid: Tensor, *, interpolation_mode: str, padding_mode: str, align_corners: bool
) -> Tensor:
    batch_size, channels, sizes = Layout("channels_first").split(x.shape)
    require_elements(x, [batch_size, channels, *grid.shape[1:-1]])
    batch, channel, *point = loops(batch_size, channels, *grid.shape[1:-1])

    def padded(*positions: Scalar) -> list[Scalar]:
        pairs = zip(positions, sizes, strict=True)
        return [_padded(position, size, padding_mode, align_corners) for position, size in pairs]

    def element_at(*places: Scalar) -> Scalar:
        return element_or_zero(x, [batch.value, channel.value], *places)

    def sample(*coordinates: Scalar) -> Scalar:
        pairs = zip(coordinates, sizes, strict=True)
        positions = [_in_pixels(coordinate, size, align_corners) for coordinate, size in pairs]
        if interpolation_mode == "bicubic":
            return interpolate(CUBIC, positions, lambda *places: element_at(*padded(*places)))
        if interpolation_mode == "nearest":
            return element_at(*map(_rounded, padded(*positions)))
        return interpolate(LINEAR, padded(*positions), element_at)

    # The first coordinate runs along the last axis.
    reads = [Read(column, batch, *point) for column in reversed(coordinates_of(grid))]
    return generate([batch, channel, *point], reads, sample, x.dtype)


def _in_pixels(coordinate: Scalar, size: Size, align_corners: bool) -> Scalar:
    """-1 and 1 are the centres of the outer pixels if aligned, and otherwise their outer edges."""
    length = size_as(size, coordinate.dtype)
    if align_corners:
        return (coordinate + 1) / 2 * (length - 1)
    return ((coordinate + 1) * length - 1) / 2


def _padded(position: Scalar, size: Size, padding_mode: str, align_corners: bool) -> Scalar:
    """Where to read for a position that may be outside. The result is finite."""
    last = size_as(size - 1, position.dtype)
    if padding_mode == "zeros":
        return select((position >= -1) & (position < last + 1), position, OUTSIDE)
    if padding_mode == "reflection":
        edge = 0 if align_corners else 0.5
        period = (last.to(FLOAT64) + 2 * edge) * 2
        distance = (position + edge).to(FLOAT64)
        phase = distance - exact("floor", distance / period) * period
        position = minimum(phase, period - phase).to(position.dtype) - edge
    # As in OneFlow, a NaN goes to the last element.
    return select(position < last, maximum(position, 0), last)


def _rounded(position: Scalar) -> Scalar:
    """Halves go away from zero."""
    whole = exact("floor", position)
    fraction = position - whole
    return select(select(position < 0, fraction > 0.5, fraction >= 0.5), whole + 1, whole)


define(
    "deform_conv2d",
    "input offset weight mask:any -> output",
    Trait.FLOAT,
    stride_h=_ONE,
    stride_w=_ONE,
    pad_h=0,
    pad_w=0,
    dilation_h=_ONE,
    dilation_w=_ONE,
    groups=_ONE,
    offset_groups=_ONE,
    use_mask=False,
)


@type_rule("deform_conv2d")
def _deform_conv(
    x: TensorType,
    offset: TensorType,
    weight: TensorType,
    mask: TensorType,
    *,
    attributes: Attributes,
) -> TensorType:
    for operand in (x, weight):
        has_rank(operand, 4)
    same_dtype(x, weight, *[mask] * attributes["use_mask"])
    filters, of_group, *kernel = map(require_static, weight.sizes)
    groups, offset_groups = attributes["groups"], attributes["offset_groups"]
    if x.sizes[1] != groups * of_group or filters % groups or groups * of_group % offset_groups:
        raise Error(f"has the weight {weight}, which does not fit {x} and its groups")
    counts = deformed_window(kernel, attributes).counts(x.sizes[2:])
    taps = offset_groups * math.prod(kernel)
    batch, _, *counts = has_sizes(offset, x.sizes[0], 2 * taps, *counts)
    if attributes["use_mask"]:
        has_sizes(mask, batch, taps, *counts)
    return x.with_shape(batch, filters, *counts)


def deformed_window(kernel: Sequence[int], attributes: Attributes) -> Window:
    strides, dilations, padding = (
        [attributes[f"{name}_{axis}"] for axis in "hw"] for name in ("stride", "dilation", "pad")
    )
    return Window(kernel, strides, dilations, padding)


@lowers("deform_conv2d")
def deformable_convolution(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    mask: Tensor,
    *,
    groups: int,
    offset_groups: int,
    use_mask: bool,
    context: Context,
) -> Tensor:
    layout = Layout("channels_first")
    batch_size, _, sizes = layout.split(x.shape)
    filters, group_channels, kernel = layout.split(weight.type.shape)
    inputs = groups * group_channels
    require_elements(x, context.result_shape())
    window = deformed_window(kernel, context.attributes).over(sizes)
    taps, steps = [dim.tap for dim in window], [dim.step for dim in window]
    batch, group, channel = loops(batch_size, offset_groups, inputs // offset_groups)
    counts = [step.size for step in steps]
    offset = reshape(offset, [batch_size, offset_groups, *kernel, 2, *counts])
    reads = [Read(offset, batch, group, *taps, axis, *steps) for axis in range(2)]
    if use_mask:
        mask = reshape(mask, [batch_size, offset_groups, *kernel, *counts])
        reads.append(Read(mask, batch, group, *taps, *steps))

    def sample(down: Scalar, across: Scalar, factor: Scalar | float = 1) -> Scalar:
        positions = []
        for dim, shift in zip(window, (down, across), strict=True):
            position = dim.position.to(shift.dtype) + shift
            is_outside = (position <= -1) | (position >= size_as(dim.size, shift.dtype))
            positions.append(select(is_outside, OUTSIDE, position))
        plane = [batch.value, group.value * channel.size + channel.value]
        return interpolate(LINEAR, positions, lambda *at: element_or_zero(x, plane, *at)) * factor

    patches = generate([group, channel, *taps, batch, *steps], reads, sample, x.dtype)
    depth = group_channels * math.prod(kernel)
    patches = reshape(patches, [groups, depth, product([batch_size, *counts])])
    result = matmul(reshape(weight, [groups, filters // groups, depth]), patches)
    return transpose(reshape(result, [filters, batch_size, *counts]), [1, 0, 2, 3])
