"""Reads and writes at indices that come from data.

Each index is checked, and clamped in case the check runs late. Updates apply in order, so indices
may repeat.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.barriers import force_copy, materialized
from oneflow_iree.lowering.builder.control_flow import fori_loop, in_pieces, is_one_piece, piece_of
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.generic import Read, broadcast_read, elementwise, generate, loops
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.kernels import Buffer, run_kernel
from oneflow_iree.lowering.builder.movement import reshape, slice_axes
from oneflow_iree.lowering.builder.processor import can_run_kernels, uses_named_ops
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select, storage_type
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    extent_of,
    product,
    require_positive,
    size_as,
    static,
)
from oneflow_iree.support.errors import Error

Combine: TypeAlias = Callable[[Scalar, Scalar], Scalar]
"""Gives an element's new value from its old value and an update."""

_MOST_CHECKED_PLAINLY = 2**20
"""IREE keeps a flag for each index until the call ends. Of more, we check only the extremes."""
_PARTS = 16


def require_in_range(
    indices: Sequence[Tensor], sizes: Sequence[Size], from_end: bool = False
) -> None:
    """Fail the call unless each tensor indexes an axis of its size.

    With `from_end`, a negative index counts from the end.
    """
    described = " x ".join("?" if extent_of(size) is None else str(size) for size in sizes)
    problem = f"an index is out of range for the size {described}"
    if 0 in sizes and not indices[0].type.is_empty:
        raise Error(f"cannot run, since {problem}")
    require_positive(sizes, indices[0].shape, "any index is out of range otherwise")

    def is_inside(index: Scalar, size: Size) -> Scalar:
        position = _from_start(index, size, from_end)
        return (position >= 0) & (position < size_as(size, INT64))

    def are_inside(*elements: Scalar) -> Scalar:
        return functools.reduce(operator.and_, map(is_inside, elements, sizes))

    compact = [index.stretched_from or index for index in indices]
    count = product(compact[0].shape)
    is_long = len(compact) == 1 and isinstance(count, int) and count > _MOST_CHECKED_PLAINLY
    if is_long and can_run_kernels() and not uses_named_ops():
        compact = [run_kernel("extremes", compact, (_PARTS, 2), INT64, _PARTS, _extremes)]
    require_all(are_inside, *compact, problem=problem)


def _extremes(part: Scalar, result: Buffer, indices: Buffer) -> None:
    def widen(position: Scalar, bounds: list[Scalar]) -> list[Scalar]:
        index = indices.flat.element(position).to(INT64)
        return [minimum(bounds[0], index), maximum(bounds[1], index)]

    first, stop = ((part + i) * product(indices.shape) // _PARTS for i in (0, 1))
    start = [indices.flat.element(first).to(INT64)] * 2
    for place, bound in enumerate(fori_loop(start, (first, stop, 1), widen)):
        result.store(bound, part, place)


def clamped(index: Scalar, size: Size, from_end: bool = False) -> Scalar:
    """The position that `index` names, which is inside the axis even if `index` is not."""
    position = _from_start(index, size, from_end)
    return maximum(minimum(position, size_as(size - 1, INT64)), 0).as_index()


def coordinates_of(indices: Tensor) -> list[Tensor]:
    """A tensor for each index of the last axis of `indices`."""
    batch, depth = indices.shape[:-1], static(indices.shape[-1])
    columns = [slice_axes(indices, [*[0] * len(batch), i], [*batch, 1]) for i in range(depth)]
    return [reshape(column, batch) for column in columns]


def flat_position(positions: Sequence[Scalar], sizes: Sequence[Size]) -> Scalar:
    """Where an element is in row-major order."""
    flat = positions[0]
    for position, size in zip(positions[1:], sizes[1:], strict=True):
        flat = flat * size + position
    return flat


def unravel(position: Scalar, shape: Sequence[Size]) -> list[Scalar]:
    """The indices of an element, from its place in row-major order."""
    indices: list[Scalar] = []
    for size in shape[:0:-1]:
        indices.insert(0, position % size)
        position //= size
    return [position, *indices] if shape else []


def _from_start(index: Scalar, size: Size, from_end: bool) -> Scalar:
    index = index.to(INT64)
    return select(index < 0, index + size_as(size, INT64), index) if from_end else index


def is_index_of(index: Scalar, size: Size) -> Scalar:
    return (index >= 0) & (index.to(INT64) < size_as(size, INT64))


def pick_from_rows(x: Tensor, columns: Tensor) -> Tensor:
    """`x[*row, columns[*row]]`. A column out of range counts as the nearest one."""
    if x.shape[-1] == 0:
        raise Error(f"needs an axis of classes, which {x.type} lacks")
    require_positive(x.shape[-1:], x.shape[:-1], "it picks one element of each row")
    rows = loops(*x.shape[:-1])

    def pick(column: Scalar) -> Scalar:
        return x.gather(*(row.value for row in rows), clamped(column, x.shape[-1]))

    return generate(rows, [Read(columns, *rows)], pick, x.dtype)


def overwrite(_old: Scalar, update: Scalar) -> Scalar:
    return update


def scatter_along(
    x: Tensor, axis: int, index: Tensor, updates: Tensor, combine: Combine = overwrite
) -> Tensor:
    """Send each update to its own position in `x`, but for `axis`, where `index` gives it.

    `index` broadcasts against the leading `index.rank` axes of `updates`, which include `axis`.
    The other axes move as whole rows. An index out of range fails the call.
    """
    over = loops(*updates.shape[: index.rank])
    sizes = x.shape[: index.rank]
    require_in_range([index], [sizes[axis]])

    def row(target: Scalar) -> Scalar:
        positions = [loop.value for loop in over]
        positions[axis] = clamped(target, sizes[axis])
        return flat_position(positions, sizes)

    rows = generate(over, [broadcast_read(index, over)], row, INT64)
    return _scatter_rows(x, len(sizes), rows, updates, combine)


def scatter_at(
    x: Tensor, coordinates: Sequence[Tensor], updates: Tensor, combine: Combine = overwrite
) -> Tensor:
    """`x[*coordinates] = updates`. Negative coordinates count from the end of their axes."""
    sizes = x.shape[: len(coordinates)]
    require_in_range(coordinates, sizes, from_end=True)

    def row(*targets: Scalar) -> Scalar:
        pairs = zip(targets, sizes, strict=True)
        return flat_position([clamped(*pair, from_end=True) for pair in pairs], sizes)

    rows = elementwise(row, *coordinates, dtype=INT64)
    return _scatter_rows(x, len(sizes), rows, updates, combine)


def _scatter_rows(x: Tensor, depth: int, rows: Tensor, updates: Tensor, combine: Combine) -> Tensor:
    """`rows` index the first `depth` axes of `x`, flattened, and must be in range."""
    row_shape = x.shape[depth:]
    if updates.type.is_empty:
        return x
    # One axis of updates, and indices with an axis of coordinates: all versions of IREE take that.
    count = product(rows.shape)
    table = reshape(x, [product(x.shape[:depth]), *row_shape])
    updates = force_copy(reshape(updates, [count, *row_shape]), "scatter-operands")
    rows = materialized(reshape(rows, [count, 1]), "scatter-operands")
    if is_one_piece(product(updates.shape)):
        return reshape(_scatter(table, rows, updates, combine), x.shape)

    def scatter_piece(first: Scalar, size: Size, before: Tensor) -> list[Tensor]:
        some_rows, some_updates = (piece_of(whole, 0, first, size) for whole in (rows, updates))
        return [_scatter(before, some_rows, some_updates, combine)]

    return reshape(
        in_pieces(count, product(row_shape), scatter_piece, force_copy(table))[0], x.shape
    )


def _scatter(table: Tensor, rows: Tensor, updates: Tensor, combine: Combine) -> Tensor:
    operation = create(
        "iree_linalg_ext.scatter",
        [operand.mlir for operand in (updates, rows, table)],
        [table.mlir.type],
        regions=1,
        dimension_map=ir.DenseI64ArrayAttr.get([0]),
        unique_indices=ir.BoolAttr.get(False),
    )
    body = operation.regions[0].blocks.append(*[storage_type(table.dtype)] * 2)
    with ir.InsertionPoint(body):
        update, old = (Scalar.load(argument, table.dtype) for argument in body.arguments)
        create("iree_linalg_ext.yield", [combine(old, update).stored_as(table.dtype)])
    return Tensor(operation.result, table.shape, table.dtype)
