"""Reshapes, slices, padding and concatenation."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul

from iree.compiler import ir

from oneflow_iree.ir.attributes import to_mlir
from oneflow_iree.lowering.builder.emit import create, emit, segments
from oneflow_iree.lowering.builder.origins import isolated_if_picked
from oneflow_iree.lowering.builder.processor import works_around
from oneflow_iree.lowering.builder.scalars import Scalar, constant
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    can_hold,
    differ,
    empty,
    full,
    mlir_type,
    product,
    split_sizes,
    type_of,
)
from oneflow_iree.support.errors import Error


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    shape = tuple(shape)
    result_type = type_of(shape, x.dtype)
    if shape == x.shape:
        return x
    if x.reshaped_from is not None and shape == x.reshaped_from.shape:
        return x.reshaped_from
    are_known = x.type.has_known_sizes and result_type.has_known_sizes
    if are_known and differ(product(x.shape), product(shape)):
        raise Error(f"cannot reshape {x.type} to {result_type}")
    if result_type.is_empty:
        return empty(shape, x.dtype)
    is_opaque = regroups_dynamic_axes(x.shape, shape)
    if not is_opaque and (groups := _merged_axes(x.shape, shape)) is not None:
        value = emit(
            "tensor.collapse_shape", [x.mlir], mlir_type(result_type), reassociation=groups
        )
    elif not is_opaque and (groups := _merged_axes(shape, x.shape)) is not None:
        sizes, dynamic = split_sizes(shape)
        value = emit(
            "tensor.expand_shape",
            [x.mlir, *dynamic],
            mlir_type(result_type),
            reassociation=groups,
            static_output_shape=sizes,
        )
    elif not is_opaque and are_known and (common := _common_shape(x.shape, shape)) is not None:
        return reshape(reshape(x, common), shape)
    else:
        before, after = split_sizes(x.shape)[1], split_sizes(shape)[1]
        value = emit(
            "flow.tensor.reshape",
            [x.mlir, *before, *after],
            mlir_type(result_type),
            operandSegmentSizes=segments([x], before, after),
        )
    return Tensor(value, shape, x.dtype, reshaped_from=x)


def regroups_dynamic_axes(before: Sequence[Size], after: Sequence[Size]) -> bool:
    """Whether a reshape splits or merges a dynamic axis.

    IREE moves such a reshape through a product's packing as if the axis were a whole number of
    tiles, which gives wrong values. It cannot move a `flow.tensor.reshape`.
    """

    def dynamic_axes(shape: Sequence[Size]) -> list[tuple[Size, int]]:
        """Each one, with the number of elements in the static axes before it."""
        counts = accumulate((size if isinstance(size, int) else 1 for size in shape), mul)
        return [pair for pair in zip(shape, counts, strict=True) if isinstance(pair[0], Scalar)]

    return dynamic_axes(before) != dynamic_axes(after)


def _merged_axes(fine: Sequence[Size], coarse: Sequence[Size]) -> ir.Attribute | None:
    """Which neighbouring axes of `fine` make up each axis of `coarse`, if it is such a merge."""
    if len(coarse) >= len(fine):
        return None
    groups: list[list[int]] = []
    axis = 0
    for wanted in coarse:
        start, merged = axis, 1
        while axis < len(fine) and (axis == start or merged != wanted):
            size = fine[axis]
            axis += 1
            if size == wanted and merged == 1:
                break
            if not isinstance(size, int):
                return None
            merged *= size
        else:
            if merged != wanted or axis == start:
                return None
        groups.append(list(range(start, axis)))
    if any(size != 1 for size in fine[axis:]):
        return None
    if groups:
        groups[-1].extend(range(axis, len(fine)))
    return to_mlir(groups)


def _common_shape(first: Sequence[Size], second: Sequence[Size]) -> list[Size] | None:
    """The shape with the most axes that both shapes merge into, which IREE can fuse through."""
    first_cuts, second_cuts = ([1, *accumulate(shape, mul)] for shape in (first, second))
    if first_cuts[-1] != second_cuts[-1]:
        return None
    cuts = dict.fromkeys(cut for cut in first_cuts if cut in second_cuts)
    return [after // before for before, after in pairwise(cuts)]


def slice_axes(
    x: Tensor, starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[int] | None = None
) -> Tensor:
    """Take `sizes` elements along each axis. Steps are positive."""
    result_type = type_of(sizes, x.dtype)
    if result_type.is_empty:
        return empty(sizes, x.dtype)
    if tuple(sizes) == x.shape and all(start == 0 for start in starts):
        return x
    value = _slice_op("tensor.extract_slice", [x], mlir_type(result_type), starts, sizes, steps)
    return Tensor(isolated_if_picked(value), tuple(sizes), x.dtype)


def update_slice(
    x: Tensor, update: Tensor, starts: Sequence[Size], steps: Sequence[int] | None = None
) -> Tensor:
    """`x` with `update` in place of the elements that `slice_axes` would take.

    If `update` may be computed from `x`, pass a `force_copy` of it.
    """
    if update.type.is_empty:
        return x
    value = _slice_op("tensor.insert_slice", [update, x], x.mlir.type, starts, update.shape, steps)
    return Tensor(value, x.shape, x.dtype)


def _slice_op(
    name: str,
    tensors: Sequence[Tensor],
    result: ir.Type,
    starts: Sequence[Size],
    sizes: Sequence[Size],
    steps: Sequence[int] | None,
) -> ir.Value:
    static_starts, dynamic_starts = split_sizes(starts)
    static_sizes, dynamic_sizes = split_sizes(sizes)
    strides = list(steps or [1] * len(sizes))
    if works_around("unit-step"):
        strides = [1 if size == 1 else strides[axis] for axis, size in enumerate(sizes)]
    return emit(
        name,
        [*(tensor.mlir for tensor in tensors), *dynamic_starts, *dynamic_sizes],
        result,
        static_offsets=static_starts,
        static_sizes=static_sizes,
        static_strides=split_sizes(strides)[0],
        operandSegmentSizes=segments(*([x] for x in tensors), dynamic_starts, dynamic_sizes, []),
    )


def pad(x: Tensor, before: Sequence[Size], after: Sequence[Size], fill: float) -> Tensor:
    """Add `fill` around `x`. A negative amount removes elements, and must be static."""
    shape = [_plus(_plus(size, b), a) for size, b, a in zip(x.shape, before, after, strict=True)]
    cut_before, cut_after = ([_negative_part(n) for n in side] for side in (before, after))
    kept = [_plus(n, -b - a) for n, b, a in zip(x.shape, cut_before, cut_after, strict=True)]
    if any(isinstance(size, int) and size <= 0 for size in kept):
        return full(shape, fill, x.dtype)
    for size in (size for size, whole in zip(kept, x.shape, strict=True) if size is not whole):
        can_hold(size, ">=", 0, "negative padding removes that many")
    x = slice_axes(x, cut_before, kept)
    low = [_plus(amount, cut) for amount, cut in zip(before, cut_before, strict=True)]
    high = [_plus(amount, cut) for amount, cut in zip(after, cut_after, strict=True)]
    if all(amount == 0 for amount in (*low, *high)):
        return x
    element = constant(fill, x.dtype).stored_as(x.dtype)
    (static_low, dynamic_low), (static_high, dynamic_high) = split_sizes(low), split_sizes(high)
    operation = create(
        "tensor.pad",
        [x.mlir, *dynamic_low, *dynamic_high],
        [mlir_type(type_of(shape, x.dtype))],
        regions=1,
        static_low=static_low,
        static_high=static_high,
        operandSegmentSizes=segments([x], dynamic_low, dynamic_high),
    )
    with ir.InsertionPoint(operation.regions[0].blocks.append(*[ir.IndexType.get()] * x.rank)):
        create("tensor.yield", [element])
    return Tensor(operation.result, tuple(shape), x.dtype)


def with_spare_element(x: Tensor) -> Tensor:
    """`x` with a 0 after each dynamic axis, so that a clamped read has something to read."""
    return pad(x, [0] * x.rank, [int(isinstance(size, Scalar)) for size in x.shape], 0)


def concat(inputs: Sequence[Tensor], axis: int) -> Tensor:
    first = inputs[0]
    starts: list[Size] = [0, *accumulate((x.shape[axis] for x in inputs), _plus)]
    result = empty([*first.shape[:axis], starts[-1], *first.shape[axis + 1 :]], first.dtype)
    for x, start in zip(inputs, starts, strict=False):
        result = update_slice(result, x, [start if i == axis else 0 for i in range(x.rank)])
    return result


def _plus(size: Size, amount: Size) -> Size:
    """A sum that leaves an unchanged dynamic size the same object, so that reshapes know it."""
    return size if amount == 0 else size + amount


def _negative_part(amount: Size) -> int:
    return max(-amount, 0) if isinstance(amount, int) else 0
