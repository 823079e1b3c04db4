"""Indexing with masks, and with bounds that only a call can tell. Other keys go to OneFlow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from oneflow_iree.frontend.capture.assignment import as_tensor_like
from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.job import derived_from
from oneflow_iree.frontend.capture.numbers import (
    USUAL_SIZE,
    TracedNumber,
    is_unknown,
    scalar_tensor,
)
from oneflow_iree.frontend.capture.scalars import usual_distance
from oneflow_iree.frontend.capture.views import is_basic_index
from oneflow_iree.frontend.decompositions import counting
from oneflow_iree.frontend.decompositions.counting import flags_of, is_empty, take
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor

_ALL = slice(None)
_MOST_VIEWS_BY_TENSORS = 8
"""Each takes a size from data, and many of those make a trace slow."""
_ONE_FOR_EACH = "the program must assign one value to each element that it selects"


@decomposes("Tensor.__getitem__")
def get_item(original: Callable[..., Any], x: Any, key: Any) -> Any:
    given = key if isinstance(key, tuple) else (key,)
    is_view = any(map(_is_integer, given)) and _gives_a_view(given)
    if is_view and next(current_call().reads_by_tensors) >= _MOST_VIEWS_BY_TENSORS:
        return _copied_view(x, given)
    if not (parts := _parts(x, key, is_read=True)):
        return original(x, key)
    x, parts = _within_bounds(x, parts)
    if not any(map(_is_mask, parts)):
        return original(x, tuple(parts))
    if not (single := _single_mask(parts)):
        return original(x, _with_coordinates(parts))
    basic, axis, mask = single
    x = x[basic]
    if not mask.ndim:
        return _between(x.unsqueeze(axis), axis, slice(flags_of(mask)), None)
    return take(x.flatten(axis, axis + mask.ndim - 1), counting.true_positions(mask), axis)


@decomposes("Tensor.__setitem__")
def set_item(original: Callable[..., Any], x: Any, key: Any, value: Any) -> None:
    if not (parts := _parts(x, key)):
        original(x, key, value)
        return
    value = as_tensor_like(value, x)
    x, parts = _within_bounds(x, parts, value)
    if not any(map(_is_mask, parts)):
        original(x, tuple(parts), value)
    elif not (single := _single_mask(parts)):
        original(x, _with_coordinates(parts, value), value)
    elif not is_empty(old := x[single[0]]):
        x[single[0]] = _blended(old, *single[1:], value)


def _parts(x: Any, key: Any, is_read: bool = False) -> list[Any]:
    """The key in full, without an ellipsis. Empty if OneFlow can trace it as it is."""
    parts = list(map(_as_mask, key if isinstance(key, tuple) else (key,)))
    # Eager takes a tensor without axes as an integer, and OneFlow's trace as indices. Those give
    # no view, and beside other indices another order of axes.
    if any(map(_is_integer, parts)) and (is_read or not _gives_a_view(parts)):
        parts = [part.item() if _is_integer(part) else part for part in parts]
    elif not any(_is_mask(part) or _has_unknown_bound(part) for part in parts):
        return []
    places = [index for index, part in enumerate(parts) if part is ...] or [len(parts)]
    spare = x.ndim - sum(map(_axes_taken, parts))
    if len(places) > 1 or spare < 0 or any(type(part) is bool for part in parts):
        return []
    parts[places[0] : places[0] + 1] = [_ALL] * spare
    call = current_call()
    sizes, reason = call.type_of(x).sizes, "a mask must have the sizes of the axes that it indexes"
    for axis, part in zip(_first_axes(parts), parts, strict=False):
        for own, size in zip(_mask_sizes(part), sizes[axis:], strict=False):
            call.require_equal(own, size, reason)
    return parts


def _gives_a_view(parts: Sequence[Any]) -> bool:
    return all(is_basic_index((part,)) or _is_integer(part) for part in parts)


def _copied_view(x: Any, parts: Sequence[Any]) -> Any:
    """It gathers, and so needs no size from data."""
    copy = x[tuple(_ALL if _is_integer(part) else part for part in parts)]
    for index in (i for i in reversed(range(len(parts))) if _is_integer(parts[i])):
        is_after_ellipsis = any(part is ... for part in parts[:index])
        if is_after_ellipsis:
            axis = copy.ndim - 1 - _axes_left(parts[index + 1 :])
        else:
            axis = _axes_left(parts[:index]) + sum(map(_is_integer, parts[:index]))
        position = _from_start(_as_index(parts[index]), copy.shape[axis])
        copy = take(copy, position.reshape(1), axis).squeeze(axis)
    call = current_call()
    return derived_from(call.add_op("copied_view", [x, copy], [call.type_of(copy)])[0], copy)


def _as_mask(part: Any) -> Any:
    is_list = type(part) is list and part and all(type(item) is bool for item in part)
    is_array = isinstance(part, np.ndarray) and part.dtype in (bool, np.uint8, np.int8)
    return import_oneflow().tensor(np.asarray(part)) if is_list or is_array else part


def _is_mask(part: Any) -> bool:
    flow = import_oneflow()
    is_small = is_oneflow_tensor(part) and part.dtype in (flow.bool, flow.uint8, flow.int8)
    return is_small and (part.ndim > 0 or part.dtype != flow.int8)


def _mask_sizes(part: Any) -> Sequence[Any]:
    return current_call().type_of(part).sizes if _is_mask(part) else ()


def _is_integer(part: Any) -> bool:
    is_scalar = is_oneflow_tensor(part) and part.ndim == 0
    return is_scalar and not (part.is_floating_point() or _is_mask(part))


def _has_unknown_bound(part: Any) -> bool:
    if type(part) is slice:
        return is_unknown(part.start) or is_unknown(part.stop)
    return is_unknown(part) and not is_oneflow_tensor(part)


def _axes_taken(part: Any) -> int:
    return int(part.ndim if _is_mask(part) else part is not None and part is not ...)


def _first_axes(parts: Sequence[Any]) -> list[int]:
    return [0, *accumulate(map(_axes_taken, parts))]


def _axes_left(parts: Sequence[Any]) -> int:
    """Those of the result that are not made by tensors or lists."""
    return sum(part is None or type(part) is slice for part in parts)


def _size_spanned(value: Any, later_axes: int) -> Any:
    """The size of the axis of `value` that has so many after it. None if it is broadcast."""
    if value is None or value.ndim <= later_axes:
        return None
    is_broadcast = current_call().type_of(value).sizes[-1 - later_axes] == 1
    return None if is_broadcast else value.shape[-1 - later_axes]


def _within_bounds(x: Any, parts: Sequence[Any], value: Any = None) -> tuple[Any, list[Any]]:
    """A view of what the unknown bounds select, and the key that remains."""
    rest, is_basic = list(parts), all(map(is_basic_index, parts))
    for index, (axis, part) in enumerate(zip(_first_axes(parts), parts, strict=False)):
        if not _has_unknown_bound(part):
            continue
        if type(part) is not slice:
            x, rest[index] = _at_index(x, axis, part), 0
        else:
            is_spanned = is_basic and part.step is None
            length = _size_spanned(value, _axes_left(parts[index + 1 :])) if is_spanned else None
            x, rest[index] = _between(x, axis, part, length), slice(None, None, part.step)
    return x, rest


def _as_index(bound: Any) -> Any:
    if bound.is_floating_point() if is_oneflow_tensor(bound) else isinstance(bound, float):
        raise TypeError("an index must be an integer, not a float")
    return scalar_tensor(bound, import_oneflow().int64)


def _from_start(index: Any, size: Any) -> Any:
    return import_oneflow().where(index < 0, index + size, index)


def _as_start(position: Any) -> Any:
    """A hint of 0 would make it static, and any other would take room on the axis."""
    return current_call().size_from(position + 1, 1) - 1


def _at_index(x: Any, axis: int, index: TracedNumber) -> Any:
    position = _from_start(_as_index(index), size := x.shape[axis])
    current_call().require((position >= 0) & (position < size), "an index is out of range")
    return x.narrow(axis, _as_start(position), 1)


def _between(x: Any, axis: int, part: slice, length: Any) -> Any:
    """The bounds are clamped as tensors, which takes no branch. A call must find `length`."""
    flow, call = import_oneflow(), current_call()
    size, room = scalar_tensor(x.shape[axis], flow.int64), call.hint_of(call.type_of(x).sizes[axis])
    if not room:
        return x
    start = _as_index(0 if part.start is None else part.start)
    stop = size if part.stop is None else _as_index(part.stop)
    first, last = (flow.minimum(_from_start(i, size).clamp(min=0), size) for i in (start, stop))
    count = (last - first).clamp(min=0)
    if length is None:
        usual = USUAL_SIZE if part.stop is None else usual_distance(stop, start)
        length = call.size_from(count, min(usual, room))
    else:
        call.require(count == length, _ONE_FOR_EACH)
    return x.narrow(axis, 0 if part.start is None else _as_start(first), length)


def _single_mask(parts: Sequence[Any]) -> tuple[tuple[Any, ...], int, Any] | None:
    """If all other parts give a view: their key, the mask's first axis in that view, the mask."""
    index, *others = (i for i, part in enumerate(parts) if not is_basic_index((part,)))
    if others:
        return None
    before, mask = parts[:index], parts[index]
    return (*before, *[_ALL] * mask.ndim, *parts[index + 1 :]), _axes_left(before), mask


def _blended(old: Any, axis: int, mask: Any, value: Any) -> Any:
    """`old`, with `value` where the mask is true. No size in it depends on the mask."""
    flow, later = import_oneflow(), old.ndim - axis - mask.ndim
    own_axis, count = value.ndim - 1 - later, _size_spanned(value, later)
    if count is not None:
        flags = flags_of(mask)
        current_call().require(flags.sum() == count, _ONE_FOR_EACH)
        # Elements that are not selected read a row too, so there must be one.
        padded = flow._C.pad(value, [*[0, 0] * later, 1, 0])
        value = take(padded, flow.cumsum(flags, 0).reshape(mask.shape), own_axis)
    elif own_axis >= 0:
        shape = value.shape
        value = value.reshape((*shape[:own_axis], *[1] * mask.ndim, *shape[own_axis + 1 :]))
    return flow.where(mask.reshape((*mask.shape, *[1] * later)).to(flow.bool), value, old)


def _with_coordinates(parts: Sequence[Any], value: Any = None) -> tuple[Any, ...]:
    """The key with indices in place of each mask. They broadcast against its other indices."""
    flow, call = import_oneflow(), current_call()
    places = [i for i, part in enumerate(parts) if not is_basic_index((part,))]
    if any(_is_mask(part) and not part.ndim for part in parts):
        call.refuse("a mask without axes cannot be used beside other tensors in an index")
    flags = {i: flags_of(parts[i]) for i in places if _is_mask(parts[i])}
    counts = {i: x.sum() for i, x in flags.items()}
    others = (flow.as_tensor(parts[i]) for i in places if i not in flags)
    length = next((n for x in others if (n := _size_spanned(x, 0)) is not None), None)
    if length is None:
        total = functools.reduce(lambda a, b: flow.where(a == 1, b, a), counts.values())
        is_together = not _axes_left(parts[places[0] : places[-1]])
        length = _size_spanned(value, _axes_left(parts[places[-1] * is_together :]))
        if length is None:
            length = call.size_from(total)
        else:
            call.require(total == length, _ONE_FOR_EACH)
    key = []
    for index, part in enumerate(parts):
        if index not in flags:
            key.append(part)
            continue
        fits = (counts[index] == length) | (counts[index] == 1)
        call.require(fits, "a mask must select as many elements as the indices beside it")
        ranks = flow.arange(length) * (counts[index] != 1)
        key += counting.unravelled(counting.runs_at(flags[index], ranks), part)
    return tuple(key)
