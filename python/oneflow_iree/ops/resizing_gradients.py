"""The gradients of resizing. Each adds whole rows, so the axis that it resizes comes first."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, arange, full, size, where
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import FLOAT64, INT64
from oneflow_iree.lowering.builder.windows import Layout
from oneflow_iree.ops.gathers import segment_sum
from oneflow_iree.ops.reordering import copied_pixels_gradient
from oneflow_iree.ops.resizing import CUBIC, LINEAR, Filter, copies_of_each, scales_in


@gradient("upsample_nearest_1d upsample_nearest_2d upsample_nearest_3d")
def _nearest(g: Term, x: Term, *, op: Op, attributes: Attributes) -> Term:
    axes = _spatial_axes(x, attributes)
    copies = {}
    for axis, scale in zip(axes, scales_in(attributes), strict=True):
        given, count = x.sizes[axis], g.sizes[axis]
        if isinstance(given, int) and isinstance(count, int) and given and count:
            step = given / count if attributes["output_size"] else 1 / scale
            copies[axis] = copies_of_each(given, count, step)
    if not all(map(copies.get, axes)):
        return copied_pixels_gradient(g, x, op, FLOAT64)
    blocks = [n for axis, own in enumerate(x.sizes) for n in (own, copies.get(axis, 1))]
    return g.reshape(blocks).sum(2 * axis + 1 for axis in axes).reshape(x.sizes)


@gradient("upsample_linear_1d upsample_bilinear_2d upsample_trilinear_3d upsample_bicubic_2d")
def _interpolation(g: Term, x: Term, *, op: Op, attributes: Attributes) -> Term:
    axes = _spatial_axes(x, attributes)
    if len(axes) < 3 and g.sizes == x.sizes:
        return g
    kernel = CUBIC if op.name == "upsample_bicubic_2d" else LINEAR
    pairs = [(x.sizes[axis], g.sizes[axis]) for axis in axes]
    for axis, step in zip(axes, _steps(pairs, attributes), strict=True):
        places, gap = arange(g.sizes[axis]).to(FLOAT64), step.to(x.dtype).to(FLOAT64)
        positions = places * gap if attributes["align_corners"] else (places + 0.5) * gap - 0.5
        if kernel is LINEAR:
            positions = where(positions < 0, 0, positions)
        sources, weights = taps(kernel, positions if x.rank == 3 else positions.to(x.dtype))
        g = _spread(g, axis, x.sizes[axis], sources.to(INT64), weights.to(x.dtype))
    return g


def taps(kernel: Filter, positions: Term) -> tuple[Term, Term]:
    """The places around each position, as floats, and their weights. Both have a new last axis."""
    whole = whole_part(positions)
    fractions: Any = positions - whole  # A filter needs only arithmetic.
    places = [whole + offset for offset in kernel.offsets]
    weights: Any = kernel.weights(fractions)
    return apply("stack", *places, axis=whole.rank), apply("stack", *weights, axis=whole.rank)


def whole_part(x: Term) -> Term:
    """The gradient of `floor` is zeros, which would still be computed with."""
    return apply("floor", apply("stop_gradient", x))


def _spatial_axes(x: Term, attributes: Attributes) -> list[int]:
    return Layout(attributes["data_format"]).split(range(x.rank))[2]


def _steps(pairs: Sequence[tuple[Extent, Extent]], attributes: Attributes) -> list[Term]:
    """For each axis's old and new size: how far apart the new elements lie in the input."""
    reals = [(size(old, FLOAT64), size(new, FLOAT64)) for old, new in pairs]
    if attributes["align_corners"]:
        steps = [(old - 1) / where(new > 1, new - 1, 1) for old, new in reals]
    elif attributes["output_size"]:
        steps = [1 / (new / old) for old, new in reals]
    else:
        steps = [full((), 1 / scale, FLOAT64) for scale in scales_in(attributes)]
    if len(pairs) == 3 or any(isinstance(new - old, int) and new != old for old, new in pairs):
        return steps
    is_kept = functools.reduce(operator.and_, (old.equals(new) for old, new in reals))
    return [where(is_kept, 1, step) for step in steps]


def _spread(g: Term, axis: int, length: Extent, sources: Term, weights: Term) -> Term:
    """Adds each element along `axis` to its `sources`, as `--fuse-gather-scatter` likes it."""
    count, width = sources.sizes
    order = [axis, *range(axis), *range(axis + 1, g.rank)]
    last = size(length - 1, INT64)
    sources = where(sources < 0, 0, where(sources > last, last, sources)).reshape([count * width])
    owners = arange(count).reshape([count, 1]).expand([count, width]).reshape([count * width])
    rows = apply("gather", g.transpose(order), owners, axis=0)
    rows *= weights.reshape([count * width, *[1] * (g.rank - 1)])
    return segment_sum(rows, sources, length).transpose(map(order.index, range(g.rank)))
