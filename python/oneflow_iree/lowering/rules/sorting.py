"""Ops that order the elements of the last axis, or search it."""

import math

from oneflow_iree.ir.types import INT32, INT64
from oneflow_iree.lowering.builder import (
    Read,
    Scalar,
    Tensor,
    accumulate,
    cast,
    elementwise,
    full,
    generate,
    loops,
    minimum,
    product,
    reshape,
    select,
    slice_axes,
    sum_over,
)
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.ordering import (
    index_of_largest,
    indices_of_largest,
    insertion_point,
    sort,
)
from oneflow_iree.lowering.builder.rows import is_index_of, pick_from_rows
from oneflow_iree.lowering.builder.sizes import KnownSize, Size
from oneflow_iree.lowering.builder.tensors import exceeds
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error

# Past this many results, a sort takes fewer passes than finding them one by one.
_MOST_SELECTED = 128


@lowers("argmax")
def argmax(x: Tensor) -> Tensor:
    return index_of_largest(_with_an_axis(x))


@lowers("arg_sort")
def arg_sort(x: Tensor, *, direction: str) -> Tensor:
    return reshape(sort(_with_an_axis(x), descending=direction == "DESCENDING")[1], x.shape)


@lowers("top_k")
def top_k(x: Tensor, *, k: int) -> Tensor:
    x = _with_an_axis(x)
    *batch, length = x.shape
    count: Size
    if isinstance(length, KnownSize):
        exceeds(k, length)  # refuses a call for which eager would give fewer
        count = k
    else:
        count = min(k, length) if isinstance(length, int) else minimum(length, k)
    if count == 1:
        return reshape(index_of_largest(x), [*batch, 1])
    if k <= _MOST_SELECTED:
        return indices_of_largest(x, count)
    return cast(slice_axes(sort(x, descending=True)[1], [0] * x.rank, [*batch, count]), INT64)


@lowers("in_top_k")
def in_top_k(targets: Tensor, scores: Tensor, *, k: int) -> Tensor:
    """False for a target past the last class, and for a row with a score that is not finite."""
    require_all(lambda target: target >= 0, targets, problem="an in_top_k target is negative")
    if scores.rank != 2:
        raise Error(f"needs a matrix of scores, not {scores.type}")
    row, column = loops(*scores.shape)

    def count_higher(score: Scalar, own: Scalar, total: Scalar) -> Scalar:
        is_finite = (score > -math.inf) & (score < math.inf)
        return total + select(is_finite, (score > own).to(INT64), k)

    reads = [Read(scores, row, column), Read(pick_from_rows(scores, targets), row)]
    (higher,) = accumulate([row], reads, count_higher, full([row.size], 0, INT64))
    return elementwise(
        lambda n, target: (n < k) & is_index_of(target, column.size), higher, targets
    )


@lowers("median")
def median(x: Tensor) -> Tensor:
    return median_with_indices(reshape(x, [product(x.shape)]))[0]


@lowers("median_with_indices")
def median_with_indices(x: Tensor) -> list[Tensor]:
    """The lower of the two middle elements, or the first NaN."""
    x = _with_an_axis(x)
    values, places = sort(x)
    nans = sum_over(elementwise(Scalar.is_nan, values, dtype=INT64), [-1])
    length = x.shape[-1]

    def position(count: Scalar) -> Scalar:
        return select(count > 0, length - count, (length - 1) // 2)

    positions = elementwise(position, nans)
    return [pick_from_rows(values, positions), cast(pick_from_rows(places, positions), INT64)]


@lowers("searchsorted")
def searchsorted(sequence: Tensor, values: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    if sequence.rank != 1 and (
        not sequence.rank or sequence.type.shape[:-1] != values.type.shape[:-1]
    ):
        raise Error(f"needs one sorted row for each row of {values.type}, not {sequence.type}")
    dtype = INT32 if out_int32 else INT64
    if sequence.type.is_empty:
        return full(values.shape, 0, dtype)
    over = loops(*values.shape)

    def search(value: Scalar) -> Scalar:
        row = [loop.value for loop in over[: sequence.rank - 1]]
        return insertion_point(sequence, row, value, right)

    return generate(over, [Read(values, *over)], search, dtype)


@lowers("searchsorted_scalar")
def searchsorted_scalar(sequence: Tensor, *, values: float, out_int32: bool, right: bool) -> Tensor:
    value = full([], values, sequence.dtype)
    return searchsorted(sequence, value, out_int32=out_int32, right=right)


def _with_an_axis(x: Tensor) -> Tensor:
    if x.rank and x.shape[-1] == 0:
        raise Error("needs an axis that has elements")
    return x if x.rank else reshape(x, [1])
