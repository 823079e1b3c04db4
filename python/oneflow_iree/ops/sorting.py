"""Ops that order the elements of the last axis, or search it.

NaN counts as the largest value, and ties keep their order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, zeros_like
from oneflow_iree.ir.attributes import FLOAT, INT, SIZE, one_of
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import (
    expect,
    has_sizes,
    or_else,
    require,
    same_sizes,
    type_rule,
    with_an_axis,
    with_size,
)
from oneflow_iree.ir.types import BOOL, INT32, INT64, TensorType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.control_flow import bit_length, is_one_piece, repeat
from oneflow_iree.lowering.builder.generic import (
    Read,
    accumulate,
    cast,
    elementwise,
    from_indices,
    generate,
    loops,
)
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.indexing import is_index_of, pick_from_rows
from oneflow_iree.lowering.builder.movement import (
    reshape,
    slice_axes,
    update_slice,
    with_spare_element,
)
from oneflow_iree.lowering.builder.reductions import Fold, fold, is_within, reduce, sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, lowest_value, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import (
    KnownSize,
    Size,
    Tensor,
    as_index,
    empty,
    full,
    product,
    require_positive,
    size_as,
)
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error

# Past this many results, a sort takes fewer passes than finding them one by one.
_MOST_SELECTED = 128

define("argmax", "in -> out")


@type_rule("argmax")
def _argmax(x: TensorType) -> TensorType:
    return with_size(with_an_axis(x), -1).with_dtype(INT64)


@lowers("argmax")
def argmax(x: Tensor) -> Tensor:
    require_positive(x.shape[-1:], x.shape[:-1], "it looks for the largest of that many")
    return index_of_largest(_with_an_axis(x))


define("arg_sort", "in -> out", direction=one_of("ASCENDING", "DESCENDING"))


@type_rule("arg_sort")
def _arg_sort(x: TensorType) -> TensorType:
    return x.with_dtype(INT32)


@lowers("arg_sort")
def arg_sort(x: Tensor, *, direction: str) -> Tensor:
    return reshape(sort(_with_an_axis(x), descending=direction == "DESCENDING")[1], x.shape)


# Any order will do for an unsorted result.
define("top_k", "in -> out", k=SIZE, ignored="sorted", implied=lambda *_: {"sorted": True})


@type_rule("top_k")
def _top_k(x: TensorType, *, k: Extent, declared: Sequence[TensorType] = ()) -> TensorType:
    require(k, ">=", 0)
    x = with_an_axis(x)
    if isinstance(size := x.sizes[-1], int) and isinstance(k, int):
        k = min(k, size)
    if all(y.has_known_sizes for y in declared):  # A `?` without a formula may be shorter.
        require(k, "<=", size)
    return with_size(x, -1, k).with_dtype(INT64)


@lowers("top_k")
def top_k(x: Tensor, *, k: Size) -> Tensor:
    x = _with_an_axis(x)
    *batch, length = x.shape
    count: Size
    if isinstance(length, KnownSize) or isinstance(k, Scalar):
        count = k  # The type rule refuses a call for which eager would give fewer.
    else:
        count = min(k, length) if isinstance(length, int) else minimum(length, k)
    if count == 1:
        return reshape(index_of_largest(x), [*batch, 1])
    if is_within(k, _MOST_SELECTED):
        return indices_of_largest(x, count)
    return cast(slice_axes(sort(x, descending=True)[1], [0] * x.rank, [*batch, count]), INT64)


define("in_top_k", "targets:int predictions -> out", k=INT)


@type_rule("in_top_k")
def _in_top_k(targets: TensorType, predictions: TensorType) -> TensorType:
    expect(predictions.rank == 2, f"needs a matrix of scores, not {predictions}")
    return TensorType.sized(has_sizes(targets, predictions.sizes[0]), BOOL)


@lowers("in_top_k")
def in_top_k(targets: Tensor, scores: Tensor, *, k: int) -> Tensor:
    """False for a target past the last class, and for a row with a score that is not finite."""
    require_all(lambda target: target >= 0, targets, problem="an in_top_k target is negative")
    row, column = loops(*scores.shape)

    def count_higher(score: Scalar, own: Scalar, total: Scalar) -> Scalar:
        is_finite = (score > -math.inf) & (score < math.inf)
        return total + select(is_finite, (score > own).to(INT64), k)

    reads = [Read(scores, row, column), Read(pick_from_rows(scores, targets), row)]
    (higher,) = accumulate([row], reads, count_higher, full([row.size], 0, INT64))
    return elementwise(
        lambda n, target: (n < k) & is_index_of(target, column.size), higher, targets
    )


define("median", "input -> output")


@type_rule("median")
def _median(x: TensorType) -> TensorType:
    return x.with_shape()


@lowers("median")
def median(x: Tensor) -> Tensor:
    """That of no elements is a NaN, converted to the dtype."""
    count = product(x.shape)
    values = sort(_with_an_axis(reshape(x, [count])))[0]
    middle = pick_from_rows(with_spare_element(values), _middle_of(values))
    if isinstance(count, int):
        return middle
    return elementwise(lambda element: select(count > 0, element, math.nan), middle)


@gradient("median")
def _median_gradient(g: Term, x: Term, *, y: Term) -> Term:
    """The elements that equal the median share its gradient."""
    is_median = x.equals(y).to(x.dtype)
    return g / is_median.sum(range(x.rank)) * is_median


define("median_with_indices", "input -> values indices")


@type_rule("median_with_indices")
def _median_with_indices(x: TensorType) -> list[TensorType]:
    if not isinstance(size := with_an_axis(x).sizes[-1], int):
        require(size, ">", 0, "it takes the median of that many")
    return [with_size(with_an_axis(x), -1), _argmax(x)]


@lowers("median_with_indices")
def median_with_indices(x: Tensor) -> list[Tensor]:
    values, places = sort(_with_an_axis(x))
    positions = _middle_of(values)
    return [pick_from_rows(values, positions), cast(pick_from_rows(places, positions), INT64)]


@gradient("median_with_indices")
def _median_along_gradient(g: Term, x: Term, *, results: list[Term]) -> Term:
    column = (*g.sizes, 1)
    places, values = results[1].reshape(column), g.reshape(column)
    return apply("dim_scatter_update", zeros_like(x), places, values, dim=-1)


def _middle_of(values: Tensor) -> Tensor:
    """In sorted rows: the place of the lower of the two middle elements, or of the first NaN."""
    nans = sum_over(elementwise(Scalar.is_nan, values, dtype=INT64), [-1])
    length = values.shape[-1]

    def position(count: Scalar) -> Scalar:
        return select(count > 0, length - count, (length - 1) // 2)

    return elementwise(position, nans)


define("searchsorted", "sorted_sequence values -> out", out_int32=False, right=False)
define("searchsorted_scalar", "sorted_sequence -> out", values=FLOAT, out_int32=False, right=False)


@type_rule("searchsorted searchsorted_scalar")
def _search(x: TensorType, values: TensorType | None = None, *, out_int32: bool) -> TensorType:
    values = values or x.with_shape()
    if x.rank != 1:
        with or_else(f"needs one sorted row for each row of {values}, not {x}"):
            require(x.rank, ">", 0)
            same_sizes(x.sizes[:-1], values.sizes[:-1])
    return values.with_dtype(INT32 if out_int32 else INT64)


@lowers("searchsorted")
def searchsorted(sequence: Tensor, values: Tensor, *, out_int32: bool, right: bool) -> Tensor:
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


def _exceeds(a: Scalar, b: Scalar) -> Scalar:
    return (a > b) | (a.is_nan() & ~b.is_nan()) if a.is_float else a > b


def index_of_largest(x: Tensor) -> Tensor:
    if not is_one_piece(x.shape[-1]):
        return _first_place_of_maximum(materialized(x))
    *rows, column = loops(*x.shape)

    def keep_larger(element: Scalar, best: Scalar, place: Scalar) -> list[Scalar]:
        is_better = _exceeds(element, best)
        return [select(is_better, element, best), select(is_better, column.value, place)]

    lowest = full(x.shape[:-1], lowest_value(x.dtype), x.dtype)
    first = full(x.shape[:-1], 0, INT64)
    _, places = accumulate(rows, [Read(x, *rows, column)], keep_larger, lowest, first)
    return materialized(places, "transposed-argmax")


def _first_place_of_maximum(x: Tensor) -> Tensor:
    """It takes two passes, but each can be cut into blocks."""
    *rows, column = loops(*x.shape)
    largest = materialized(reduce(x, [-1], lowest_value(x.dtype), maximum))
    earliest = Fold(-(lowest_value(INT64) + 1), minimum)

    def place(element: Scalar, best: Scalar) -> Scalar:
        return select(_exceeds(best, element), earliest.start, column.value.to(INT64))

    reads = [Read(x, *rows, column), Read(largest, *rows)]
    return materialized(fold(earliest, rows, reads, place, INT64))


def indices_of_largest(x: Tensor, count: Size) -> Tensor:
    """In descending order of their elements. Each index takes one pass over `x`."""
    batch = x.shape[:-1]
    x = materialized(x)  # Each pass must see the same roundings.

    def append_next(step: Scalar, found: Tensor, *previous: Tensor) -> list[Tensor]:
        value, place = _next_largest(x, *previous)
        column = reshape(place, [*batch, 1])
        return [update_slice(found, column, [*[0] * len(batch), step]), value, place]

    found = full([*batch, count], 0, INT64)
    starts = found, full(batch, 0, x.dtype), full(batch, -1, INT64)
    return repeat(count, append_next, *(materialized(y, "endless-elision") for y in starts))[0]


def _next_largest(x: Tensor, values: Tensor, places: Tensor) -> list[Tensor]:
    """The element of each row that follows a given one in descending order. Place -1 is none."""
    *rows, column = loops(*x.shape)

    def keep_better(
        element: Scalar, last: Scalar, last_place: Scalar, best: Scalar, best_place: Scalar
    ) -> list[Scalar]:
        place = column.value
        is_left = (last_place < 0) | _precedes(last, last_place, element, place, descending=True)
        is_better = is_left & ((best_place < 0) | _exceeds(element, best))
        return [select(is_better, element, best), select(is_better, place, best_place)]

    reads = [Read(x, *rows, column), Read(values, *rows), Read(places, *rows)]
    starts = [full(values.shape, 0, x.dtype), full(places.shape, -1, INT64)]
    return accumulate(rows, reads, keep_better, *starts)


def sort(x: Tensor, descending: bool = False) -> list[Tensor]:
    """The elements in order, and their int32 indices.

    This is a bitonic network whose exchanges all face one way, so a length that is not a power of
    two needs no padding: an element whose partner lies past the end stays where it is.
    """

    def merge_runs(level: Scalar, *state: Tensor) -> list[Tensor]:
        run = _power_of_two(level)

        def exchange(step: Scalar, *state: Tensor) -> list[Tensor]:
            # The first step mirrors each pair of runs, and the others halve the distance.
            mask = select(step.equals(0), run * 2 - 1, _power_of_two(level - step))
            return _exchange(state, mask, descending)

        return repeat(level + 1, exchange, *state)

    places = from_indices(x.shape, lambda *indices: indices[-1], INT32)
    last = x.shape[-1] - 1
    if isinstance(rows := product(x.shape[:-1]), Scalar):
        last = select(rows > 0, as_index(last), 0)  # IREE 3.0 hangs in these loops without a row.
    return repeat(bit_length(last), merge_runs, x, places)


def _exchange(state: Sequence[Tensor], mask: Scalar, descending: bool) -> list[Tensor]:
    """Order each pair of elements whose positions differ in the bits of `mask`."""
    values, places = state
    over = loops(*values.shape)

    def pick(value: Scalar, place: Scalar, *_: Scalar) -> list[Scalar]:
        *row, position = (loop.value for loop in over)
        partner = position ^ mask
        partner = select(partner < as_index(values.shape[-1]), partner, position)
        other, other_place = values.gather(*row, partner), places.gather(*row, partner)
        is_first = _precedes(value, place, other, other_place, descending)
        swaps = is_first ^ (position < partner)
        return [select(swaps, other, value), select(swaps, other_place, place)]

    results = [empty(x.shape, x.dtype) for x in state]
    return accumulate(over, [Read(x, *over) for x in state], pick, *results)


def _precedes(a: Scalar, a_place: Scalar, b: Scalar, b_place: Scalar, descending: bool) -> Scalar:
    larger, smaller = (a, b) if descending else (b, a)
    return _exceeds(larger, smaller) | (~_exceeds(smaller, larger) & (a_place < b_place))


def _power_of_two(exponent: Scalar) -> Scalar:
    return as_index(1) << exponent


def insertion_point(sequence: Tensor, row: Sequence[Scalar], value: Scalar, right: bool) -> Scalar:
    """Where `value` belongs in a sorted row, by bisection. It is for the body of a generic."""
    length = sequence.shape[-1]

    def halve(_: Scalar, low: Scalar, high: Scalar) -> list[Scalar]:
        middle = (low + high) // 2
        element = sequence.gather(*row, minimum(middle, size_as(length - 1, INT64)))
        goes_left = (low >= high) | (element > value if right else element >= value)
        return [select(goes_left, low, middle + 1), select(goes_left, middle, high)]

    return repeat(bit_length(length), halve, size_as(0, INT64), size_as(length, INT64))[0]
