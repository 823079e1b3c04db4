"""Orders the last axis of a tensor. NaN counts as the largest value, and ties keep their order."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.types import INT32, INT64
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.folds import Fold, fold
from oneflow_iree.lowering.builder.iteration import bit_length, is_one_piece, repeat
from oneflow_iree.lowering.builder.loops import Read, accumulate, loops
from oneflow_iree.lowering.builder.maps import from_indices, reduce
from oneflow_iree.lowering.builder.movement import reshape, update_slice
from oneflow_iree.lowering.builder.scalars import Scalar, lowest_value, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, empty, full, size_as
from oneflow_iree.support.errors import Error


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
    # IREE drops one of a nest's two results when it folds a transpose into that nest.
    return materialized(places)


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
    return repeat(count, append_next, found, full(batch, 0, x.dtype), full(batch, -1, INT64))[0]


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
    if x.type.formulas:
        # IREE then mixes up the two tensors that these nested loops carry.
        raise Error("cannot sort a tensor with a dynamic size; top_k with a small k can")

    def merge_runs(level: Scalar, *state: Tensor) -> list[Tensor]:
        run = _power_of_two(level)

        def exchange(step: Scalar, *state: Tensor) -> list[Tensor]:
            # The first step mirrors each pair of runs, and the others halve the distance.
            mask = select(step.equals(0), run * 2 - 1, _power_of_two(level - step))
            return _exchange(state, mask, descending)

        return repeat(level + 1, exchange, *state)

    places = from_indices(x.shape, lambda *indices: indices[-1], INT32)
    return repeat(bit_length(x.shape[-1] - 1), merge_runs, x, places)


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
    """Where `value` belongs in a sorted row, by bisection. It is for the body of a nest."""
    length = sequence.shape[-1]

    def halve(_: Scalar, low: Scalar, high: Scalar) -> list[Scalar]:
        middle = (low + high) // 2
        element = sequence.gather(*row, minimum(middle, size_as(length - 1, INT64)))
        goes_left = (low >= high) | (element > value if right else element >= value)
        return [select(goes_left, low, middle + 1), select(goes_left, middle, high)]

    return repeat(bit_length(length), halve, size_as(0, INT64), size_as(length, INT64))[0]
