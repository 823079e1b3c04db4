"""OneFlow's functions that cut a tensor, over symbolic sizes. They are written as in `shaping`.

OneFlow clamps each bound to its axis. Which side of the clamp a trace is on becomes a branch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from oneflow_iree.frontend.capture import views
from oneflow_iree.frontend.capture.job import Mark, mark
from oneflow_iree.frontend.dynamic.calls import Calls
from oneflow_iree.frontend.dynamic.guards import SizeLog
from oneflow_iree.frontend.dynamic.shaping import (
    OverloadError,
    axis_of,
    expanded,
    extents,
    reshaped,
)
from oneflow_iree.frontend.dynamic.symbols import extent_of
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor
from oneflow_iree.ir.sizes import Extent, ShapeGuard, at_least_one
from oneflow_iree.ir.type_rules import ceil_div

_CLAMPED = "a slice is clamped to its axis"
_OTHER_COUNT = "otherwise the number of parts is another"
_MOST_COUNTS = 9


@dataclass
class _Cut:
    """What the integers and slices of a key select."""

    start: list[Extent] = field(default_factory=list)
    stop: list[Extent] = field(default_factory=list)
    step: list[int] = field(default_factory=list)
    sizes: list[Extent] = field(default_factory=list)
    """Without the axes that an integer takes, and with those that None adds."""
    added: list[int] = field(default_factory=list)
    rest: list[Any] = field(default_factory=list)
    """The key that selects from that, with the lists and tensors."""

    def take(self, start: Extent, stop: Extent, step: int = 1) -> None:
        self.start.append(start)
        self.stop.append(stop)
        self.step.append(step)

    @property
    def lengths(self) -> list[Extent]:
        bounds = zip(self.start, self.stop, self.step, strict=True)
        return [ceil_div(stop - start, step) for start, stop, step in bounds]

    def record(
        self, calls: Calls, name: str, *operands: Any, is_view: bool = True, **options: Any
    ) -> Any:
        bounds = {x: tuple(getattr(self, x)) for x in ("start", "stop", "step")}
        function, hints = getattr(import_oneflow()._C, name), map(calls.hints, bounds.values())
        viewing = functools.partial(views.FUNCTIONS["view"], function) if is_view else function
        args = (*operands, *hints)
        return calls.run(name, viewing, args, options, known={name: bounds}, must_record=name)


def _cut(log: SizeLog, sizes: Sequence[Extent], key: Any) -> _Cut:
    parts = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(part, bool) or _is_mask(part) for part in parts):
        raise OverloadError
    spare = len(sizes) - sum(part is not None and part is not ... for part in parts)
    places = [index for index, part in enumerate(parts) if part is ...] or [len(parts)]
    if spare < 0 or len(places) > 1:
        raise OverloadError
    parts[places[0] : places[0] + 1] = [slice(None)] * spare
    cut, remaining = _Cut(), iter(sizes)
    for part in parts:
        size = 1 if part is None else next(remaining)
        if type(part) is slice:
            cut.take(*_bounds(log, size, part))
            size = cut.lengths[-1]
        elif part is not None and views.is_basic_index(part) and not isinstance(part, tuple):
            position = _position(log, size, extent_of(part))
            cut.take(position, position + 1)
            continue
        elif part is not None:
            cut.take(0, size)
        else:
            cut.added.append(len(cut.sizes))
        cut.sizes.append(size)
        cut.rest.append(slice(None) if part is None or type(part) is slice else part)
    return cut


def _is_mask(part: Any) -> bool:
    flow = import_oneflow()
    if isinstance(part, list | tuple):
        return any(isinstance(item, bool) or _is_mask(item) for item in part)
    return getattr(part, "dtype", None) in (flow.bool, flow.uint8, flow.int8) or (
        not is_oneflow_tensor(part) and str(getattr(part, "dtype", "")) == "bool"
    )


def _position(log: SizeLog, size: Extent, index: Extent) -> Extent:
    reason = "an index must lie on its axis"
    position = index if log.choose(index, ">=", 0, reason) else index + size
    bounds: tuple[tuple[str, Extent], ...] = (("<", size), (">=", 0))
    if all(log.choose(position, *bound, reason, is_choice=False) for bound in bounds):
        return position
    raise IndexError(f"index {log.hint(index)} is out of range for the size {log.hint(size)}")


def _bounds(log: SizeLog, size: Extent, part: slice) -> tuple[Extent, Extent, int]:
    def clamped(given: Any, default: Extent) -> Extent:
        if given is None:
            return default
        (bound,) = extents([given])
        if log.choose(bound, "<", 0, "a negative bound counts from the end"):
            return bound + size if log.is_at_most(-bound, size, _CLAMPED) else 0
        return bound if log.is_at_most(bound, size, _CLAMPED) else size

    (given,) = extents([1 if part.step is None else part.step])
    step = log.fix(given, "a slice's step must be constant")
    if step < 1:
        raise OverloadError
    start, stop = clamped(part.start, 0), clamped(part.stop, size)
    return start, stop if log.is_at_most(start, stop, _CLAMPED) else start, step


def get_item(calls: Calls, function: Callable[..., Any], x: Any, key: Any) -> Any:
    sizes = calls.sizes(x)
    cut = _cut(calls.log, sizes, key)
    result = x
    if cut.lengths != list(sizes):
        result = cut.record(calls, "slice", x)
    is_basic = all(type(part) is slice for part in cut.rest)
    kept = [size for axis, size in enumerate(cut.sizes) if axis not in cut.added]
    if kept != cut.lengths:
        result = reshaped(calls, result, kept)
    for axis in cut.added:
        result = calls.run("unsqueeze", import_oneflow()._C.unsqueeze, (result, axis), known={})
    if is_basic and result is x:
        return mark(Mark.ALIAS, x)
    if is_basic:
        return result
    rest = tuple(cut.rest) if isinstance(key, tuple) else cut.rest[0]
    return calls.run("indexing", function, (result, rest))


def set_item(calls: Calls, function: Callable[..., Any], x: Any, key: Any, value: Any) -> None:
    parts = key if isinstance(key, tuple) else (key,)
    if not views.is_basic_index(key) or any(part is None for part in parts):
        function(x, key, value)  # `assignment` writes it with other functions, which come here.
        return
    flow, cut = import_oneflow(), _cut(calls.log, calls.sizes(x), key)
    if isinstance(value, int | float):
        options = {"dtype": x.dtype}
        value = calls.run("constant", flow._C.constant, ((), value), options, known={})
    elif not is_oneflow_tensor(value):
        raise OverloadError
    elif value.dtype != x.dtype:
        value = value.to(x.dtype)
    if 0 in cut.sizes:
        return
    given = calls.sizes(value)
    if list(given) != cut.lengths:
        extra = max(len(given) - len(cut.sizes), 0)
        for size in given[:extra]:
            calls.log.require(size, "==", 1, "the value has more axes than its place")
        value = reshaped(calls, value, given[extra:]) if extra else value
        value = expanded(calls, value, cut.sizes) if list(given) != cut.sizes else value
        value = reshaped(calls, value, cut.lengths) if cut.sizes != cut.lengths else value
    cut.record(calls, "slice_update", x, value, inplace=True)


def plain_slice(calls: Calls, _: Any, x: Any, start: Any, stop: Any, step: Any) -> Any:
    return _sliced(calls, x, extents(start), extents(stop), [*map(int, step)])


def _sliced(
    calls: Calls, x: Any, start: Sequence[Extent], stop: Sequence[Extent], step: Sequence[int]
) -> Any:
    cut, sizes = _Cut(), calls.sizes(x)
    if not len(sizes) == len(start) == len(stop) == len(step) or min(step, default=0) < 1:
        raise OverloadError
    for size, first, last, stride in zip(sizes, start, stop, step, strict=True):
        for pair in ((0, first), (first, last), (last, size)):
            if not calls.log.choose(pair[0], "<=", pair[1], _CLAMPED):
                raise OverloadError
        cut.take(first, last, stride)
    return cut.record(calls, "slice", x, is_view=False)


def tensor_split(calls: Calls, _: Any, x: Any, indices_or_sections: Any, dim: Any = 0) -> Any:
    sizes, axis, ends = calls.sizes(x), axis_of(x, dim), extents(indices_or_sections)
    if not isinstance(indices_or_sections, tuple | list):
        count = calls.log.fix(ends[0], "it is a number of tensors")
        if count < 1:
            raise OverloadError
        ends = list(accumulate(ceil_div(sizes[axis] - index, count) for index in range(count - 1)))
    zeros, steps = [0] * x.ndim, [1] * x.ndim
    return tuple(
        _sliced(calls, x, _with(zeros, axis, start), _with(sizes, axis, stop), steps)
        for start, stop in zip([0, *ends], [*ends, sizes[axis]], strict=True)
    )


def _with(sizes: Sequence[Extent], axis: int, size: Extent) -> list[Extent]:
    return [*sizes[:axis], size, *sizes[axis + 1 :]]


def equal_split(axis: int, calls: Calls, _: Any, x: Any, indices_or_sections: Any) -> Any:
    """`vsplit` on the axis 0, and `hsplit` on 1."""
    if x.ndim < 2 - axis:
        raise OverloadError
    axis = min(axis, x.ndim - 1)
    if isinstance(indices_or_sections, int) and (count := int(indices_or_sections)) > 0:
        calls.log.require(calls.sizes(x)[axis] % count, "==", 0, "the parts must be equal")
    return tensor_split(calls, None, x, indices_or_sections, axis)


def narrow(calls: Calls, _: Any, x: Any, dim: Any, start: Any, length: Any) -> Any:
    return _narrowed(calls, x, axis_of(x, dim), *extents(start, length))


def _narrowed(calls: Calls, x: Any, axis: int, start: Extent, length: Extent) -> Any:
    if not x.ndim or calls.log.hint(start) < 0:
        raise OverloadError
    for low, high in ((0, start), (0, length), (start + length, calls.sizes(x)[axis])):
        calls.log.require(low, "<=", high, "it takes a part of that axis")
    args, known = (x, axis, *calls.hints((start, length))), {"start": start, "length": length}
    function = import_oneflow()._C.narrow
    return calls.run("narrow", function, args, known={"narrow": known}, must_record="narrow")


def split(calls: Calls, _: Any, x: Any, split_size_or_sections: Any, dim: Any = 0) -> Any:
    log, axis, lengths = calls.log, axis_of(x, dim), extents(split_size_or_sections)
    size = calls.sizes(x)[axis]
    if isinstance(split_size_or_sections, tuple | list):
        log.require(sum(lengths), "==", size, "the parts must fill the axis")
        return _parts(calls, x, axis, lengths)
    log.require(lengths[0], ">", 0, "it is the size of each part")
    count = _count_parts(log, size, lengths[0])
    # There is no end to the larger counts, so only the smaller ones are followed.
    log.require(size, "<=", count * lengths[0], "otherwise there are more parts than the example's")
    return _equal_parts(calls, x, axis, lengths[0], count)


def chunk(calls: Calls, _: Any, x: Any, chunks: Any, dim: Any = 0) -> Any:
    log, axis = calls.log, axis_of(x, dim)
    most = log.fix(extents([chunks])[0], "it is a number of tensors")
    if most < 1 or not x.ndim or (size := calls.sizes(x)[axis]) == 0:
        raise OverloadError
    length = ceil_div(size, most)
    count = _count_parts(log, at_least_one(size), length) if log.hint(size) else most
    if not log.hint(size):  # An empty axis gives all the parts.
        log.add(ShapeGuard(at_least_one(size), ">", (most - 1) * length), _OTHER_COUNT)
    elif count < most:
        log.choose(at_least_one(size), "<=", count * length, _OTHER_COUNT)
    return _equal_parts(calls, x, axis, length, count)


def _count_parts(log: SizeLog, size: Extent, length: Extent) -> int:
    """Each of the next few smaller counts is a branch."""
    count = max(-(-log.hint(size) // log.hint(length)), 1)
    for fewer in range(max(count - _MOST_COUNTS, 1), count):
        log.choose(size, ">", fewer * length, _OTHER_COUNT)
    return count


def _equal_parts(calls: Calls, x: Any, axis: int, length: Extent, count: int) -> tuple[Any, ...]:
    """But for the last, which has the rest."""
    rest = calls.sizes(x)[axis] - (count - 1) * length
    return _parts(calls, x, axis, [*[length] * (count - 1), rest])


def _parts(calls: Calls, x: Any, axis: int, lengths: Sequence[Extent]) -> tuple[Any, ...]:
    parts = []
    start: Extent = 0
    for length in lengths:
        parts.append(_narrowed(calls, x, axis, start, length))
        start += length
    return tuple(parts)


def unbind(calls: Calls, _: Any, x: Any, dim: Any = 0) -> Any:
    sizes, axis = calls.sizes(x), axis_of(x, dim)
    if not sizes:
        raise OverloadError
    parts = _parts(calls, x, axis, [1] * calls.log.fix(sizes[axis], "it is a number of tensors"))
    return tuple(reshaped(calls, part, sizes[:axis] + sizes[axis + 1 :]) for part in parts)


def glu(calls: Calls, _: Any, x: Any, dim: Any = -1) -> Any:
    axis = axis_of(x, dim)
    size = calls.sizes(x)[axis]
    calls.log.require(size % 2, "==", 0, "glu halves that axis")
    values, gates = _parts(calls, x, axis, [size // 2] * 2)
    return values * gates.sigmoid()
