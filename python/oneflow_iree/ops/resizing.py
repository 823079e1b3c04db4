"""Resizing by interpolation, one axis at a time.

OneFlow has it channels-first only; channels-last is ours. Positions are rounded where OneFlow
rounds them, since that decides which elements are read.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oneflow_iree.ir.attributes import DATA_FORMAT, SIZES, Attributes
from oneflow_iree.ir.sizes import LARGEST_CONSTANT, Extent, Function
from oneflow_iree.ir.spec import OPS, Trait, define
from oneflow_iree.ir.type_rules import expect, or_else, require, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT32, FLOAT64, INT32, DType, TensorType
from oneflow_iree.lowering.builder.functions import exact
from oneflow_iree.lowering.builder.generic import (
    Loop,
    Read,
    elementwise,
    from_indices,
    generate,
    loops,
)
from oneflow_iree.lowering.builder.indexing import clamped
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, require_positive, size_as
from oneflow_iree.lowering.builder.windows import Layout
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import image_sizes, image_type
from oneflow_iree.support.errors import Error

# An `output_size`, where there is one, overrides the scales.
_SIZE: dict[str, Any] = {"output_size": SIZES.defaulting_to(()), "data_format": DATA_FORMAT}
_1D: dict[str, Any] = {"scale_factor": 0.0, **_SIZE}
_2D: dict[str, Any] = {"height_scale": 0.0, "width_scale": 0.0, **_SIZE}
_3D: dict[str, Any] = {"depth_scale": 0.0, **_2D}

_SCALES = ("scale_factor", "depth_scale", "height_scale", "width_scale")
_NOT_POSITIVE = "needs a positive output size or scale for each spatial axis"
_LARGEST_EXACT = 2**16

_CUBIC_SLOPE = -0.75


@dataclass(frozen=True)
class _Stretch:
    """An axis that goes from `size` to `count` elements, which lie `step` apart in the input."""

    axis: int
    size: Size
    count: Size
    step: Scalar | float

    def step_in(self, dtype: DType) -> Scalar:
        """The step as a float64, with only the precision of `dtype`."""
        step = self.step if isinstance(self.step, Scalar) else constant(self.step, dtype)
        return step.to(dtype).to(FLOAT64)


define("upsample_nearest_1d", "x -> y", **_1D)
define("upsample_nearest_2d", "x -> y", **_2D)
define("upsample_nearest_3d", "x -> y", **_3D)
define("upsample_linear_1d", "x -> y", Trait.FLOAT, **_1D, align_corners=False)
define(
    "upsample_bilinear_2d upsample_bicubic_2d", "x -> y", Trait.FLOAT, **_2D, align_corners=False
)
define("upsample_trilinear_3d", "x -> y", Trait.FLOAT, **_3D, align_corners=False)


@type_rule(*(name for name in OPS if name.startswith("upsample_")))
def _upsample(x: TensorType, *, attributes: Attributes) -> TensorType:
    scales = scales_in(attributes)
    output_size, data_format = attributes["output_size"], attributes["data_format"]
    given = image_sizes(x, data_format)[1]
    if not len(given) == len(scales) == len(output_size or scales):
        raise Error(f"needs {len(scales)} spatial axes with elements and sizes, not {x}")
    expect(output_size or all(0 < scale < math.inf for scale in scales), _NOT_POSITIVE)
    sizes = output_size or list(map(_scaled_extent, given, scales))
    for size in sizes:
        with or_else(_NOT_POSITIVE):
            require(size, ">", 0)
    return image_type(x, data_format, sizes)


def scales_in(attributes: Attributes) -> list[float]:
    return [attributes[name] for name in _SCALES if name in attributes]


def _scaled_extent(size: Extent, scale: float) -> Extent:
    if isinstance(size, int):
        return int(size * scale)
    expect(scale < LARGEST_CONSTANT, f"needs a scale below {LARGEST_CONSTANT}, not {scale}")
    numerator, denominator = scale.as_integer_ratio()
    if max(numerator, denominator) > _LARGEST_EXACT:
        return Function("floor", scale)(size)
    return size * numerator // denominator


@lowers("upsample_nearest_1d", "upsample_nearest_2d", "upsample_nearest_3d")
def nearest(x: Tensor, *, context: Context) -> Tensor:
    for stretch in _stretches(x, context):
        x = _nearest_along(x, stretch, FLOAT32 if x.rank == 5 else FLOAT64)
    return x


@lowers("upsample_linear_1d", "upsample_bilinear_2d", "upsample_trilinear_3d")
def linear(x: Tensor, *, align_corners: bool, context: Context) -> Tensor:
    for stretch in _stretches(x, context):
        x = _interpolate_along(x, stretch, LINEAR, align_corners)
    return x


@lowers("upsample_bicubic_2d")
def cubic(x: Tensor, *, align_corners: bool, context: Context) -> Tensor:
    for stretch in _stretches(x, context):
        x = _interpolate_along(x, stretch, CUBIC, align_corners)
    return x


def _stretches(x: Tensor, context: Context) -> list[_Stretch]:
    """The spatial axes, from the last."""
    attributes = context.attributes
    axes = Layout(attributes["data_format"]).split(range(x.rank))[2]
    scales = scales_in(attributes)
    shape = context.result_shape()
    if any(x.shape[axis] == 0 for axis in axes):
        raise Error(f"needs {len(scales)} spatial axes with elements and sizes, not {x.type}")
    require_positive([x.shape[axis] for axis in axes], shape, "it resizes that axis")
    stretches = [
        _stretch(axis, x.shape[axis], shape[axis], scale, attributes)
        for axis, scale in zip(axes, scales, strict=True)
    ]
    # Up to two dimensions, OneFlow copies an input that keeps its size, whatever the scales.
    return (stretches if len(axes) == 3 else _unless_size_is_kept(stretches))[::-1]


def _stretch(axis: int, size: Size, count: Size, scale: float, attributes: Attributes) -> _Stretch:
    ratio = _real(count) / _real(size) if attributes["output_size"] else scale
    if not attributes.get("align_corners"):
        return _Stretch(axis, size, count, 1 / ratio)
    gaps = max(count - 1, 1) if isinstance(count, int) else maximum(count - 1, 1)
    return _Stretch(axis, size, count, _real(size - 1) / _real(gaps))


def _real(size: Size) -> Scalar | float:
    return float(size) if isinstance(size, int) else size.to(FLOAT64)


def _unless_size_is_kept(stretches: list[_Stretch]) -> list[_Stretch]:
    if all(isinstance(stretch.size, int) for stretch in stretches):
        return [] if all(stretch.size == stretch.count for stretch in stretches) else stretches
    same = (as_index(stretch.size).equals(as_index(stretch.count)) for stretch in stretches)
    is_kept = functools.reduce(operator.and_, same)
    return [replace(each, step=select(is_kept, 1, each.step_in(FLOAT64))) for each in stretches]


def _nearest_along(x: Tensor, stretch: _Stretch, precision: DType) -> Tensor:
    size, count, step = stretch.size, stretch.count, stretch.step
    if copies := copies_of_each(size, count, step):
        return _repeat_along(x, stretch.axis, copies)

    def source(index: Scalar) -> Scalar:
        return (index.to(FLOAT64) * stretch.step_in(precision)).to(FLOAT32)

    sources = from_indices([count], source, INT32)
    return _resample(x, stretch.axis, [sources], lambda element_at, index: element_at(index))


def copies_of_each(size: object, count: object, step: object) -> int:
    """How often the nearest elements repeat each one, or 0 if that is not known to be even."""
    if not (isinstance(size, int) and isinstance(count, int) and isinstance(step, float)):
        return 0
    copies = count // size
    # Only the reciprocal of a power of two is free of rounding.
    is_even = count == copies * size and copies.bit_count() == 1 and step == 1 / copies
    return copies if is_even else 0


def _repeat_along(x: Tensor, axis: int, copies: int) -> Tensor:
    if copies == 1:
        return x
    source = loops(*x.shape)
    over = [*source[: axis + 1], Loop(copies), *source[axis + 1 :]]
    repeated = generate(over, [Read(x, *source)], lambda element: element)
    return reshape(repeated, [*x.shape[:axis], x.shape[axis] * copies, *x.shape[axis + 1 :]])


def _interpolate_along(x: Tensor, stretch: _Stretch, kernel: Filter, aligned: bool) -> Tensor:
    dtype = working_dtype(x.dtype)

    def position(index: Scalar) -> Scalar:
        place, step = size_as(index, FLOAT64), stretch.step_in(dtype)
        if aligned:
            return place * step
        centre = (place + 0.5) * step - 0.5
        return centre if kernel is CUBIC else maximum(centre, 0)

    def blend(element_at: Callable[[Scalar], Scalar], whole: Scalar, fraction: Scalar) -> Scalar:
        return kernel.blend(fraction, lambda offset: element_at(whole + offset))

    positions = from_indices([stretch.count], position, FLOAT64 if x.rank == 3 else dtype)
    wholes = elementwise(lambda place: exact("floor", place), positions, dtype=INT32)
    fractions = elementwise(lambda place: place - exact("floor", place), positions, dtype=dtype)
    return _resample(x, stretch.axis, [wholes, fractions], blend)


def _resample(
    x: Tensor, axis: int, tables: Sequence[Tensor], body: Callable[..., Scalar]
) -> Tensor:
    """Give `axis` an element `body(element_at, *entries)` for each entry of the tables."""
    over = loops(*x.shape[:axis], tables[0].shape[0], *x.shape[axis + 1 :])

    def element_at(index: Scalar) -> Scalar:
        indices = [loop.value for loop in over]
        indices[axis] = clamped(index, x.shape[axis])
        return x.gather(*indices)

    reads = [Read(table, over[axis]) for table in tables]
    return generate(over, reads, lambda *entries: body(element_at, *entries), x.dtype)


@dataclass(frozen=True)
class Filter:
    """Weighs the elements at `offsets` from the last whole index, given the fraction past it."""

    offsets: Sequence[int]
    weights: Callable[[Scalar], Sequence[Scalar]]

    def blend(self, fraction: Scalar, element_at: Callable[[int], Scalar]) -> Scalar:
        pairs = zip(self.offsets, self.weights(fraction), strict=True)
        first, *rest = (element_at(offset) * weight for offset, weight in pairs)
        return sum(rest, first)


def _cubic_weights(fraction: Scalar) -> list[Scalar]:
    """Keys' cubic convolution kernel."""

    def near(distance: Scalar) -> Scalar:
        return (distance * (_CUBIC_SLOPE + 2) - (_CUBIC_SLOPE + 3)) * distance * distance + 1

    def far(distance: Scalar) -> Scalar:
        return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC_SLOPE

    return [far(fraction + 1), near(fraction), near(1 - fraction), far(2 - fraction)]


LINEAR = Filter((0, 1), lambda fraction: (1 - fraction, fraction))
CUBIC = Filter((-1, 0, 1, 2), _cubic_weights)


def interpolate(
    kernel: Filter, positions: Sequence[Scalar], element_at: Callable[..., Scalar]
) -> Scalar:
    """The value at a point. `element_at` takes a whole number, as a float, for each axis."""
    if not positions:
        return element_at()
    first, *rest = positions
    whole = exact("floor", first)

    def line_at(offset: int) -> Scalar:
        return interpolate(kernel, rest, functools.partial(element_at, whole + offset))

    return kernel.blend(first - whole, line_at)


def element_or_zero(x: Tensor, leading: Sequence[Scalar], *places: Scalar) -> Scalar:
    """`x[*leading, *places]`, where `places` are floats that may be outside `x`, or NaN."""
    indices, is_inside = list(leading), constant(True, BOOL)
    for place, size in zip(places, x.shape[len(leading) :], strict=True):
        fits = (place >= 0) & (place < size_as(size, place.dtype))
        indices.append(clamped(select(fits, place, 0).to(INT32), size))
        is_inside &= fits
    return select(is_inside, x.gather(*indices), 0)
