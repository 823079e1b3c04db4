"""The gradients of sampling: those of the same reads, written as gathers of whole pixels.

At a whole position the slope is that toward the next pixel, and at a clipped one it is 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from oneflow_iree.autodiff.reverse import vjp
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Operand, Term, apply, arange, full, where
from oneflow_iree.autodiff.terms import size as size_term
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent, at_least_one
from oneflow_iree.ir.types import BOOL, FLOAT64, INT64
from oneflow_iree.ops.resizing import CUBIC, LINEAR
from oneflow_iree.ops.resizing_gradients import taps, whole_part
from oneflow_iree.ops.sampling import OUTSIDE, deformed_window

_Gradients = tuple[Term | None, ...]


@gradient("affine_grid")
def _affine_grid(g: Term, _: Term, *, size: Sequence[Extent], align_corners: bool) -> Term:
    space, columns = range(1, g.rank - 1), []
    for axis, count in reversed(list(zip(space, size[2:], strict=True))):
        span = at_least_one(count - 1) if align_corners else count
        offsets = arange(count) * 2 - size_term(count - 1, INT64)
        centred = offsets.to(g.dtype) / size_term(span, g.dtype)
        columns.append((g * centred.reshape([count, *[1] * (g.rank - axis - 1)])).sum(space))
    return apply("stack", *columns, g.sum(space), axis=2)


@gradient("grid_sample")
def _grid_sample(
    g: Term, x: Term, grid: Term, *, interpolation_mode: str, padding_mode: str, align_corners: bool
) -> _Gradients:
    batch, channels, *sizes = x.sizes
    points = math.prod(grid.sizes[1:-1])

    def taps_along(coordinates: Term, size: Extent) -> tuple[Term, Term]:
        length = size_term(size, x.dtype)
        if align_corners:
            positions = (coordinates + 1) / 2 * (length - 1)
        else:
            positions = ((coordinates + 1) * length - 1) / 2
        if interpolation_mode == "bicubic":
            places, weights = taps(CUBIC, positions)
            return _padded(places, size, padding_mode, align_corners, length - 1), weights
        positions = _padded(positions, size, padding_mode, align_corners)
        if interpolation_mode == "bilinear":
            return taps(LINEAR, positions)
        return _rounded(positions).reshape([batch, points, 1]), full([batch, points, 1], 1, x.dtype)

    def sample(x: Term, grid: Term) -> Term:
        # The first coordinate runs along the last axis.
        columns = [grid.narrow(-1, i, 1).reshape([batch, points]) for i in range(len(sizes))]
        return _blend(x, list(map(taps_along, columns[::-1], sizes))).transpose([0, 2, 1])

    return vjp(sample, g.reshape([batch, channels, points]), x, grid)


def _padded(
    positions: Term, size: Extent, mode: str, align_corners: bool, if_nan: Operand = OUTSIDE
) -> Term:
    """The result is finite. As in eager, a NaN passes no gradient, though it reads a pixel."""
    last = size_term(size - 1, positions.dtype)
    if mode == "zeros":
        return where((positions >= -1) & (positions < last + 1), positions, OUTSIDE)
    if mode == "reflection":
        edge = 0 if align_corners else 0.5
        period = (last.to(FLOAT64) + 2 * edge) * 2
        distance = (positions + edge).to(FLOAT64)
        phase = where(period > 0, distance - whole_part(distance / period) * period, 0)
        positions = where(phase * 2 < period, phase, period - phase).to(last.dtype) - edge
    clipped = where(positions <= 0, 0, where(positions >= last, last, if_nan))
    return where((positions > 0) & (positions < last), positions, clipped)


def _rounded(positions: Term) -> Term:
    whole = whole_part(positions)
    fraction = positions - whole
    return where((fraction > 0.5) | (fraction.equals(0.5) & (positions > 0)), whole + 1, whole)


@gradient("deform_conv2d")
def _deform_conv(
    g: Term, x: Term, offset: Term, weight: Term, mask: Term, *, attributes: Attributes
) -> _Gradients:
    groups, offset_groups = attributes["groups"], attributes["offset_groups"]
    (batch, channels, *sizes), (filters, _, *kernel) = x.sizes, weight.type.shape
    window, counts = deformed_window(kernel, attributes), g.sizes[2:]
    images, area, steps = batch * offset_groups, math.prod(kernel), math.prod(counts)

    def taps_along(offset: Term, axis: int) -> tuple[Term, Term]:
        ones = [1] * (1 - axis)
        within = arange(kernel[axis]).reshape([kernel[axis], *ones, 1, 1]) * window.dilations[axis]
        corners = arange(counts[axis]).reshape([counts[axis], *ones]) * window.strides[axis]
        shifts = offset.reshape([images, *kernel, 2, *counts]).narrow(3, axis, 1)
        regular = (corners + within - window.padding[axis]).to(x.dtype)
        positions = regular + shifts.reshape([images, *kernel, *counts])
        positions = positions.reshape([images, area * steps])
        return taps(LINEAR, _padded(positions, sizes[axis], "zeros", align_corners=False))

    def convolve(x: Term, offset: Term, weight: Term, *masks: Term) -> Term:
        planes = x.reshape([images, channels // offset_groups, *sizes])
        patches = _blend(planes, [taps_along(offset, axis) for axis in range(2)])
        for factors in masks:
            patches *= factors.reshape([images, area * steps, 1])
        patches = patches.reshape([batch, offset_groups, area, steps, channels // offset_groups])
        depth = channels // groups * area
        patches = patches.transpose([1, 4, 2, 0, 3]).reshape([groups, depth, batch * steps])
        result = apply("matmul", weight.reshape([groups, filters // groups, depth]), patches)
        return result.reshape([filters, batch, *counts]).transpose([1, 0, 2, 3])

    return (*vjp(convolve, g, x, offset, weight, *[mask] * attributes["use_mask"]), None)[:4]


def _blend(x: Term, taps_by_axis: Sequence[tuple[Term, Term]]) -> Term:
    """The weighted sums of pixels, as [batch, point, channel]. A place outside `x` reads 0.

    Each spatial axis has its places and their weights, as [batch, point, tap].
    """
    batch, channels, *sizes = x.sizes
    points = taps_by_axis[0][0].sizes[1]
    rows = arange(batch).reshape([batch, 1, 1])
    weights, is_inside = full([1, 1, 1], 1, x.dtype), full([1, 1, 1], True, BOOL)

    def paired(name: str, earlier: Term, own: Term) -> Term:
        """The op on each pair of a tap of the earlier axes and a tap of this one."""
        width = own.sizes[2]
        pairs = apply(
            name, earlier.reshape([*earlier.sizes, 1]), own.reshape([batch, points, 1, width])
        )
        return pairs.reshape([batch, points, earlier.sizes[2] * width])

    for (places, own), size in zip(taps_by_axis, sizes, strict=True):
        fits = (places >= 0) & (places < size_term(size, x.dtype))
        rows = paired("add", rows * size_term(size, INT64), where(fits, places, 0).to(INT64))
        weights = paired("mul", weights, own)
        is_inside = paired("broadcast_logical_and", is_inside, fits)
    table = x.transpose([0, *range(2, x.rank), 1]).reshape([batch * math.prod(sizes), channels])
    column = [*rows.sizes, 1]
    pixels = where(is_inside.reshape(column), apply("gather", table, rows, axis=0), 0)
    return (pixels * weights.reshape(column)).sum([2])
