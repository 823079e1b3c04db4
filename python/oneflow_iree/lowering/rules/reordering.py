"""Ops that read each element at a position computed from its own."""

from collections.abc import Mapping

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder import (
    Scalar,
    Size,
    Tensor,
    axis_index,
    from_indices,
    full,
    minimum,
    product,
    reshape,
    select,
    static,
)
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.tensors import as_index, exceeds
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.lowering.rules.shapes import narrow
from oneflow_iree.support.errors import Error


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


@lowers("roll")
def roll(x: Tensor, *, shifts: tuple[int, ...], dims: tuple[int, ...]) -> Tensor:
    """As in eager, -1 as the first axis means the flattened tensor.

    Any other axis that is negative, out of range or repeated is passed over.
    """
    if not dims or len(shifts) != len(dims):
        raise Error("needs one shift for each axis, and at least one")
    if dims[0] == -1:
        return reshape(_rotate(reshape(x, [product(x.shape)]), {0: shifts[0]}), x.shape)
    return _rotate(x, {axis: shifts[dims.index(axis)] for axis in range(x.rank) if axis in dims})


def _rotate(x: Tensor, shifts: Mapping[int, int]) -> Tensor:
    def element(*positions: Scalar) -> Scalar:
        sources = list(positions)
        for axis, shift in shifts.items():
            size = x.shape[axis]
            ahead = positions[axis] + _modulo(-shift, size)
            sources[axis] = select(ahead < size, ahead, ahead - size)
        return x.gather(*sources)

    return from_indices(x.shape, element, x.dtype)


def _modulo(number: int, size: Size) -> Size:
    return number % size if isinstance(size, int) else (as_index(number) % size + size) % size


@lowers("diagonal")
def take_diagonal(x: Tensor, *, offset: int) -> Tensor:
    """The diagonal of the first two axes becomes the last axis."""
    if x.rank < 2:
        raise Error(f"needs at least two axes, not {x.type}")
    first_row, first_column = max(-offset, 0), max(offset, 0)
    length = min(static(x.shape[0]) - first_row, static(x.shape[1]) - first_column)

    def element(*positions: Scalar) -> Scalar:
        *others, step = positions
        return x.gather(step + first_row, step + first_column, *others)

    return from_indices([*x.shape[2:], max(length, 0)], element, x.dtype)


@lowers("diag")
def diag(x: Tensor, *, diagonal: int) -> Tensor:
    """A matrix's diagonal, or the matrix that has a vector as its diagonal."""
    if x.rank != 1:
        return take_diagonal(x, offset=diagonal)
    side = x.shape[0] + abs(diagonal)
    if x.type.is_empty:
        return full([side, side], 0, x.dtype)

    def element(row: Scalar, column: Scalar) -> Scalar:
        step = minimum(row if diagonal >= 0 else column, x.shape[0] - 1)
        return select((column - row).equals(diagonal), x.gather(step), 0)

    return from_indices([side, side], element, x.dtype)


@lowers("as_strided")
def as_strided(
    x: Tensor, *, size: tuple[int, ...], stride: tuple[int, ...], storage_offset: int
) -> Tensor:
    if len(size) != len(stride) or min((storage_offset, *stride)) < 0:
        raise Error("needs a stride for each size, and no negative stride or offset")
    count = static(product(x.shape))
    last = storage_offset + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
    if last >= count:
        raise Error(f"would read element {last} of {x.type}, which is out of range")
    flat = reshape(x, [count])

    def element(*positions: Scalar) -> Scalar:
        distances = (position * step for position, step in zip(positions, stride, strict=True))
        return flat.gather(sum(distances, as_index(storage_offset)))

    return from_indices(size, element, x.dtype)


@lowers("unfold_tensor")
def unfold_tensor(x: Tensor, *, dimension: int, size: int, step: int) -> Tensor:
    """Windows along one axis. A new last axis runs through each window."""
    if x.rank == 0:
        return reshape(x, [size])
    axis = axis_index(dimension, x.rank)
    if exceeds(size, x.shape[axis]):
        raise Error(f"cannot fit a window of {size} in axis {axis} of {x.type}")
    shape = [*x.shape, size]
    shape[axis] = (x.shape[axis] - size) // step + 1

    def element(*positions: Scalar) -> Scalar:
        *sources, tap = positions
        sources[axis] = sources[axis] * step + tap
        return x.gather(*sources)

    return from_indices(shape, element, x.dtype)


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
