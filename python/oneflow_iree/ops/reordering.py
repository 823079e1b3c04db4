"""Ops that read each element at a position computed from its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, arange
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import DATA_FORMAT, INT, INTS, POSITIVE_INT, SIZES, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    axis_index,
    expect,
    has_rank,
    or_else,
    require,
    require_static,
    size_at,
    type_rule,
    with_size,
)
from oneflow_iree.ir.types import INT32, INT64, DType, TensorType
from oneflow_iree.lowering.builder.generic import from_indices
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.indexing import clamped
from oneflow_iree.lowering.builder.movement import reshape, with_spare_element
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    as_index,
    at_least,
    full,
    product,
    require_elements,
    static,
)
from oneflow_iree.lowering.builder.tensors import require as require_at_run_time
from oneflow_iree.lowering.builder.windows import Layout
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import image_sizes, image_type
from oneflow_iree.ops.gathers import segment_sum
from oneflow_iree.ops.shapes import narrow
from oneflow_iree.support.errors import Error

REFLECTION_PADS = ("reflection_pad1d", "reflection_pad2d")
REPLICATION_PADS = ("replication_pad1d", "replication_pad2d")

_TOO_WIDE = "needs padding that is smaller than the axis it reflects"

define("flip", "x -> y", dims=INTS)


@type_rule("flip")
def _flip(x: TensorType, *, dims: Sequence[int]) -> TensorType:
    for dim in dims if x.rank else ():
        axis_index(dim, x.rank)
    return x


@lowers("flip")
def flip(x: Tensor, *, dims: tuple[int, ...]) -> Tensor:
    if x.rank == 0 or not dims:
        return x
    flipped = {axis_index(dim, x.rank) for dim in dims}

    def element(*positions: Scalar) -> Scalar:
        sources = list(positions)
        for axis in sorted(flipped):
            sources[axis] = as_index(x.shape[axis] - 1) - positions[axis]
        return x.gather(*sources)

    return from_indices(x.shape, element, x.dtype)


gradient("flip")(lambda g, x, *, dims: apply("flip", g, dims=dims))


define("roll", "in -> out", shifts=SIZES, dims=INTS)


@type_rule("roll")
def _roll(x: TensorType, *, shifts: Sequence[Extent], dims: Sequence[int]) -> TensorType:
    expect(0 < len(dims) == len(shifts), "needs one shift for each axis, and at least one")
    return x


@lowers("roll")
def roll(x: Tensor, *, shifts: tuple[Size, ...], dims: tuple[int, ...]) -> Tensor:
    """As in eager, -1 as the first axis means the flattened tensor.

    Any other axis that is negative, out of range or repeated is passed over.
    """
    if dims[0] == -1:
        return reshape(_rotate(reshape(x, [product(x.shape)]), {0: shifts[0]}), x.shape)
    return _rotate(x, {axis: shifts[dims.index(axis)] for axis in range(x.rank) if axis in dims})


@gradient("roll")
def _roll_gradient(g: Term, _: Term, *, shifts: Sequence[Extent], dims: Sequence[int]) -> Term:
    return apply("roll", g, shifts=[0 - shift for shift in shifts], dims=dims)


def _rotate(x: Tensor, shifts: Mapping[int, Size]) -> Tensor:
    def element(*positions: Scalar) -> Scalar:
        sources = list(positions)
        for axis, shift in shifts.items():
            size = x.shape[axis]
            ahead = positions[axis] + _modulo(0 - shift, size)
            sources[axis] = select(ahead < size, ahead, ahead - size)
        return x.gather(*sources)

    return from_indices(x.shape, element, x.dtype)


def _modulo(number: Size, size: Size) -> Size:
    if isinstance(number, int) and isinstance(size, int):
        return number % size
    divisor = as_index(at_least(size, 1))
    return (as_index(number) % divisor + divisor) % divisor


define("diagonal", "in -> out", Trait.VIEW, offset=0)


@type_rule("diagonal")
def _diagonal(x: TensorType, *, offset: int) -> TensorType:
    expect(x.rank >= 2, f"needs at least two axes, not {x}")
    return x.with_shape(*x.sizes[2:], _diagonal_length(x.sizes[0], x.sizes[1], offset))


def _diagonal_length(rows: Extent, columns: Extent, offset: int) -> Extent:
    rows, columns = rows + min(offset, 0), columns - max(offset, 0)
    if isinstance(excess := rows - columns, int):
        length = columns if excess > 0 else rows
    else:
        length = min(require_static(rows), require_static(columns))
    if isinstance(length, int):
        return max(length, 0)
    require(length, ">=", 0)
    return length


@lowers("diagonal")
def take_diagonal(x: Tensor, *, offset: int, context: Context) -> Tensor:
    """The diagonal of the first two axes becomes the last axis."""
    first_row, first_column = max(-offset, 0), max(offset, 0)

    def element(*positions: Scalar) -> Scalar:
        *others, step = positions
        return x.gather(step + first_row, step + first_column, *others)

    return from_indices(context.result_shape(), element, x.dtype)


@gradient("diagonal")
def _diagonal_gradient(g: Term, x: Term, *, offset: int) -> Term:
    steps = arange(g.sizes[-1])
    places = apply("stack", steps + max(-offset, 0), steps + max(offset, 0), axis=1)
    return apply("scatter_nd", places, g.transpose([g.rank - 1, *range(g.rank - 1)]), shape=x.sizes)


define("diag", "in -> out", diagonal=0)


@type_rule("diag")
def _diag(x: TensorType, *, diagonal: int) -> TensorType:
    if x.rank == 1:
        return x.with_shape(*[x.sizes[0] + abs(diagonal)] * 2)
    return _diagonal(x, offset=diagonal)


@lowers("diag")
def diag(x: Tensor, *, diagonal: int, context: Context) -> Tensor:
    """A matrix's diagonal, or the matrix that has a vector as its diagonal."""
    if x.rank != 1:
        return take_diagonal(x, offset=diagonal, context=context)
    side = x.shape[0] + abs(diagonal)
    if x.type.is_empty:
        return full([side, side], 0, x.dtype)
    x = with_spare_element(x) if diagonal else x

    def element(row: Scalar, column: Scalar) -> Scalar:
        step = minimum(row if diagonal >= 0 else column, x.shape[0] - 1)
        return select((column - row).equals(diagonal), x.gather(step), 0)

    return from_indices([side, side], element, x.dtype)


@gradient("diag")
def _diag_gradient(g: Term, x: Term, *, diagonal: int) -> Term:
    if x.rank == 1:
        return apply("diag", g, diagonal=diagonal)
    return _diagonal_gradient(g, x, offset=diagonal)


define("as_strided", "input -> output", Trait.VIEW, size=INTS, stride=INTS, storage_offset=0)


@type_rule("as_strided")
def _as_strided(
    x: TensorType, *, size: Sequence[int], stride: Sequence[int], storage_offset: int
) -> TensorType:
    if len(size) != len(stride) or min((storage_offset, *stride, *size)) < 0:
        raise Error("needs a stride for each size, and no negative stride, size or offset")
    last = storage_offset + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
    expect(x.is_static, "does not support a dynamic size on this axis")
    if 0 not in size and last >= x.size:
        raise Error(f"would read element {last} of {x}, which is out of range")
    return x.with_shape(*size)


@lowers("as_strided")
def as_strided(
    x: Tensor, *, size: tuple[int, ...], stride: tuple[int, ...], storage_offset: int
) -> Tensor:
    flat = reshape(x, [static(product(x.shape))])

    def element(*positions: Scalar) -> Scalar:
        distances = (position * step for position, step in zip(positions, stride, strict=True))
        return flat.gather(sum(distances, as_index(storage_offset)))

    return from_indices(size, element, x.dtype)


@gradient("as_strided")
def _as_strided_gradient(g: Term, x: Term, *, attributes: Attributes) -> Term:
    places = apply("as_strided", arange(x.type.size), **attributes)
    return segment_sum(g, places, x.type.size).reshape(x.sizes)


define("unfold_tensor", "x -> y", Trait.VIEW, dimension=INT, size=POSITIVE_INT, step=POSITIVE_INT)


@type_rule("unfold_tensor")
def _windows(x: TensorType, *, dimension: int, size: int, step: int) -> TensorType:
    with or_else(f"cannot fit a window of {size} in axis {dimension} of {x}"):
        length = size_at(x, dimension) if x.rank else 1
        require(length, ">=", size, "the input is too small for its window")
    if not x.rank:
        return x.with_shape(size)
    starts = with_size(x, dimension, (length - size) // step + 1)
    return x.with_shape(*starts.sizes, size)


@lowers("unfold_tensor")
def unfold_tensor(x: Tensor, *, dimension: int, step: int, context: Context) -> Tensor:
    """Windows along one axis. A new last axis runs through each window."""
    if x.rank == 0:
        return reshape(x, context.result_shape())
    axis = axis_index(dimension, x.rank)

    def element(*positions: Scalar) -> Scalar:
        *sources, tap = positions
        sources[axis] = sources[axis] * step + tap
        return x.gather(*sources)

    return from_indices(context.result_shape(), element, x.dtype)


@gradient("unfold_tensor")
def _windows_gradient(g: Term, x: Term, *, dimension: int, size: int, step: int) -> Term:
    if x.rank == 0:
        return g.reshape(())
    axis = axis_index(dimension, x.rank)
    places = arange(g.sizes[axis]).reshape([g.sizes[axis], 1]) * step + arange(size)
    g = g.transpose([*range(axis + 1), x.rank, *range(axis + 1, x.rank)])
    return segment_sum(g, places, x.sizes[axis], axis)


define("repeat_interleave", "in:int cumsum:int -> out", repeat_num=INT)


@type_rule("repeat_interleave")
def _repeat_interleave(x: TensorType, ends: TensorType, *, repeat_num: int) -> TensorType:
    has_rank(ends, 1)
    require(repeat_num, ">=", 0)
    return x.with_shape(repeat_num)


@lowers("repeat_interleave")
def repeat_interleave(repeats: Tensor, ends: Tensor, *, repeat_num: int) -> Tensor:
    """Each index `i`, `repeats[i]` times. `ends` holds the running totals of `repeats`."""
    count = static(product(ends.shape))
    total = narrow(ends, dim=0, start=count - 1, length=1)
    require_all(
        lambda repeat, end: (repeat >= 0) & end.equals(repeat_num),
        repeats,
        total,
        problem=f"the repeats must not be negative, and must add up to {repeat_num}",
    )

    def run_that_holds(position: Scalar) -> Scalar:
        """A binary search for the number of runs that end at or before `position`."""
        run = as_index(0)
        for bit in reversed(range((count - 1).bit_length())):
            later = minimum(run + (1 << bit), count - 1)
            run = select(ends.gather(later - 1).to(INT64) <= position, later, run)
        return run

    return from_indices([repeat_num], run_that_holds, repeats.dtype)


# `padding` has both ends of each spatial axis, from the last axis back. `data_format` is ours.
define(
    " ".join(REFLECTION_PADS + REPLICATION_PADS), "x -> y", padding=INTS, data_format=DATA_FORMAT
)


@type_rule(*REPLICATION_PADS)
def _replication(x: TensorType, *, padding: Sequence[int], data_format: str) -> TensorType:
    given = image_sizes(x, data_format)[1]
    expect(len(padding) == 2 * len(given), f"needs two amounts for each spatial axis of {x}")
    sizes = list(map(sum, zip(given, padding[-2::-2], padding[::-2], strict=True)))
    for size in sizes:
        require(size, ">=", 0)
    return image_type(x, data_format, sizes)


@type_rule(*REFLECTION_PADS)
def _reflection(x: TensorType, *, padding: Sequence[int], data_format: str) -> TensorType:
    padded = _replication(x, padding=padding, data_format=data_format)
    with or_else(_TOO_WIDE):
        for index, size in enumerate(image_sizes(x, data_format)[1][::-1]):
            require(size, ">", max(padding[2 * index : 2 * index + 2]), "it reflects that many")
    return padded


@lowers(*REFLECTION_PADS)
def reflection_pad(x: Tensor, *, padding: tuple[int, ...], data_format: str) -> Tensor:
    amounts = _amounts_by_axis(x, padding, data_format)
    for axis, ends in amounts.items():
        size = x.shape[axis]
        if isinstance(size, Scalar):
            require_at_run_time(size > max(ends), f"a reflection {_TOO_WIDE}")

    def reflected(index: Scalar, size: Size) -> Scalar:
        distance = maximum(index, -index)
        return clamped(minimum(distance, -distance + (size - 1) * 2), size)

    return _extend(x, amounts, reflected)


@lowers(*REPLICATION_PADS)
def replication_pad(x: Tensor, *, padding: tuple[int, ...], data_format: str) -> Tensor:
    return _extend(x, _amounts_by_axis(x, padding, data_format), clamped)


@gradient(" ".join(REFLECTION_PADS + REPLICATION_PADS))
def _edge_pad_gradient(g: Term, x: Term, *, op: Op) -> Term:
    return copied_pixels_gradient(g, x, op, INT32)


def copied_pixels_gradient(g: Term, x: Term, op: Op, dtype: DType) -> Term:
    """For an op that only copies pixels. On an image of their numbers, it tells which went where.

    That image has `dtype`. The sums are of whole rows, with all the channels of all the batch.
    """
    layout = Layout(op.attributes["data_format"])
    batch, channels, space = layout.split(range(x.rank))
    sizes, order = [x.sizes[axis] for axis in space], [*space, batch, channels]
    numbers = arange(math.prod(sizes)).to(dtype).reshape(layout.join([1], [1], sizes))
    sources = apply(op.name, numbers, **op.attributes).to(INT64)
    pixels = g.transpose(order)
    sums = segment_sum(pixels, sources.reshape(pixels.sizes[:-2]), math.prod(sizes))
    return sums.reshape(x.sizes[axis] for axis in order).transpose(map(order.index, range(x.rank)))


def _amounts_by_axis(
    x: Tensor, padding: Sequence[int], data_format: str
) -> dict[int, Sequence[int]]:
    axes = Layout(data_format).split(range(x.rank))[2]
    return {axis: padding[2 * i : 2 * i + 2] for i, axis in enumerate(reversed(axes))}


def _extend(
    x: Tensor, amounts: dict[int, Sequence[int]], bring_inside: Callable[[Scalar, Size], Scalar]
) -> Tensor:
    def element(*indices: Scalar) -> Scalar:
        source = list(indices)
        for axis, (before, _) in amounts.items():
            source[axis] = bring_inside(indices[axis] - before, x.shape[axis])
        return x.gather(*source)

    shape = [size + sum(amounts[i]) if i in amounts else size for i, size in enumerate(x.shape)]
    require_elements(x, shape)
    return from_indices(shape, element, x.dtype)
