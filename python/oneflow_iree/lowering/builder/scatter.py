"""Writes at indices that come from data. Updates apply in order, so indices may repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.barriers import force_copy, materialized
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.indices import clamped, flat_position, require_in_range
from oneflow_iree.lowering.builder.iteration import in_pieces, is_one_piece, piece_of
from oneflow_iree.lowering.builder.loops import generate, loops
from oneflow_iree.lowering.builder.maps import broadcast_read, elementwise
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.origins import slices_behind
from oneflow_iree.lowering.builder.scalars import Scalar, storage_type
from oneflow_iree.lowering.builder.tensors import Size, Tensor, exceeds, product, type_of
from oneflow_iree.support.errors import Error

Combine: TypeAlias = Callable[[Scalar, Scalar], Scalar]
"""Gives an element's new value from its old value and an update."""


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
    limits = zip(updates.shape[: index.rank], sizes, strict=False)
    too_long = any(i != axis and exceeds(*pair) for i, pair in enumerate(limits))
    if not axis < index.rank <= updates.rank == x.rank or too_long:
        raise Error(f"cannot scatter {updates.type} into {x.type} along axis {axis}")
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
    needed = type_of([*rows.shape, *row_shape], x.dtype)
    if updates.type != needed:
        raise Error(f"needs updates of the type {needed}, not {updates.type}")
    if updates.type.is_empty:
        return x
    # One axis of updates, and indices with an axis of coordinates: all versions of IREE take that.
    count = product(rows.shape)
    table = reshape(x, [product(x.shape[:depth]), *row_shape])
    if slices_behind(table.mlir):
        # IREE 3.8 and older would scatter into fresh memory, and lose the slice's elements.
        table = force_copy(table)
    # IREE would fuse what computes these into the scatter, and hold all of it on the stack.
    updates = force_copy(reshape(updates, [count, *row_shape]))
    rows = materialized(reshape(rows, [count, 1]))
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
