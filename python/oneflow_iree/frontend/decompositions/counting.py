"""Functions whose result is as long as a count that they take of their input's values.

No op here ties that count to the input's size, so a trace is free to choose its hint.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oneflow_iree.frontend.capture.call import USUAL_COUNT, current_call
from oneflow_iree.frontend.capture.numbers import is_constant, is_unknown, scalar_tensor
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.support.errors import Error

Function = Callable[..., Any]


def is_empty(x: Any) -> bool:
    """Whether it has no elements at any dynamic size."""
    return current_call().type_of(x).is_empty


def flattened(x: Any) -> Any:
    return x.flatten() if x.ndim else x.reshape(1)


def flags_of(mask: Any) -> Any:
    """Flat, with 1 where the mask is not 0."""
    flow = import_oneflow()
    return flattened(mask if mask.dtype == flow.bool else mask != 0).to(flow.int64)


def _is_fixed(x: Any) -> bool:
    """Whether it is a weight or a constant, with no write to it so far."""
    return not is_unknown(x) and bool(current_call().sizing.resolved(x)[0].produced_by("variable"))


def runs_at(lengths: Any, places: Any) -> Any:
    """If runs of these lengths lie end to end, the one that holds each place."""
    flow = import_oneflow()
    return flow.searchsorted(flow.cumsum(lengths, 0), places, right=True)


def true_positions(mask: Any) -> Any:
    """In the flattened mask."""
    flow = import_oneflow()
    if is_empty(mask):
        return flow.zeros(0, dtype=flow.int64)
    if _is_fixed(mask):
        found = np.flatnonzero(mask.numpy())
        return flow.tensor(found) if found.size else flow.zeros(0, dtype=flow.int64)
    flags = flags_of(mask)
    return runs_at(flags, flow.arange(current_call().size_from(flags.sum())))


def unravelled(positions: Any, like: Any) -> list[Any]:
    """The coordinates, on each axis of `like`, of positions in its flattened form."""
    coordinates = []
    for size in like.shape[:0:-1]:
        rows = import_oneflow().floor_divide(positions, size)
        coordinates.append(positions - rows * size)
        positions = rows
    return [positions, *coordinates[::-1]]


def take(x: Any, positions: Any, axis: int = 0) -> Any:
    flow = import_oneflow()
    if is_empty(x) or is_empty(positions):
        return flow.zeros(*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :], dtype=x.dtype)
    return flow._C.gather(x, positions, axis=axis)


@decomposes("_C.nonzero")
def nonzero(_: Function, x: Any, as_tuple: bool = False) -> tuple[Any, ...]:
    flow, positions = import_oneflow(), true_positions(x)
    if not as_tuple and (x.ndim == 0 or is_empty(positions)):
        return (flow.zeros(positions.shape[0], x.ndim, dtype=flow.int64),)
    coordinates = unravelled(positions, x)
    return tuple(coordinates) if as_tuple else (flow.cat([c.unsqueeze(1) for c in coordinates], 1),)


@decomposes("argwhere")
def argwhere(original: Function, input: Any, dtype: Any = None) -> Any:
    return nonzero(original, input)[0].to(dtype or import_oneflow().int32)


@decomposes("masked_select")
def masked_select(_: Function, input: Any, mask: Any) -> Any:
    call = current_call()
    if call.type_of(input).sizes != call.type_of(mask).sizes:
        input, mask = import_oneflow().broadcast_tensors(input, mask)
    return take(flattened(input), true_positions(mask))


@decomposes("_C.unique")
def unique(_: Function, x: Any, sorted: bool = True, *args: Any, **options: Any) -> Any:
    """Without `sorted`, the values are in the order in which they first occur."""
    flow = import_oneflow()
    wishes = dict(zip(("return_inverse", "return_counts", "dtype"), args, strict=False)) | options
    if isinstance(wishes.get("return_inverse"), flow.dtype):  # The overload with one result.
        wishes = {}
    dtype, flat = wishes.pop("dtype", flow.int32), flattened(x)
    firsts, inverse = (true_positions(flat),) * 2 if is_empty(x) else _groups(flat, sorted)
    results = [take(flat, firsts)]
    if wishes.get("return_inverse"):
        results.append(inverse.reshape(x.shape).to(dtype))
    if wishes.get("return_counts"):
        results.append(_sums(flow.ones_like(inverse), inverse, firsts.shape[0]).to(dtype))
    return tuple(results) if wishes else results[0]


def _groups(x: Any, is_sorted: bool) -> tuple[Any, Any]:
    """Where each distinct value first occurs, and which of them each element is."""
    flow = import_oneflow()
    order, places = flow.argsort(x), flow.arange(x.shape[0])
    ordered = take(x, order)
    is_first = (places == 0) | (ordered != take(ordered, (places - 1).clamp(min=0)))
    firsts = take(order, true_positions(is_first))
    inverse = _sums(flow.cumsum(flags_of(is_first), 0) - 1, order, x.shape[0])
    if is_sorted or is_empty(firsts):
        return firsts, inverse
    order, count = flow.argsort(firsts), firsts.shape[0]
    return take(firsts, order), take(_sums(flow.arange(count), order, count), inverse)


def _sums(values: Any, bins: Any, count: Any) -> Any:
    flow = import_oneflow()
    if is_empty(values) or (is_constant(count) and count == 0):
        return flow.zeros(count, dtype=values.dtype)
    return flow._C.unsorted_segment_sum(values, bins, 0, count)


@decomposes("_C.bincount")
def bincount(_: Function, input: Any, weights: Any = None, minlength: Any = None) -> Any:
    flow, call = import_oneflow(), current_call()
    if input.is_floating_point():
        raise Error(f"bincount needs integers, not {call.type_of(input)}")
    bins = flattened(input).to(flow.int64)
    weights = flow.ones_like(bins) if weights is None else flattened(weights)
    sizes = (call.type_of(x).sizes[0] for x in (bins, weights))
    call.require_equal(next(sizes), next(sizes), "bincount needs one weight for each value")
    least = scalar_tensor(0 if minlength is None else minlength, flow.int64)
    call.require(flags_of(bins < 0).sum() == 0, "bincount needs values that are not negative")
    call.require(least >= 0, "bincount needs a minlength that is not negative")
    length = flow.cat([bins + 1, least.reshape(1)]).max()
    usual = minlength if is_constant(minlength) and minlength > 0 else USUAL_COUNT
    return _sums(weights, bins, call.size_from(length, usual))


@decomposes("_C.one_hot")
def one_hot(original: Function, input: Any, num_classes: Any = -1, *args: Any, **named: Any) -> Any:
    if is_constant(num_classes) and num_classes == -1 and not input.is_floating_point():
        num_classes = current_call().size_from(input.max().to(import_oneflow().int64) + 1)
    return original(input, num_classes, *args, **named)


@decomposes("_C.repeat_interleave")
def repeat_interleave(
    original: Function, input: Any, repeats: Any, *args: Any, **named: Any
) -> Any:
    flow, call = import_oneflow(), current_call()
    given = dict(zip(("dim", "output_size"), args, strict=False)) | named
    axis, total = given.get("dim"), given.get("output_size")
    is_valid = is_oneflow_tensor(repeats) and (repeats.ndim, repeats.dtype) == (1, flow.int64)
    if not is_valid or axis not in range(-input.ndim, input.ndim):
        return original(input, repeats, *args, **named)
    axis, count = axis % input.ndim, call.type_of(repeats).sizes[0]
    if is_constant(total) and isinstance(count, int):
        return original(input, repeats, *args, **named)
    reason = "repeat_interleave needs a number of repeats for each element"
    call.require_equal(count, call.type_of(input).sizes[axis], reason)
    if is_empty(repeats):
        return input.clone()
    call.require(flags_of(repeats < 0).sum() == 0, "the repeats must not be negative")
    if total is not None:
        call.require(repeats.sum() == total, "the repeats must add up to output_size")
    elif not _is_fixed(repeats):
        total = call.size_from(repeats.sum())
    else:
        total = int(repeats.numpy().clip(0).sum())
    return take(input, runs_at(repeats, flow.arange(total)), axis)
