"""Indices that come from data. Each is checked, and clamped in case the check runs late."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.movement import reshape, slice_axes
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.sizes import extent_of
from oneflow_iree.lowering.builder.tensors import Size, Tensor, size_as
from oneflow_iree.support.errors import Error


def require_in_range(
    indices: Sequence[Tensor], sizes: Sequence[Size], from_end: bool = False
) -> None:
    """Fail the call unless each tensor indexes an axis of its size.

    With `from_end`, a negative index counts from the end.
    """
    for index in indices:
        if index.dtype.kind not in "iu":
            raise Error(f"needs integer indices, not {index.dtype}")
    described = " x ".join("?" if extent_of(size) is None else str(size) for size in sizes)
    problem = f"an index is out of range for the size {described}"
    if 0 in sizes and not indices[0].type.is_empty:
        raise Error(f"cannot run, since {problem}")

    def is_inside(index: Scalar, size: Size) -> Scalar:
        position = _from_start(index, size, from_end)
        return (position >= 0) & (position < size_as(size, INT64))

    def are_inside(*elements: Scalar) -> Scalar:
        return functools.reduce(operator.and_, map(is_inside, elements, sizes))

    require_all(are_inside, *(index.stretched_from or index for index in indices), problem=problem)


def clamped(index: Scalar, size: Size, from_end: bool = False) -> Scalar:
    """The position that `index` names, which is inside the axis even if `index` is not."""
    position = _from_start(index, size, from_end)
    return maximum(minimum(position, size_as(size - 1, INT64)), 0).as_index()


def coordinates_of(indices: Tensor, x: Tensor) -> list[Tensor]:
    """Split the last axis of `indices`, which runs over the leading axes of `x`."""
    depth = indices.shape[-1] if indices.rank else None
    if not isinstance(depth, int) or not 0 < depth <= x.rank:
        raise Error(f"cannot take the last axis of {indices.type} as coordinates in {x.type}")
    batch = indices.shape[:-1]
    columns = [slice_axes(indices, [*[0] * len(batch), i], [*batch, 1]) for i in range(depth)]
    return [reshape(column, batch) for column in columns]


def flat_position(positions: Sequence[Scalar], sizes: Sequence[Size]) -> Scalar:
    """Where an element is in row-major order."""
    flat = positions[0]
    for position, size in zip(positions[1:], sizes[1:], strict=True):
        flat = flat * size + position
    return flat


def _from_start(index: Scalar, size: Size, from_end: bool) -> Scalar:
    index = index.to(INT64)
    return select(index < 0, index + size_as(size, INT64), index) if from_end else index
